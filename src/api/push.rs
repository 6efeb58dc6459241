//! `POST /push/{channel}`.

use std::time::Duration;

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header, request::Parts},
};
use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Problem, Shared, body,
    extract::Path,
    view::{ContextView, FailureView, MessageView},
};
use crate::{
    channel::{
        Content, Context, DeliveryStatus, Format, Message, Status,
        intake::{Accepted, Incoming, Intake},
    },
    expr,
    push::{HttpSource, metadata},
    setting::Span,
};

const MAX_WAIT: Duration = Duration::from_secs(300);
/// Reserved for each request besides its body, so that tiny ones are bounded too.
const REQUEST_BYTES: usize = 2048;

/// How one channel takes pushes.
pub struct Inlet {
    pub source: HttpSource,
    pub format: Format,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PushStatus {
    Accepted,
    Duplicate,
    Pending,
    Delivered,
    Dropped,
    Dead,
    Cleared,
}

#[derive(Serialize, ToSchema)]
pub struct PushReply {
    id: String,
    /// `accepted` or `duplicate`; with `wait`, where the message stands.
    #[schema(inline)]
    status: PushStatus,
    /// With `wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::HashMap<String, DestinationStatus>>)]
    destinations: Option<IndexMap<String, DestinationStatus>>,
    /// With `wait`, where the source says `reply_with_context: true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<ContextView>,
    /// With `wait`, where the source says `reply_with_context: true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<Vec<FailureView>>,
}

#[derive(Serialize, ToSchema)]
struct DestinationStatus {
    status: DeliveryStatus,
}

/// Push a message
///
/// 200 means that the message is on disk. The example is refused by the `billing` destination of the
/// example config, and so makes a dead letter to try the other routes on.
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
        (status = 401, description = "The channel's token is missing or wrong"),
        (status = 404, description = "There is no such channel"),
        (status = 408, description = "The body came too slowly"),
        (status = 413, description = "The body is too large"),
        (status = 415, description = "The Content-Encoding is not supported"),
        (status = 422, description = "The Idempotency-Key was used with another body"),
        (status = 503, description = "Not known to be stored; send it again"),
    ),
)]
pub async fn push(
    State(app): State<Shared>,
    Path(channel): Path<String>,
    request: Request,
) -> Result<Json<PushReply>, Problem> {
    let inlet = app.inlets.get_key_value(channel.as_str());
    let (channel, Inlet { source, format }) =
        inlet.ok_or_else(|| Problem::not_found(format!("there is no channel {channel:?}")))?;
    let (head, body) = request.into_parts();
    if !source.authorize(&head) {
        let detail = "send the channel's token as `Authorization: Bearer` or `?token=`";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    }
    super::note_authorized(&head.extensions);
    let wait = wait(&head)?;
    let mut memory = app.engine.reserve(channel, REQUEST_BYTES)?;
    let reserve = |bytes| Ok(app.engine.reserve(channel, bytes).map(|more| memory.merge(more))?);
    let bytes = body::read(&head.headers, body, &app.limits, reserve).await?;

    let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content = Content::new(*format, bytes, content_type.filter(|it| !it.is_empty()));
    let context = Context::new(Message::on(channel.clone(), content, metadata::of(&head)));
    let sender_id = source.sender_id(&head);
    drop(head);
    expr::decode(context.message().content(), &app.limits.expression).await?;
    let mut accepted = app.engine.accept(Incoming { context, sender_id, wait, memory }).await?;
    if let Some(record) = accepted.record.take_if(|_| source.reply_with_context) {
        accepted.record = Some(Box::pin(app.engine.redacted(record)).await);
    }
    Ok(Json(reply(accepted, source)))
}

fn wait(request: &Parts) -> Result<Option<Duration>, Problem> {
    let mut wait = None;
    for (name, value) in metadata::query(request) {
        match name.as_str() {
            "token" => {}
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

fn reply(Accepted { id, duplicate, record }: Accepted, source: &HttpSource) -> PushReply {
    let status = match record.as_ref().map(|record| record.status()) {
        None if duplicate => PushStatus::Duplicate,
        None => PushStatus::Accepted,
        Some(Status::Pending) => PushStatus::Pending,
        Some(Status::Delivered) => PushStatus::Delivered,
        Some(Status::Dropped) => PushStatus::Dropped,
        Some(Status::Dead) => PushStatus::Dead,
        Some(Status::Cleared) => PushStatus::Cleared,
    };
    let mut reply =
        PushReply { id: id.into(), status, destinations: None, context: None, failures: None };
    if let Some(record) = record {
        let view = MessageView::summary(&record);
        let statuses = view
            .destinations
            .into_iter()
            .map(|(name, it)| (name, DestinationStatus { status: it.status }));
        reply.destinations = Some(statuses.collect());
        if source.reply_with_context {
            (reply.context, reply.failures) =
                (record.context().map(ContextView::new), Some(view.failures));
        }
    }
    reply
}
