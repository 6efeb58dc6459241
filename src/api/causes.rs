//! Failures by cause and over time.

use std::time::Duration;

use axum::{Json, extract::State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared, extract::Query, filter::LetterFilter, paging::Listing, period::period,
};
use crate::{
    channel::{FailureKind, MessageId, Stage, time},
    engine::CauseReport,
    store::{self, search::Among},
};

const MINUTE: Duration = Duration::from_secs(60);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const BUCKETS: u64 = 60;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_causes)).routes(routes!(get_timeline))
}

#[derive(Serialize, ToSchema)]
struct Cause {
    /// Give this as `cause` to choose its letters.
    id: String,
    channel: String,
    /// Null for the channel's own processors.
    destination: Option<String>,
    stage: Stage,
    step: String,
    /// With `#` for each id, number and time.
    error: String,
    /// Dead letters.
    count: u64,
    /// Deliveries that have failed so and will be tried again, or that wait behind the breaker it opened.
    retrying: u64,
    #[schema(value_type = String, format = DateTime)]
    first_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    last_at: Timestamp,
    example: Example,
}

#[derive(Serialize, ToSchema)]
#[schema(as = CauseExample)]
struct Example {
    id: String,
    /// Null while it is retrying.
    kind: Option<FailureKind>,
    error: String,
}

impl From<CauseReport> for Cause {
    fn from(CauseReport { cause, channel, failure }: CauseReport) -> Self {
        Self {
            id: cause.id,
            channel: channel.to_string(),
            destination: (!cause.destination.is_empty()).then(|| cause.destination.to_string()),
            stage: failure.stage,
            step: failure.step.to_string(),
            error: failure.pattern(),
            count: cause.dead,
            retrying: cause.retrying,
            first_at: cause.first_at,
            last_at: cause.last_at,
            example: Example { id: cause.example.into(), kind: failure.kind, error: failure.error },
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Stretch {
    /// With `q` or `where`: the `next_cursor` of the answer before, whose counts add to these.
    #[param(value_type = Option<String>)]
    cursor: Option<MessageId>,
}

/// List causes
///
/// The 100 largest groups of failures that have the same channel, step and kind of error.
#[utoipa::path(
    get, path = "/api/v1/causes", tag = "causes", params(LetterFilter, Stretch),
    responses((status = 200, description = "The largest first", body = Listing<Cause>)),
)]
async fn list_causes(
    State(app): State<Shared>,
    Query(filter, stretch): Query<LetterFilter, Stretch>,
) -> Result<Json<Listing<Cause>>, Problem> {
    let query = filter.read(&app)?;
    if matches!(query.among, Among::Letters(store::State::Cleared)) {
        return Err(Problem::bad_request(
            "trash: letters in the trash have no causes; list them instead",
        ));
    }
    let (causes, next) = app.engine.causes(&query, stretch.cursor).await?;
    Ok(Json(Listing::new(causes.into_iter().map(Cause::from), next)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Window {
    /// An hour ago by default, and at most a week.
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Timeline {
    #[schema(value_type = String, format = DateTime)]
    since: Timestamp,
    step_seconds: u64,
    /// Only those with failures.
    buckets: Vec<Bucket>,
}

#[derive(Serialize, ToSchema)]
struct Bucket {
    #[schema(value_type = String, format = DateTime)]
    start: Timestamp,
    channel: String,
    /// Failures that were final.
    died: u64,
    /// Failures that led to a retry.
    retried: u64,
}

/// Failures over time
#[utoipa::path(
    get, path = "/api/v1/timeline", tag = "causes", params(Window),
    responses((status = 200, description = "In about 60 steps", body = Timeline)),
)]
async fn get_timeline(
    State(app): State<Shared>,
    Query(window, _): Query<Window>,
) -> Result<Json<Timeline>, Problem> {
    let (since, now) = (period(window.since, None)?.0, time::now());
    let since = since.unwrap_or(now - 60 * MINUTE).clamp(now - WEEK, now);
    let step = MINUTE
        * (now.duration_since(since).unsigned_abs().as_secs() / 60).div_ceil(BUCKETS).max(1) as u32;
    let since = time::from_millis(since.as_millisecond() / time::millis(step) * time::millis(step));
    let buckets = app.engine.store().timeline(since, step).await?.into_iter();
    let buckets = buckets.map(|it| Bucket {
        start: it.start,
        channel: it.channel.to_string(),
        died: it.died,
        retried: it.retried,
    });
    Ok(Json(Timeline { since, step_seconds: step.as_secs(), buckets: buckets.collect() }))
}
