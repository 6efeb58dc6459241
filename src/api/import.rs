//! `POST /api/v1/dead-letters/import`.

use axum::{Json, body::Body, extract::State, http::StatusCode};
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{App, Problem, Routes, Shared, extract::Query};
use crate::{channel::Record, engine::Engine};

const BATCH_LETTERS: usize = 200;
const BATCH_BYTES: usize = 4 << 20;
/// A line holds the body and each context, in base64.
const BODIES_IN_A_LINE: usize = 8;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(import_dead_letters))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Import {
    /// For the history.
    reason: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
struct Imported {
    imported: usize,
    /// Letters that this store already had.
    skipped: usize,
}

/// Import dead letters
///
/// Takes the lines of an export, and delivers nothing. A bad line stops it and is named; since letters
/// that are already here are skipped, send the mended file again.
#[utoipa::path(
    post, path = "/api/v1/dead-letters/import", tag = "dead letters", params(Import),
    request_body(content((String = "application/x-ndjson"), (String = "text/plain", example = ""))),
    responses(
        (status = 200, description = "Imported", body = Imported),
        (status = 408, description = "The body stopped coming"),
        (status = 409, description = "Another message has a letter's id"),
    ),
)]
async fn import_dead_letters(
    State(app): State<Shared>,
    Query(import, _): Query<Import>,
    body: Body,
) -> Result<Json<Imported>, Problem> {
    let mut importer = Importer {
        app: &app,
        reason: import.reason,
        batch: Vec::new(),
        batch_bytes: 0,
        lines: 0,
        done: Imported::default(),
    };
    let read = importer.read(body).await;
    match importer.flush().await.and(read) {
        Ok(()) => Ok(Json(importer.done)),
        Err(problem) => {
            Err(problem
                .and(&format!(" ({} letters before it were imported)", importer.done.imported)))
        }
    }
}

struct Importer<'a> {
    app: &'a App,
    reason: Option<String>,
    batch: Vec<Record>,
    batch_bytes: usize,
    lines: usize,
    done: Imported,
}

impl Importer<'_> {
    async fn read(&mut self, mut body: Body) -> Result<(), Problem> {
        let limits = self.app.limits;
        let (mut decoder, mut text) = (encoding_rs::UTF_8.new_decoder(), String::new());
        loop {
            let frame = tokio::time::timeout(limits.read_timeout, body.frame()).await;
            let frame = frame.map_err(|_| {
                Problem::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body stopped coming (limits.read_timeout)",
                )
            })?;
            let frame = frame.transpose().map_err(|error| {
                Problem::bad_request(format!("the body is incomplete: {error}"))
            })?;
            let (is_last, known) = (frame.is_none(), text.len());
            let piece = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            text.reserve(decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default());
            if decoder.decode_to_string(&piece, &mut text, is_last).2 {
                return Err(Problem::bad_request(format!(
                    "after line {}: the file is not UTF-8 text",
                    self.lines
                )));
            }
            let end = if is_last {
                text.len()
            } else {
                text[known..].rfind('\n').map_or(0, |at| known + at + 1)
            };
            for line in text[..end].lines() {
                self.take(line).await?;
            }
            text.drain(..end);
            if text.len() > limits.body.saturating_mul(BODIES_IN_A_LINE) {
                return Err(Problem::bad_request(format!(
                    "line {}: longer than {BODIES_IN_A_LINE} times limits.body",
                    self.lines + 1
                )));
            }
            if is_last {
                return Ok(());
            }
        }
    }

    async fn take(&mut self, line: &str) -> Result<(), Problem> {
        self.lines += 1;
        // Files that were joined end to end have a byte order mark at each start.
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            let letter = Engine::read_letter(line).map_err(|why| {
                let hint = "an export has one whole letter on each line, and nothing else";
                Problem::bad_request(format!("line {}: {why}; {hint}", self.lines))
            });
            self.batch.push(letter?);
            self.batch_bytes += line.len();
        }
        if self.batch.len() >= BATCH_LETTERS || self.batch_bytes >= BATCH_BYTES {
            self.flush().await
        } else {
            Ok(())
        }
    }

    async fn flush(&mut self) -> Result<(), Problem> {
        let (batch, count) = (std::mem::take(&mut self.batch), &mut self.done);
        let offered = batch.len();
        let imported = self.app.engine.import(batch, self.reason.as_deref()).await?;
        (count.imported, count.skipped, self.batch_bytes) =
            (count.imported + imported, count.skipped + offered - imported, 0);
        Ok(())
    }
}
