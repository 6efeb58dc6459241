//! Following and steering bulk replays.

use axum::{Json, extract::State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Id, Path, Query},
    paging::{Listing, Paging},
};
use crate::{
    channel::time,
    engine::{EngineError, Examples, JobRequest},
    store::{
        jobs::{Job, JobStatus},
        search::Page,
    },
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_jobs)).routes(routes!(get_job)).routes(routes!(control_job))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    /// Of dead letters.
    Replay,
    /// Of finished messages.
    Resend,
    /// Started by `replay_on_recovery`.
    Recovery,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    id: String,
    status: JobStatus,
    /// Why it is `halted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    halted_by: Option<String>,
    #[schema(inline)]
    kind: Kind,
    dry_run: bool,
    /// The query that chose its messages.
    filter: String,
    rate: Option<f64>,
    /// As it was given.
    reason: Option<String>,
    /// How many messages were selected.
    total: i64,
    /// They were delivered, or wait their turn to be.
    succeeded: i64,
    /// Nothing was sent: filters dropped them, or someone replayed or cleared them meanwhile.
    dropped: i64,
    /// They are still dead.
    failed: i64,
    /// Up to three under each of the names above: rehearsals in a dry run, and otherwise failures.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::HashMap<String, Vec<Object>>>)]
    examples: Option<Examples>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    finished_at: Option<Timestamp>,
}

impl JobView {
    pub fn new(job: &Job) -> Self {
        let request: JobRequest = serde_json::from_str(&job.request).unwrap_or_default();
        Self {
            id: job.id.into(),
            status: job.status,
            halted_by: job.halted_by.clone(),
            kind: match request.resend {
                Some(_) => Kind::Resend,
                None if request.automatic => Kind::Recovery,
                None => Kind::Replay,
            },
            dry_run: request.dry_run,
            filter: request.filter,
            rate: request.rate,
            reason: request.reason,
            total: job.total,
            succeeded: job.results.succeeded,
            dropped: job.results.dropped,
            failed: job.results.failed,
            examples: job.examples.as_deref().and_then(|json| serde_json::from_str(json).ok()),
            created_at: time::from_millis(job.created_at),
            finished_at: job.finished_at.map(time::from_millis),
        }
    }
}

/// List jobs
#[utoipa::path(
    get, path = "/api/v1/jobs", tag = "jobs", params(Paging),
    responses((status = 200, description = "A page of jobs, without their examples", body = Listing<JobView>)),
)]
async fn list_jobs(
    State(app): State<Shared>,
    Query(paging, _): Query<Paging>,
) -> Result<Json<Listing<JobView>>, Problem> {
    let page = paging.read()?;
    let jobs = app.engine.store().jobs(None, page).await?;
    let next = jobs.get(page.limit - 1).map(|last| last.id);
    Ok(Json(Listing::new(
        jobs.iter().map(|job| JobView { examples: None, ..JobView::new(job) }),
        next,
    )))
}

async fn find(app: &Shared, id: &Id) -> Result<Job, Problem> {
    Ok(app
        .engine
        .store()
        .jobs(id.exact()?, Page::LATEST)
        .await?
        .pop()
        .ok_or(EngineError::NoSuchJob)?)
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
    Ok(Json(JobView::new(&find(&app, &id).await?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Control {
    Pause,
    Resume,
    Cancel,
}

#[derive(Deserialize)]
struct Action {
    action: Control,
}

/// Pause, resume or cancel a job
///
/// Messages that are under way still finish. A job that is resumed starts with a new canary; letters that
/// it has already tried are not tried again.
#[utoipa::path(
    post, path = "/api/v1/jobs/{id}/{action}", tag = "jobs", params(Id, ("action" = inline(Control), Path, example = "pause")),
    responses(
        (status = 200, description = "The job", body = JobView),
        (status = 404, description = "There is no such job"),
        (status = 409, description = "The job has ended"),
    ),
)]
async fn control_job(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    Path(Action { action }): Path<Action>,
    _: Query,
) -> Result<Json<JobView>, Problem> {
    let status = match action {
        Control::Pause => JobStatus::Paused,
        Control::Resume => JobStatus::Running,
        Control::Cancel => JobStatus::Cancelled,
    };
    Ok(Json(JobView::new(&app.engine.set_job_status(find(&app, &id).await?.id, status).await?)))
}
