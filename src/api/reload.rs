//! `POST /api/v1/reload`.

use async_trait::async_trait;
use axum::{Json, extract::State, http::StatusCode};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{App, Problem, Routes, Shared, extract::Query};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(reload))
}

#[async_trait]
pub trait Reload: Send + Sync {
    /// Reads the config again. After an error, the one that is running stays.
    async fn reload(&self, app: &App) -> Result<Reloaded, String>;

    /// Whether the last attempt failed.
    fn has_failed(&self) -> bool;
}

#[derive(Serialize, ToSchema)]
pub struct Reloaded {
    pub channels: Vec<String>,
    /// Settings that have changed, and are read only at start.
    pub needs_restart: Vec<&'static str>,
}

/// Reload this node's config
///
/// The same as SIGHUP. No request is dropped, and a changed destination starts with a closed breaker.
#[utoipa::path(
    post, path = "/api/v1/reload", tag = "server",
    responses(
        (status = 200, description = "The new config is in use", body = Reloaded),
        (status = 422, description = "Every problem of the file; the running config stays"),
    ),
)]
async fn reload(State(app): State<Shared>, _: Query) -> Result<Json<Reloaded>, Problem> {
    // A caller who hangs up must not leave it half done.
    let reloaded = tokio::spawn(async move { app.reload.reload(&app).await })
        .await
        .map_err(Problem::unavailable)?;
    reloaded.map(Json).map_err(|why| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why))
}
