//! `/api/v1/dead-letters`.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Id, OptionalJson, Path, Query},
    filter::{All, LetterFilter, Listing, Paging},
    jobs::JobView,
    messages,
    view::MessageView,
};
use crate::{
    channel::{Content, Format, Message, Name, Record, ReplayOptions, Status},
    engine::{EngineError, JobRequest, ReplayRequest},
    expr,
    store::{self, search::Among},
};

const DEAD: Among = Among::Letters(store::State::Dead);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_dead_letters, clear_dead_letters))
        .routes(routes!(get_dead_letter, clear_dead_letter))
        .routes(routes!(get_dead_letter_body))
        .routes(routes!(replay_dead_letter))
        .routes(routes!(replay_dead_letters))
}

/// List dead letters
#[utoipa::path(
    get, path = "/api/v1/dead-letters", tag = "dead letters", params(LetterFilter, Paging),
    responses((status = 200, description = "A page of summaries", body = Listing<MessageView>)),
)]
async fn list_dead_letters(
    State(app): State<Shared>,
    Query(filter, paging): Query<LetterFilter, Paging>,
) -> Result<Json<Listing<MessageView>>, Problem> {
    messages::list(&app, &filter.read()?, DEAD, &paging).await
}

async fn find_dead(app: &Shared, id: &Id) -> Result<Record, Problem> {
    let record = messages::find(app, id, DEAD).await?;
    if record.status() != Status::Dead {
        let id = record.id();
        return Err(Problem::not_found(format!(
            "message {id} is not a dead letter; see /api/v1/messages/{id}"
        )));
    }
    Ok(record)
}

/// Inspect a dead letter
#[utoipa::path(
    get, path = "/api/v1/dead-letters/{id}", tag = "dead letters", params(Id),
    responses((status = 200, description = "The message", body = MessageView), (status = 404, description = "There is no such dead letter")),
)]
async fn get_dead_letter(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
) -> Result<Json<MessageView>, Problem> {
    messages::show(&app, &find_dead(&app, &id).await?).await
}

/// Download a dead letter's original bytes
#[utoipa::path(
    get, path = "/api/v1/dead-letters/{id}/body", tag = "dead letters", params(Id),
    responses(
        (status = 200, description = "The bytes, with their Content-Type", content_type = "*/*"),
        (status = 404, description = "There is no such dead letter"),
    ),
)]
async fn get_dead_letter_body(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
) -> Result<impl IntoResponse, Problem> {
    let Message { id, content, .. } = find_dead(&app, &id).await?.message;
    // A sender chose these bytes and their type, so a browser must never render them.
    let headers = [
        (header::CONTENT_TYPE, content.content_type().to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}\"")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
    ];
    Ok((headers, content.bytes().clone()))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Replay {
    /// New content, used from now on in place of the original, which is kept.
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<serde_json::Value>)]
    content: Option<Box<RawValue>>,
    /// Send only to these. They may be new since the message failed.
    #[schema(min_items = 1)]
    destinations: Option<Vec<String>>,
    /// Use a new Idempotency-Key even where an earlier outcome is unknown.
    new_key: bool,
}

/// Null is content too.
fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

/// Replay a dead letter
///
/// Runs the processors again under the current config, and makes one attempt at each destination that
/// failed. Those that took the message are skipped. If it fails again, the answer's `status` is `dead`.
#[utoipa::path(
    post, path = "/api/v1/dead-letters/{id}/replay", tag = "dead letters", params(Id),
    request_body(content = Option<Replay>, examples(
        ("As it is" = (value = json!({}))),
        ("With corrected content" = (value = json!({"content": {"order_id": 4711, "status": "paid", "total": 25, "region": "eu"}}))),
    )),
    responses(
        (status = 200, description = "The message after the replay", body = MessageView),
        (status = 404, description = "There is no such message"),
        (status = 409, description = "Another replay holds it, it is no longer dead, or its channel is gone"),
    ),
)]
async fn replay_dead_letter(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
    OptionalJson(replay): OptionalJson<Replay>,
) -> Result<Json<MessageView>, Problem> {
    if replay.destinations.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::bad_request("destinations: name at least one, or leave it out"));
    }
    let content = replay.content.map(|json| Bytes::from(json.get().to_owned()));
    if let Some(json) = &content {
        expr::decode(&Content::new(Format::Json, json.clone(), None), &app.limits.expression)
            .await?;
    }
    let destinations = replay.destinations.map(|names| names.into_iter().map(Name::from).collect());
    let options = ReplayOptions { destinations, new_key: replay.new_key };
    let id = messages::resolve(&app, &id, DEAD).await?;
    match app.engine.replay(id, ReplayRequest { options, content, spare_in_doubt: false }).await {
        Ok(record) => messages::show(&app, &record).await,
        Err(error @ EngineError::NoSuchChannel(_)) => {
            Err(Problem::new(StatusCode::CONFLICT, error))
        }
        Err(error @ EngineError::NoSuchDestination(_)) => Err(Problem::bad_request(error)),
        Err(error) => Err(error.into()),
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct BulkReplay {
    /// Also replay deliveries of kind `in_doubt`, which the receiver may already have.
    in_doubt: bool,
}

/// Replay dead letters by filter
///
/// Stores a job for the letters that match now. It goes oldest first, and on after a restart.
#[utoipa::path(
    post, path = "/api/v1/dead-letters/replay", tag = "dead letters", params(LetterFilter, All),
    request_body(content = Option<BulkReplay>, example = json!({})),
    responses((status = 202, description = "The job", body = JobView)),
)]
async fn replay_dead_letters(
    State(app): State<Shared>,
    Query(filter, all): Query<LetterFilter, All>,
    OptionalJson(bulk): OptionalJson<BulkReplay>,
) -> Result<impl IntoResponse, Problem> {
    let filter = filter.read_for_change(&all)?;
    let request = JobRequest { destination: filter.destination.clone(), in_doubt: bulk.in_doubt };
    let job = app.engine.start_job(&filter, &request).await?;
    Ok((
        StatusCode::ACCEPTED,
        [(header::LOCATION, format!("/api/v1/jobs/{}", job.id))],
        Json(JobView::new(&job)),
    ))
}

#[derive(Serialize, ToSchema)]
struct Cleared {
    /// How many letters.
    cleared: u64,
}

/// Clear a dead letter
///
/// Gives up on its dead deliveries. The message stays in the trash for 7 days.
#[utoipa::path(
    delete, path = "/api/v1/dead-letters/{id}", tag = "dead letters", params(Id),
    responses(
        (status = 200, description = "Cleared", body = Cleared),
        (status = 404, description = "There is no such message"),
        (status = 409, description = "A replay holds it, or it is not dead"),
    ),
)]
async fn clear_dead_letter(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
) -> Result<Json<Cleared>, Problem> {
    app.engine.clear(messages::resolve(&app, &id, DEAD).await?).await?;
    Ok(Json(Cleared { cleared: 1 }))
}

/// Clear dead letters by filter
///
/// Touches only letters that were dead when it was asked, and skips those that a replay holds.
#[utoipa::path(
    delete, path = "/api/v1/dead-letters", tag = "dead letters", params(LetterFilter, All),
    responses((status = 200, description = "Cleared", body = Cleared)),
)]
async fn clear_dead_letters(
    State(app): State<Shared>,
    Query(filter, all): Query<LetterFilter, All>,
) -> Result<Json<Cleared>, Problem> {
    Ok(Json(Cleared { cleared: app.engine.clear_all(filter.read_for_change(&all)?).await? }))
}
