//! Listing, counting and inspecting dead letters.

use axum::{Json, extract::State};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Id, Path, Query},
    filter::LetterFilter,
    messages,
    paging::{Listing, Paging},
    view::MessageView,
};
use crate::{
    channel::{Record, Status, time},
    store::{self, search::Among},
};

pub const DEAD: Among = Among::Letters(store::State::Dead);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_dead_letters))
        .routes(routes!(count_dead_letters))
        .routes(routes!(get_dead_letter))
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
    messages::list(&app, &filter.read(&app)?, &paging).await
}

#[derive(Serialize, ToSchema)]
struct Count {
    count: u64,
    /// As the `until` of a replay or clear, this keeps it from letters that die after the count.
    #[schema(value_type = String, format = DateTime)]
    until: Timestamp,
}

/// Count dead letters
///
/// With `q` or `where`, this reads every letter that the other conditions leave.
#[utoipa::path(
    get, path = "/api/v1/dead-letters/count", tag = "dead letters", params(LetterFilter),
    responses((status = 200, description = "How many match", body = Count)),
)]
async fn count_dead_letters(
    State(app): State<Shared>,
    Query(filter, _): Query<LetterFilter>,
) -> Result<Json<Count>, Problem> {
    let (query, now) = (filter.read(&app)?, time::now());
    let until = query.filter.until.map_or(now, |until| until.min(now));
    Ok(Json(Count { count: app.engine.count(query).await?, until }))
}

pub async fn find_dead(app: &Shared, id: &Id) -> Result<Record, Problem> {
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
    messages::show(&app, find_dead(&app, &id).await?).await
}
