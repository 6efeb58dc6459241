//! `/api/v1/jobs`.

use axum::{Json, extract::State};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Id, Path, Query},
    filter::{Listing, Paging},
};
use crate::{
    channel::time,
    store::{
        jobs::{Job, JobStatus},
        search::Page,
    },
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_jobs)).routes(routes!(get_job))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    id: String,
    status: JobStatus,
    /// How many messages were selected.
    total: i64,
    succeeded: i64,
    /// Filters dropped them, or someone cleared them meanwhile.
    dropped: i64,
    /// They are still dead.
    failed: i64,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    finished_at: Option<Timestamp>,
}

impl JobView {
    pub fn new(job: &Job) -> Self {
        Self {
            id: job.id.into(),
            status: job.status,
            total: job.total,
            succeeded: job.results.succeeded,
            dropped: job.results.dropped,
            failed: job.results.failed,
            created_at: time::from_millis(job.created_at),
            finished_at: job.finished_at.map(time::from_millis),
        }
    }
}

/// List jobs
#[utoipa::path(
    get, path = "/api/v1/jobs", tag = "jobs", params(Paging),
    responses((status = 200, description = "A page of jobs", body = Listing<JobView>)),
)]
async fn list_jobs(
    State(app): State<Shared>,
    Query(paging, _): Query<Paging>,
) -> Result<Json<Listing<JobView>>, Problem> {
    let page = paging.read()?;
    Ok(Json(Listing::new(
        app.engine.store().jobs(None, page).await?,
        page,
        |job| job.id,
        JobView::new,
    )))
}

/// Show a job
#[utoipa::path(
    get, path = "/api/v1/jobs/{id}", tag = "jobs", params(Id),
    responses((status = 200, description = "The job", body = JobView), (status = 404, description = "There is no such job")),
)]
async fn get_job(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
) -> Result<Json<JobView>, Problem> {
    let job = app.engine.store().jobs(id.exact()?, Page::LATEST).await?.pop();
    job.map(|job| Json(JobView::new(&job)))
        .ok_or_else(|| Problem::not_found("there is no such job"))
}
