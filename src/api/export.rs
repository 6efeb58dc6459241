//! Dead letters' true bytes: one body, or an export.

use axum::{Extension, body::Body, extract::State, http::header, response::IntoResponse};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    dead_letters::find_dead,
    extract::{Id, Path, Query},
    filter::LetterFilter,
    guard::IsAdmin,
};
use crate::{channel::Message, engine::EngineError};

const JSON_LINES: &str = "application/x-ndjson";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_dead_letter_body)).routes(routes!(export_dead_letters))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Reveal {
    /// Needed where the channel has `redact`. It takes the admin token, and is recorded in each letter's history.
    reveal: Option<bool>,
    /// For the history.
    reason: Option<String>,
}

impl Reveal {
    /// The reason, if redacted fields are asked for.
    fn read(self, IsAdmin(is_admin): IsAdmin) -> Result<Option<Option<String>>, Problem> {
        match self.reveal {
            Some(true) if !is_admin => Err(Problem::read_only()),
            Some(true) => Ok(Some(self.reason)),
            _ => Ok(None),
        }
    }
}

/// Download a dead letter's original bytes
#[utoipa::path(
    get, path = "/api/v1/dead-letters/{id}/body", tag = "dead letters", params(Id, Reveal),
    responses(
        (status = 200, description = "The bytes, with their Content-Type", content_type = "*/*"),
        (status = 404, description = "There is no such dead letter"),
    ),
)]
async fn get_dead_letter_body(
    State(app): State<Shared>,
    Extension(is_admin): Extension<IsAdmin>,
    Path(id): Path<Id>,
    Query(reveal, _): Query<Reveal>,
) -> Result<impl IntoResponse, Problem> {
    let (reveal, record) = (reveal.read(is_admin)?, find_dead(&app, &id).await?);
    if app.engine.needs_reveal(&record) {
        app.engine
            .note_reveal(&[record.id()], reveal.ok_or(EngineError::Redacted)?.as_deref())
            .await?;
    }
    let Message { id, content, .. } = record.message;
    // A sender chose these bytes and their type, so a browser must never render them.
    let headers = [
        (header::CONTENT_TYPE, content.content_type().to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}\"")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
    ];
    Ok((headers, content.bytes().clone()))
}

/// Export dead letters
///
/// One letter a line, oldest first, with everything that import needs. If the export fails midway, the
/// connection is broken off, so that it cannot pass for a whole one.
#[utoipa::path(
    get, path = "/api/v1/dead-letters/export", tag = "dead letters", params(LetterFilter, Reveal),
    responses((status = 200, description = "JSON Lines", content_type = "application/x-ndjson", body = String)),
)]
async fn export_dead_letters(
    State(app): State<Shared>,
    Extension(is_admin): Extension<IsAdmin>,
    Query(filter, reveal): Query<LetterFilter, Reveal>,
) -> Result<impl IntoResponse, Problem> {
    let lines = app.engine.clone().export(filter.read(&app)?, reveal.read(is_admin)?).await?;
    let headers = [
        (header::CONTENT_TYPE, JSON_LINES),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"dead-letters.jsonl\""),
    ];
    Ok((headers, Body::from_stream(lines)))
}
