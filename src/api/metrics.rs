//! `GET /metrics`.

use std::time::Duration;

use axum::{extract::State, http::header, response::IntoResponse};
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, TextEncoder};
use utoipa_axum::routes;

use super::{App, Problem, Routes, Shared};
use crate::{channel::time, engine::ChannelState};

/// This node's own figures are served even while the database is away.
const DATABASE_TIME: Duration = Duration::from_secs(3);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", tag = "server",
    responses((status = 200, description = "In the text format", body = String, content_type = "text/plain")),
)]
async fn metrics(State(app): State<Shared>) -> Result<impl IntoResponse, Problem> {
    let channels =
        tokio::time::timeout(DATABASE_TIME, app.engine.channels()).await.ok().and_then(Result::ok);
    let text = tokio::task::spawn_blocking(move || render(&app, channels))
        .await
        .map_err(Problem::unavailable)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.map_err(Problem::unavailable)?))
}

fn render(app: &App, channels: Option<Vec<ChannelState>>) -> prometheus::Result<String> {
    let registry = Registry::new();
    app.engine.register_meters(&registry)?;
    let gauge = |name, help, labels| {
        let gauges = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauges.clone())).map(|()| gauges)
    };
    let set = |gauges: &GaugeVec, labels: &[&str], value: f64| {
        gauges.with_label_values(labels).set(value)
    };
    let store_up = channels.is_some() && app.engine.trouble().is_none();
    set(
        &gauge("culvert_store_up", "Whether this node can store messages", &[])?,
        &[],
        store_up.into(),
    );
    let reloaded =
        gauge("culvert_config_reload_successful", "Whether the last reload worked", &[])?;
    set(&reloaded, &[], (!app.reload.has_failed()).into());

    let messages =
        gauge("culvert_messages", "Unfinished messages, over all nodes", &["channel", "status"])?;
    let age = gauge(
        "culvert_oldest_pending_age_seconds",
        "Of the oldest pending message, over all nodes",
        &["channel"],
    )?;
    let lane = &["channel", "destination"];
    let backlog = gauge("culvert_backlog", "Deliveries that wait on disk, over all nodes", lane)?;
    let open = gauge("culvert_breaker_open", "Whether this node's breaker is open", lane)?;
    let paused = gauge("culvert_paused", "Whether the destination or its channel is paused", lane)?;
    for ChannelState { name, own, oldest_pending, destinations, .. } in channels.iter().flatten() {
        for (status, count) in [("pending", own.counts.pending), ("dead", own.counts.dead)] {
            set(&messages, &[name, status], count as f64);
        }
        set(
            &age,
            &[name],
            oldest_pending.map_or(0.0, |it| time::now().duration_since(it).as_secs_f64()),
        );
        for (destination, state) in destinations {
            set(&backlog, &[name, destination], state.counts.pending as f64);
            set(&open, &[name, destination], state.outage.is_some().into());
            set(&paused, &[name, destination], (state.paused || own.paused).into());
        }
    }

    let reachable =
        gauge("culvert_source_up", "Whether this node reaches the channel's queue", &["channel"])?;
    for (channel, (_, health)) in app.sources.read().iter() {
        health.iter().for_each(|it| set(&reachable, &[channel], it.lock().is_none().into()));
    }
    let refusals = IntCounterVec::new(
        Opts::new("culvert_refusals_total", "Pushes that were refused"),
        &["channel", "cause"],
    )?;
    for (channel, inlet) in app.inlets.read().iter() {
        for tally in inlet.refusals.tallies() {
            refusals.with_label_values(&[&**channel, &tally.cause.name()]).inc_by(tally.count);
        }
    }
    registry.register(Box::new(refusals))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}
