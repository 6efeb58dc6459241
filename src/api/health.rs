//! `/healthz` and `/readyz`.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Problem, Routes, Shared};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Is the process alive?
#[utoipa::path(get, path = "/healthz", tag = "health", responses((status = 200, description = "It is", body = Health)))]
async fn healthz() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Can it store messages?
#[utoipa::path(
    get, path = "/readyz", tag = "health",
    responses((status = 200, description = "It can", body = Health), (status = 503, description = "Why it cannot")),
)]
async fn readyz(State(app): State<Shared>) -> Result<Json<Health>, Problem> {
    app.engine
        .trouble()
        .map_or(Ok(Json(Health { status: "ready" })), |why| Err(Problem::unavailable(why)))
}
