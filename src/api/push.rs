//! `/push/{channel}`.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use tokio::sync::OwnedSemaphorePermit;

use super::{App, Problem, Shared, body, extract::Path, push_reply::PushReply};
use crate::{
    channel::{
        Name,
        intake::{Incoming, Intake, Reservation},
    },
    expr,
    push::{Cause, Item, MAX_BATCH, Opened, Push, Refusal, Refusals, Source, metadata},
    setting::Span,
};

const MAX_WAIT: Duration = Duration::from_secs(300);
/// Reserved for each request besides its body, so that tiny ones are bounded too.
const REQUEST_BYTES: usize = 2048;
/// What a connection may hold before its sender is proven, as it may in its buffer anyway.
const UNPROVEN_BYTES: usize = 64 << 10;
/// A larger body is hashed and unwrapped on a thread where that stalls no other request.
const QUICK_BYTES: usize = 256 << 10;

/// How one channel takes pushes.
pub struct Inlet {
    pub channel: Name,
    pub source: Source,
    pub refusals: Arc<Refusals>,
}

/// What the operator is told, if that is more than the caller is.
struct Refused(Problem, Option<Refusal>);

impl<E: Into<Problem>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into(), None)
    }
}

/// Push a message
///
/// 200 means that the message is on disk. The example is refused by the `billing` destination of the
/// example config, and so makes a dead letter to try the other routes on. A sender with rules of
/// its own, such as GitHub or SNS, proves itself and is answered by those.
#[utoipa::path(
    post, path = "/push/{channel}", tag = "push",
    params(
        ("channel" = String, Path, example = "orders"),
        ("wait" = Option<String>, Query, description = "Also wait this long, such as `10s`, for the outcome. At most `5m`."),
        ("Idempotency-Key" = Option<String>, Header, description = "A second push with this key is a duplicate."),
    ),
    request_body(
        description = "In the channel's format, whatever the Content-Type says.",
        content(
            (serde_json::Value = "application/json", example = json!({"order_id": 4711, "status": "paid", "total": 25, "region": "ue"})),
            (String = "text/plain"),
        ),
    ),
    security((), ("channel_token" = [])),
    responses(
        (status = 200, description = "Stored", body = PushReply),
        (status = 400, description = "The body is not in the channel's format, or nests too deeply"),
        (status = 401, description = "The token or signature is missing or wrong; the channel's status says why"),
        (status = 404, description = "There is no such channel"),
        (status = 408, description = "The body came too slowly"),
        (status = 413, description = "The body or batch is too large"),
        (status = 415, description = "The Content-Encoding is not supported"),
        (status = 422, description = "The Idempotency-Key was used with another body"),
        (status = 503, description = "Not known to be stored; send it again"),
    ),
)]
pub async fn push(
    State(app): State<Shared>,
    Path(channel): Path<String>,
    request: Request,
) -> Result<Response, Problem> {
    let inlet = app.inlet(&channel);
    let inlet = inlet.ok_or_else(|| {
        Problem::not_found(format!("there is no channel {channel:?} that takes pushes"))
    })?;
    to_inlet(&app, &inlet, request).await
}

pub async fn to_inlet(
    app: &App,
    inlet: &Arc<Inlet>,
    request: Request,
) -> Result<Response, Problem> {
    if request.method() != Method::POST && !inlet.source.methods.contains(request.method()) {
        let allowed =
            inlet.source.methods.iter().fold("POST".to_owned(), |all, it| format!("{all}, {it}"));
        return Ok(([(header::ALLOW, allowed)], super::wrong_method().await).into_response());
    }
    take(app, inlet, request).await.map_err(|Refused(problem, refusal)| {
        let cause = match problem.status {
            StatusCode::PAYLOAD_TOO_LARGE => Cause::TooLarge,
            StatusCode::SERVICE_UNAVAILABLE => Cause::Unavailable,
            _ => Cause::BadRequest,
        };
        inlet
            .refusals
            .note(&inlet.channel, refusal.unwrap_or_else(|| cause.because(&problem.detail)));
        problem
    })
}

async fn take(app: &App, inlet: &Arc<Inlet>, request: Request) -> Result<Response, Refused> {
    let (Inlet { channel, source, .. }, (head, body)) = (&**inlet, request.into_parts());
    let refuse = |refusal: Refusal| Refused(unexplained(source, &refusal), Some(refusal));
    let proven = source.screen(&head).map_err(refuse)?;
    let wait = wait(&head, source)?;
    let (push, memory) = read(app, channel, head, body, proven).await?;
    let (opened, push) = open(inlet, push).await?;
    let (items, answer) = match opened.map_err(refuse)? {
        Opened::Handshake(answer) => return Ok(answer.map(Body::from)),
        Opened::Answered(item, answer) => (vec![*item], Some(answer)),
        Opened::Messages(items) => (items, None),
    };
    super::note_authorized(&push.head.extensions);
    let mut batch = incoming(app, inlet, push, items, memory, wait)?;
    for Incoming { context, .. } in batch.iter_mut().filter(|_| source.caller.is_some()) {
        expr::decode_and_keep(context, &app.limits.expression).await?;
    }
    let mut accepted = app.engine.accept(batch).await.map_err(|error| match source.caller {
        Some(_) => error.into(),
        // Some senders discard a message that gets a 4xx.
        None => Problem::unavailable(error),
    })?;
    let with_context = source.caller.is_some_and(|it| it.reply_with_context);
    for record in
        accepted.iter_mut().filter_map(|it| it.record.as_deref_mut()).filter(|_| with_context)
    {
        *record = Box::pin(app.engine.redacted(record.clone())).await;
    }
    Ok(match answer {
        Some(answer) => answer.map(Body::from),
        None => Json(PushReply::new(accepted, with_context)).into_response(),
    })
}

/// What a body holds while it is read.
enum Memory {
    Proven(Reservation),
    /// Apart from the channel's, so that strangers cannot use that up.
    Unproven(Vec<OwnedSemaphorePermit>),
}

async fn read(
    app: &App,
    channel: &str,
    head: Parts,
    body: Body,
    proven: bool,
) -> Result<(Push, Memory), Problem> {
    let (mut memory, mut total) = (Memory::Unproven(Vec::new()), 0);
    if proven {
        super::note_authorized(&head.extensions);
        memory = Memory::Proven(app.engine.reserve(channel, REQUEST_BYTES)?);
    }
    let reserve = |bytes: usize| {
        total += bytes;
        match &mut memory {
            Memory::Proven(memory) => memory.merge(app.engine.reserve(channel, bytes)?),
            Memory::Unproven(_) if total <= UNPROVEN_BYTES => {}
            Memory::Unproven(held) => {
                let more =
                    app.unproven.clone().try_acquire_many_owned(bytes as u32).map_err(|_| {
                        Problem::unavailable(
                            "too many bytes are waiting to be verified (limits.memory)",
                        )
                    })?;
                match held.first_mut() {
                    Some(held) => held.merge(more),
                    None => held.push(more),
                }
            }
        }
        Ok(())
    };
    let (body, encoded) = body::read(&head.headers, body, &app.limits, reserve).await?;
    Ok((Push { head, body, encoded }, memory))
}

async fn open(inlet: &Arc<Inlet>, push: Push) -> Result<(Result<Opened, Refusal>, Push), Problem> {
    if push.body.len() <= QUICK_BYTES || inlet.source.caller.is_some() {
        return Ok((inlet.source.sender.open(&push).await, push));
    }
    let (inlet, runtime) = (inlet.clone(), tokio::runtime::Handle::current());
    let open = move || (runtime.block_on(inlet.source.sender.open(&push)), push);
    tokio::task::spawn_blocking(open).await.map_err(Problem::unavailable)
}

fn incoming(
    app: &App,
    Inlet { channel, source, .. }: &Inlet,
    push: Push,
    items: Vec<Item>,
    memory: Memory,
    wait: Option<Duration>,
) -> Result<Vec<Incoming>, Problem> {
    if items.len() > MAX_BATCH {
        let detail = format!("a batch may hold at most {MAX_BATCH} messages");
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    let mut held = match memory {
        Memory::Proven(memory) if items.len() == 1 => Some(memory),
        _ => None,
    };
    let incoming = items.into_iter().map(|item| {
        let (context, sender_id) = source.message(channel, &push.head, item);
        let memory = held.take().map_or_else(|| app.engine.reserve(channel, context.size()), Ok)?;
        Ok(Incoming { context, sender_id, wait, memory })
    });
    incoming.collect()
}

fn unexplained(source: &Source, refusal: &Refusal) -> Problem {
    let detail = match refusal.cause {
        Cause::FetchFailed => {
            return Problem::unavailable("the request cannot be verified just now");
        }
        _ if source.caller.is_some() => {
            "send the channel's token as `Authorization: Bearer` or `?token=`"
        }
        _ => "the request is not proven to be the sender's; the channel's status says why",
    };
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

fn wait(request: &Parts, source: &Source) -> Result<Option<Duration>, Problem> {
    let mut wait = None;
    for (name, value) in metadata::query(request) {
        match name.as_str() {
            "token" | "access_token" => {}
            "wait" if source.caller.is_none() => {
                return Err(Problem::bad_request("wait: only an `http` source takes this"));
            }
            _ if source.caller.is_none() => {}
            "wait" => {
                wait = Some(
                    Span::try_from(value)
                        .map_err(|why| Problem::bad_request(format!("wait: {why}")))?
                        .0,
                )
            }
            _ => {
                return Err(Problem::bad_request(format!(
                    "unknown parameter {name:?}; this route takes token, wait"
                )));
            }
        }
    }
    if wait > Some(MAX_WAIT) { Err(Problem::bad_request("wait: at most 5m")) } else { Ok(wait) }
}
