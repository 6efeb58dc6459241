//! Replaying and rehearsing, one letter or a selection.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    dead_letters::DEAD,
    extract::{Id, OptionalJson, Path, Query},
    filter::{All, LetterFilter, MessageFilter},
    jobs::JobView,
    messages,
    view::MessageView,
};
use crate::{
    channel::{Content, Format, Name, ReplayOptions, text},
    engine::{self, EngineError, JobRequest, Rehearsal, Repair, ReplayRequest},
    expr,
};

const DEFAULT_CANARY: usize = 10;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(replay_dead_letter))
        .routes(routes!(replay_dead_letters))
        .routes(routes!(replay_messages))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Replay {
    /// New content, in the form that the letter shows it, to use from now on. The original is kept.
    #[serde(deserialize_with = "crate::setting::present")]
    #[schema(value_type = Option<serde_json::Value>)]
    content: Option<Box<RawValue>>,
    /// jq that makes the new content from the original or its latest edit.
    patch: Option<String>,
    /// Send only to these. They may be new since the message failed.
    #[schema(min_items = 1)]
    destinations: Option<Vec<String>>,
    /// Use a new Idempotency-Key even where an earlier outcome is unknown.
    new_key: bool,
    /// Send and change nothing, and say what would happen.
    dry_run: bool,
    /// For a dry run: the text of a `culvert.yaml` to use in place of the server's.
    config: Option<String>,
    /// For the history.
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Replayed {
    Message(Box<MessageView>),
    Rehearsal(Rehearsal),
}

fn names(field: &str, names: Option<Vec<String>>) -> Result<Option<Vec<Name>>, Problem> {
    if names.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::bad_request(format!("{field}: name at least one, or leave it out")));
    }
    Ok(names.map(|names| names.into_iter().map(Name::from).collect()))
}

fn check_config(config: Option<&String>, dry_run: bool) -> Result<(), Problem> {
    if config.is_some() && !dry_run {
        return Err(Problem::bad_request(
            "config: only for a dry_run; to replay under it, start the server with it",
        ));
    }
    Ok(())
}

/// Replay or rehearse a dead letter
///
/// Runs the processors again under the current config, and makes one attempt at each destination that
/// failed. Those that took the message are skipped. If it fails again, the answer's `status` is `dead`.
#[utoipa::path(
    post, path = "/api/v1/dead-letters/{id}/replay", tag = "dead letters", params(Id),
    request_body(content = Option<Replay>, examples(
        ("As it is" = (value = json!({}))),
        ("Rehearse a patch" = (value = json!({"patch": ".region = \"eu\"", "dry_run": true}))),
        ("With corrected content" = (value = json!({"content": {"order_id": 4711, "status": "paid", "total": 25, "region": "eu"}}))),
    )),
    responses(
        (status = 200, description = "The message after the replay, or the rehearsal", body = Replayed),
        (status = 404, description = "There is no such message"),
        (status = 409, description = "Another replay holds it, it is no longer dead, or its channel is gone"),
    ),
)]
async fn replay_dead_letter(
    State(app): State<Shared>,
    Path(id): Path<Id>,
    _: Query,
    OptionalJson(replay): OptionalJson<Replay>,
) -> Result<Json<Replayed>, Problem> {
    check_config(replay.config.as_ref(), replay.dry_run)?;
    let repair = match (replay.content, replay.patch) {
        (Some(_), Some(_)) => return Err(Problem::bad_request("give either content or patch")),
        (Some(json), None) => {
            let json = Bytes::from(json.get().to_owned());
            expr::decode(&Content::new(Format::Json, json.clone(), None), &app.limits.expression)
                .await?;
            Some(Repair::Content(json))
        }
        (None, patch) => patch.map(|source| app.engine.patch(&source)).transpose()?,
    };
    let options = ReplayOptions {
        destinations: names("destinations", replay.destinations)?,
        new_key: replay.new_key,
        automatic: false,
    };
    let request =
        ReplayRequest { options, repair, reason: replay.reason, ..ReplayRequest::default() };
    let problem = |error| match error {
        EngineError::NoSuchChannel(_) => Problem::new(StatusCode::CONFLICT, error),
        EngineError::NoSuchDestination(_) => Problem::bad_request(error),
        other => other.into(),
    };
    if replay.dry_run {
        let (proposed, record) =
            (app.engine.propose(replay.config).await?, messages::find(&app, &id, DEAD).await?);
        return Ok(Json(Replayed::Rehearsal(
            app.engine.rehearse(record, &request, proposed.as_deref()).await.map_err(problem)?,
        )));
    }
    let record = app
        .engine
        .replay(messages::resolve(&app, &id, DEAD).await?, request)
        .await
        .map_err(problem)?;
    Ok(Json(Replayed::Message(Box::new(messages::show(&app, record).await?.0))))
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "canary: a number of messages, or false")]
enum Canary {
    Count(u32),
    On(bool),
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct BulkReplay {
    /// The most messages a second, evenly paced.
    rate: Option<f64>,
    /// How many go first, alone: 10 by default. The job halts if most of them fail, or most of 20 in a
    /// row later. With 0 or false it never halts over failures.
    canary: Option<Canary>,
    /// For dead letters: jq that makes each one's new content. A letter on which it fails stays as it is.
    patch: Option<String>,
    /// For dead letters: send only to these. They may be new since the messages failed.
    destinations: Option<Vec<String>>,
    /// For dead letters: also replay deliveries of kind `in_doubt`, which the receiver may already have.
    in_doubt: bool,
    /// For dead letters: use new Idempotency-Keys even where an earlier outcome is unknown.
    new_key: bool,
    /// For finished messages: send again to these destinations, although they took them.
    resend: Option<Vec<String>>,
    /// Send and change nothing. `succeeded` then counts the messages for which a request would go.
    dry_run: bool,
    /// For a dry run: the text of a `culvert.yaml` to use in place of the server's.
    config: Option<String>,
    /// For the history.
    reason: Option<String>,
}

impl BulkReplay {
    async fn start(
        self,
        app: &Shared,
        uri: &Uri,
        query: engine::Query,
        finished: bool,
    ) -> Result<Response, Problem> {
        check_config(self.config.as_ref(), self.dry_run)?;
        if self.rate.is_some_and(|rate| !(0.001..=1e9).contains(&rate)) {
            return Err(Problem::bad_request(
                "rate: must be at least 0.001 a second; leave it out for no limit",
            ));
        }
        let for_letters =
            self.patch.is_some() || self.destinations.is_some() || self.in_doubt || self.new_key;
        if if finished { for_letters } else { self.resend.is_some() } {
            let detail = "resend is for finished messages; patch, destinations, in_doubt and new_key are for dead letters";
            return Err(Problem::bad_request(detail));
        }
        let filtered = query.filter.destination.clone().map(|name| vec![name]);
        // Searches are left out, since what someone looks for may be what is redacted.
        let shown =
            uri.query().unwrap_or_default().split('&').map(|pair| match pair.split_once('=') {
                Some((name @ ("q" | "where" | "key"), _)) => format!("{name}=…"),
                _ => pair.to_owned(),
            });
        let request = JobRequest {
            filter: text::excerpt(&shown.collect::<Vec<_>>().join("&"), 500),
            destinations: names("destinations", self.destinations)?.or(filtered),
            in_doubt: self.in_doubt,
            new_key: self.new_key,
            rate: self.rate,
            canary: match self.canary {
                None | Some(Canary::On(true)) => DEFAULT_CANARY,
                Some(Canary::On(false)) => 0,
                Some(Canary::Count(count)) => count as usize,
            },
            patch: self.patch,
            dry_run: self.dry_run,
            has_config: self.config.is_some(),
            config: self.config,
            resend: finished.then(|| self.resend.into_iter().flatten().map(Name::from).collect()),
            reason: self.reason.map(|reason| text::excerpt(&reason, 500)),
            automatic: false,
        };
        let job = app.engine.start_job(query, &request).await?;
        Ok((
            StatusCode::ACCEPTED,
            [(header::LOCATION, format!("/api/v1/jobs/{}", job.id))],
            Json(JobView::new(&job)),
        )
            .into_response())
    }
}

/// Replay or rehearse dead letters by filter
///
/// Stores a job for the letters that match now. It goes oldest first, and on after a restart.
#[utoipa::path(
    post, path = "/api/v1/dead-letters/replay", tag = "dead letters", params(LetterFilter, All),
    request_body(content = Option<BulkReplay>, example = json!({"rate": 100})),
    responses((status = 202, description = "The job", body = JobView)),
)]
async fn replay_dead_letters(
    State(app): State<Shared>,
    uri: Uri,
    Query(filter, All { all }): Query<LetterFilter, All>,
    OptionalJson(bulk): OptionalJson<BulkReplay>,
) -> Result<Response, Problem> {
    bulk.start(&app, &uri, filter.read_for_change(all, &app)?, false).await
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Rerun {
    /// Must be true if no filter is given.
    all: Option<bool>,
    /// As in the body, separated by commas.
    resend: Option<String>,
}

/// Run finished messages again
///
/// As after a mistaken filter. Destinations that took a message are skipped, but for those in `resend`.
#[utoipa::path(
    post, path = "/api/v1/messages/replay", tag = "messages", params(MessageFilter, Rerun),
    request_body(content = Option<BulkReplay>, example = json!({"dry_run": true})),
    responses((status = 202, description = "The job", body = JobView)),
)]
async fn replay_messages(
    State(app): State<Shared>,
    uri: Uri,
    Query(filter, rerun): Query<MessageFilter, Rerun>,
    OptionalJson(mut bulk): OptionalJson<BulkReplay>,
) -> Result<Response, Problem> {
    let in_query = rerun.resend.iter().flat_map(|names| names.split(','));
    bulk.resend.get_or_insert_default().extend(in_query.map(|name| name.trim().to_owned()));
    bulk.start(&app, &uri, filter.read_finished(rerun.all, &app)?, true).await
}
