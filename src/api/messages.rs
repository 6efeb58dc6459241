//! Finding and showing messages, whatever their status.

use axum::{Json, extract::State};
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Id, Path, Query},
    filter::MessageFilter,
    paging::{Listing, Paging},
    view::MessageView,
};
use crate::{
    channel::{MessageId, Record, Status},
    engine,
    store::search::{Among, Filter, Found, Page},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_messages)).routes(routes!(get_message))
}

/// Find messages
#[utoipa::path(
    get, path = "/api/v1/messages", tag = "messages", params(MessageFilter, Paging),
    responses((status = 200, description = "A page of summaries", body = Listing<MessageView>)),
)]
async fn list_messages(
    State(app): State<Shared>,
    Query(filter, paging): Query<MessageFilter, Paging>,
) -> Result<Json<Listing<MessageView>>, Problem> {
    list(&app, &filter.read(&app)?, &paging).await
}

/// Show a message
#[utoipa::path(
    get, path = "/api/v1/messages/{id}", tag = "messages", params(Id),
    responses((status = 200, description = "The message", body = MessageView), (status = 404, description = "There is no such message")),
)]
async fn get_message(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
) -> Result<Json<MessageView>, Problem> {
    show(&app, find(&app, &id, Among::Messages(None)).await?).await
}

pub async fn list(
    app: &Shared,
    query: &engine::Query,
    paging: &Paging,
) -> Result<Json<Listing<MessageView>>, Problem> {
    let Found { ids, next } = app.engine.find(query, paging.read()?).await?;
    Ok(Json(Listing::new(app.engine.summaries(&ids).await?.iter().map(MessageView::summary), next)))
}

pub async fn resolve(app: &Shared, id: &Id, among: Among) -> Result<MessageId, Problem> {
    if let Some(id) = id.exact()? {
        return Ok(id);
    }
    let latest =
        app.engine.store().find_ids(&Filter::default(), among, Page::LATEST).await?.ids.pop();
    latest.ok_or_else(|| {
        Problem::not_found("there is no such message or dead letter yet, so there is no latest")
    })
}

/// The record as it is stored, with nothing masked.
pub async fn find(app: &Shared, id: &Id, among: Among) -> Result<Record, Problem> {
    let id = resolve(app, id, among).await?;
    app.engine
        .store()
        .record(id)
        .await?
        .ok_or_else(|| Problem::not_found(format!("there is no message {id}")))
}

pub async fn show(app: &Shared, record: Record) -> Result<Json<MessageView>, Problem> {
    let unfinished = matches!(record.status(), Status::Pending | Status::Dead);
    let places =
        if unfinished { app.engine.store().places(record.id()).await? } else { Vec::new() };
    let mask =
        if places.is_empty() { Default::default() } else { app.engine.mask_of(&record).await };
    Ok(Json(MessageView::whole(&app.engine.redacted(record).await).with_places(places, &mask)))
}
