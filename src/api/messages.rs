//! `/api/v1/messages`.

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Id, Path, Query},
    filter::{Listing, Paging, period},
    view::MessageView,
};
use crate::{
    channel::{MessageId, Name, Record, Status},
    store::search::{Among, Filter, Page},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_messages)).routes(routes!(get_message))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct MessageFilter {
    channel: Option<String>,
    /// The business key, or the sender's id.
    key: Option<String>,
    #[param(inline)]
    status: Option<Status>,
    /// Arrived at or after this: an RFC 3339 time, a date (UTC), or an age such as `2h`.
    since: Option<String>,
    /// Arrived at or before this.
    until: Option<String>,
}

/// Find messages
#[utoipa::path(
    get, path = "/api/v1/messages", tag = "messages", params(MessageFilter, Paging),
    responses((status = 200, description = "A page of summaries", body = Listing<MessageView>)),
)]
async fn list_messages(
    State(app): State<Shared>,
    Query(query, paging): Query<MessageFilter, Paging>,
) -> Result<Json<Listing<MessageView>>, Problem> {
    let (since, until) = period(query.since, query.until)?;
    let filter = Filter {
        channel: query.channel.map(Name::from),
        key: query.key,
        since,
        until,
        ..Filter::default()
    };
    list(&app, &filter, Among::Messages(query.status), &paging).await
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
    show(&app, &find(&app, &id, Among::Messages(None)).await?).await
}

pub async fn list(
    app: &Shared,
    filter: &Filter,
    among: Among,
    paging: &Paging,
) -> Result<Json<Listing<MessageView>>, Problem> {
    let page = paging.read()?;
    let records = app.engine.store().summaries(filter, among, page).await?;
    Ok(Json(Listing::new(records, page, Record::id, MessageView::summary)))
}

pub async fn resolve(app: &Shared, id: &Id, among: Among) -> Result<MessageId, Problem> {
    if let Some(id) = id.exact()? {
        return Ok(id);
    }
    let latest = app.engine.store().find_ids(&Filter::default(), among, Page::LATEST).await?.pop();
    latest.ok_or_else(|| Problem::not_found("there is none yet, so there is no latest"))
}

pub async fn find(app: &Shared, id: &Id, among: Among) -> Result<Record, Problem> {
    let id = resolve(app, id, among).await?;
    app.engine
        .store()
        .record(id)
        .await?
        .ok_or_else(|| Problem::not_found(format!("there is no message {id}")))
}

pub async fn show(app: &Shared, record: &Record) -> Result<Json<MessageView>, Problem> {
    let unfinished = matches!(record.status(), Status::Pending | Status::Dead);
    let places =
        if unfinished { app.engine.store().places(record.id()).await? } else { Vec::new() };
    Ok(Json(MessageView::whole(record).with_places(places)))
}
