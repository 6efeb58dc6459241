//! Keeps this node in step with the database: pauses, work that others parked, and orphans.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Engine, pump};
use crate::{
    channel::{Failure, FailureKind},
    store::{
        DbError,
        lanes::{Announcement, Survey, Waiting},
    },
};

const INTERVAL: Duration = Duration::from_millis(500);
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(30);
const PAGE: usize = 1000;

pub async fn run(engine: Arc<Engine>) {
    let patience = engine.settings.orphan_after;
    // Others cannot announce while the database is away, or before they have started.
    let (mut watching_since, mut announced) = (Instant::now(), Instant::now());
    loop {
        sleep(INTERVAL).await;
        let pass = async {
            if announced.elapsed() >= ANNOUNCE_INTERVAL.min(patience / 4) {
                announce(&engine).await?;
                announced = Instant::now();
            }
            for unknown in look(&engine).await? {
                if unknown.unknown_for.min(watching_since.elapsed()) > patience
                    && (unknown.has_pending || unknown.due_at.is_some())
                {
                    bury_orphans(&engine, unknown).await?;
                }
            }
            Ok::<_, DbError>(())
        };
        if let Err(error) = pass.await {
            tracing::debug!(%error, "cannot survey the lanes");
            watching_since = Instant::now();
        }
    }
}

pub async fn announce(engine: &Engine) -> Result<(), DbError> {
    let routes = engine.routes.all();
    let mut lanes: Vec<_> = routes
        .iter()
        .flat_map(|it| {
            it.lanes().map(|lane| Announcement {
                lane: lane.id.clone(),
                retention: it.retention,
                redacts: it.redaction.is_some(),
            })
        })
        .collect();
    lanes.sort_by(|left, right| left.lane.cmp(&right.lane));
    engine.store.announce(&lanes).await
}

/// Tells each lane what the database holds for it, and gives the lanes that this node does not know.
pub async fn look(engine: &Engine) -> Result<Vec<Survey>, DbError> {
    // Otherwise an answer read before a pause was stored could undo it here.
    let _no_pause_meanwhile = engine.pausing.lock().await;
    let mut surveys = engine.store.survey().await?;
    surveys.retain(|survey| {
        let Some(lane) = engine.lane(&survey.lane.channel, &survey.lane.destination) else {
            return true;
        };
        lane.set_paused(survey.paused);
        survey.due_at.into_iter().for_each(|due_at| lane.expect_work(due_at));
        false
    });
    let redacting = surveys.iter().filter(|it| it.redacts && it.lane.destination.is_empty());
    *engine.redacted_elsewhere.lock() = redacting.map(|it| it.lane.channel.clone()).collect();
    Ok(surveys)
}

async fn bury_orphans(engine: &Engine, Survey { lane, .. }: Survey) -> Result<(), DbError> {
    let what = if lane.destination.is_empty() { "channel" } else { "destination" };
    let patience = humantime::format_duration(engine.settings.orphan_after);
    let why = format!("no running node's config has had this {what} for {patience}");
    let failure = Failure::imposed(&lane.destination, FailureKind::Error, &why);
    let rows = engine.store.waiting(&lane, Waiting::All, PAGE).await?;
    pump::bury(engine, &lane.channel, rows, &failure).await.map(drop)
}
