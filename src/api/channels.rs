//! `/api/v1/channels`.

use axum::{Json, extract::State};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Problem, Routes, Shared,
    extract::{Path, Query},
};
use crate::{
    channel::time,
    engine::{ChannelState, EngineError, LaneState},
    pull::Outage,
    push::Tally,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_channels))
        .routes(routes!(get_channel))
        .routes(routes!(control_channel))
        .routes(routes!(control_destination))
}

#[derive(Serialize, ToSchema)]
struct Channels {
    items: Vec<Channel>,
}

#[derive(Serialize, ToSchema)]
struct Channel {
    name: String,
    paused: bool,
    source: Option<Source>,
    /// Their names, in order. Null for a channel that is no longer in this node's config.
    processors: Option<Vec<String>>,
    counts: Counts,
    /// The pushes that the answering node has refused since it started, by cause, the latest first.
    refusals: Vec<Tally>,
    /// Null if nothing has been pending for more than about two seconds.
    oldest_pending_seconds: Option<f64>,
    #[schema(value_type = std::collections::HashMap<String, Destination>)]
    destinations: IndexMap<String, Destination>,
}

/// Messages, over all nodes and all time. `accepted` is the sum of the five that follow it.
#[derive(Serialize, ToSchema)]
struct Counts {
    accepted: i64,
    delivered: i64,
    dropped: i64,
    pending: i64,
    dead: i64,
    cleared: i64,
    duplicates: i64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum DestinationState {
    Active,
    Paused,
    /// The breaker of the node that answers is open.
    Down,
}

#[derive(Serialize, ToSchema)]
struct Destination {
    state: DestinationState,
    /// While its breaker is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    outage: Option<Outage>,
    delivered: i64,
    skipped: i64,
    /// Deliveries that wait on disk.
    pending: i64,
    dead: i64,
    cleared: i64,
}

#[derive(Serialize, ToSchema)]
struct Source {
    /// As the config names it.
    kind: String,
    /// While the answering node cannot reach the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    outage: Option<Outage>,
}

impl Channel {
    fn new(
        app: &Shared,
        ChannelState { name, channel, own, oldest_pending, destinations }: ChannelState,
    ) -> Self {
        let crate::store::Counts { duplicates, dead, pending, cleared, delivered, dropped } =
            own.counts;
        let accepted = delivered + dropped + pending + dead + cleared;
        let destination = |LaneState { counts, paused, outage }| Destination {
            state: match outage {
                _ if paused || own.paused => DestinationState::Paused,
                Some(_) => DestinationState::Down,
                None => DestinationState::Active,
            },
            outage: outage.map(|(since, error)| Outage { since, error }),
            delivered: counts.delivered,
            skipped: counts.dropped,
            pending: counts.pending,
            dead: counts.dead,
            cleared: counts.cleared,
        };
        Self {
            name: name.to_string(),
            paused: own.paused,
            source: app.sources.read().get(&name).map(|(kind, health)| Source {
                kind: kind.clone(),
                outage: health.as_ref().and_then(|it| it.lock().clone()),
            }),
            refusals: app.inlet(&name).map(|it| it.refusals.tallies()).unwrap_or_default(),
            processors: channel
                .map(|it| it.0.processors.iter().map(|step| step.name().to_owned()).collect()),
            counts: Counts { accepted, delivered, dropped, pending, dead, cleared, duplicates },
            oldest_pending_seconds: oldest_pending
                .map(|it| time::now().duration_since(it).as_secs_f64().max(0.0)),
            destinations: destinations
                .into_iter()
                .map(|(name, it)| (name.to_string(), destination(it)))
                .collect(),
        }
    }
}

/// List channels with their counts
#[utoipa::path(
    get, path = "/api/v1/channels", tag = "channels",
    responses((status = 200, description = "Every channel", body = Channels)),
)]
async fn list_channels(State(app): State<Shared>, _: Query) -> Result<Json<Channels>, Problem> {
    Ok(Json(Channels {
        items: app.engine.channels().await?.into_iter().map(|it| Channel::new(&app, it)).collect(),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct ChannelPath {
    #[param(example = "orders")]
    channel: String,
}

/// Show a channel
#[utoipa::path(
    get, path = "/api/v1/channels/{channel}", tag = "channels", params(ChannelPath),
    responses((status = 200, description = "The channel", body = Channel), (status = 404, description = "There is no such channel")),
)]
async fn get_channel(
    State(app): State<Shared>,
    Path(path): Path<ChannelPath>,
    _: Query,
) -> Result<Json<Channel>, Problem> {
    show(&app, &path.channel).await
}

async fn show(app: &Shared, name: &str) -> Result<Json<Channel>, Problem> {
    let channel = app.engine.channels().await?.into_iter().find(|it| *it.name == *name);
    Ok(Json(Channel::new(app, channel.ok_or_else(|| EngineError::NoSuchChannel(name.into()))?)))
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Control {
    Resume,
    Pause,
    Retry,
}

/// Pause, resume or retry a channel
///
/// A pause is stored and holds for every node; pushes are still accepted. `retry` makes all that waits due now.
#[utoipa::path(
    post, path = "/api/v1/channels/{channel}/{action}", tag = "channels",
    params(ChannelPath, ("action" = inline(Control), Path, example = "retry")),
    responses((status = 200, description = "The channel", body = Channel), (status = 404, description = "There is no such channel")),
)]
async fn control_channel(
    State(app): State<Shared>,
    Path((channel, action)): Path<(String, Control)>,
    _: Query,
) -> Result<Json<Channel>, Problem> {
    control(&app, &channel, None, action).await
}

/// Pause, resume or retry one destination
#[utoipa::path(
    post, path = "/api/v1/channels/{channel}/destinations/{destination}/{action}", tag = "channels",
    params(ChannelPath, ("destination" = String, Path, example = "billing"), ("action" = inline(Control), Path, example = "retry")),
    responses((status = 200, description = "The channel", body = Channel), (status = 404, description = "There is no such channel or destination")),
)]
async fn control_destination(
    State(app): State<Shared>,
    Path((channel, destination, action)): Path<(String, String, Control)>,
    _: Query,
) -> Result<Json<Channel>, Problem> {
    control(&app, &channel, Some(&destination), action).await
}

async fn control(
    app: &Shared,
    channel: &str,
    destination: Option<&str>,
    action: Control,
) -> Result<Json<Channel>, Problem> {
    match action {
        Control::Pause => app.engine.set_paused(channel, destination, true).await?,
        Control::Resume => app.engine.set_paused(channel, destination, false).await?,
        Control::Retry => app.engine.retry_now(channel, destination).await?,
    }
    show(app, channel).await
}
