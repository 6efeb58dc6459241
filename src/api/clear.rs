//! Clearing, restoring and purging dead letters.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    dead_letters::DEAD,
    extract::{Id, Path, Query},
    filter::LetterFilter,
    messages,
};
use crate::engine::Disposal;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(clear_dead_letter))
        .routes(routes!(clear_dead_letters))
        .routes(routes!(restore_dead_letters))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Clear {
    /// Delete for good, from the trash too.
    purge: Option<bool>,
    /// Must be true if neither an id nor a filter is given.
    all: Option<bool>,
    /// For the history.
    reason: Option<String>,
}

impl Clear {
    fn disposal(&self) -> Disposal {
        if self.purge == Some(true) { Disposal::Purge } else { Disposal::Clear }
    }
}

#[derive(Serialize, ToSchema)]
struct Cleared {
    /// How many letters.
    cleared: u64,
}

/// Clear a dead letter
///
/// Gives up on its dead deliveries. They stay in the trash for 7 days, unless `purge` is set.
#[utoipa::path(
    delete, path = "/api/v1/dead-letters/{id}", tag = "dead letters", params(Id, Clear),
    responses(
        (status = 200, description = "Cleared", body = Cleared),
        (status = 404, description = "There is no such message"),
        (status = 409, description = "A replay holds it, or it is not dead"),
    ),
)]
async fn clear_dead_letter(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    Query(clear, _): Query<Clear>,
) -> Result<Json<Cleared>, Problem> {
    app.engine
        .dispose(
            messages::resolve(&app, &id, DEAD).await?,
            clear.disposal(),
            clear.reason.as_deref(),
        )
        .await?;
    Ok(Json(Cleared { cleared: 1 }))
}

/// Clear dead letters by filter
///
/// Touches only letters that were dead when it was asked, and skips those that a replay holds.
#[utoipa::path(
    delete, path = "/api/v1/dead-letters", tag = "dead letters", params(LetterFilter, Clear),
    responses((status = 200, description = "Cleared", body = Cleared)),
)]
async fn clear_dead_letters(
    State(app): State<Shared>,
    Query(filter, clear): Query<LetterFilter, Clear>,
) -> Result<Json<Cleared>, Problem> {
    let query = filter.read_for_change(clear.all, &app)?;
    Ok(Json(Cleared {
        cleared: app.engine.dispose_all(query, clear.disposal(), clear.reason.as_deref()).await?,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Restore {
    /// Must be true if no filter is given.
    all: Option<bool>,
    /// For the history.
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Restored {
    /// How many letters.
    restored: u64,
}

/// Restore dead letters from the trash
///
/// They are dead again, and no longer hold a place in any order.
#[utoipa::path(
    post, path = "/api/v1/dead-letters/restore", tag = "dead letters", params(LetterFilter, Restore),
    responses((status = 200, description = "Restored", body = Restored)),
)]
async fn restore_dead_letters(
    State(app): State<Shared>,
    Query(filter, restore): Query<LetterFilter, Restore>,
) -> Result<Json<Restored>, Problem> {
    let query = filter.read_for_change(restore.all, &app)?;
    Ok(Json(Restored {
        restored: app
            .engine
            .dispose_all(query, Disposal::Restore, restore.reason.as_deref())
            .await?,
    }))
}
