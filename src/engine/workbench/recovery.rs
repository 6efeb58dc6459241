//! `replay_on_recovery`: replays what ran out of attempts, once its destination takes messages again.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::sleep;

use super::{JobRequest, Query};
use crate::{
    channel::time,
    engine::{Engine, EngineError, lane::Lane},
    store::{
        State,
        jobs::JobStatus,
        search::{Among, Filter, Page},
    },
};

/// How often one letter is replayed unasked.
const MAX_RECOVERIES: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(600);

pub async fn run(engine: Arc<Engine>, lane: Lane) {
    let (mut seen, mut rest) = (0, SHORTEST_REST);
    while lane.route.replaced.run_until_cancelled(sleep(rest)).await.is_some() {
        let succeeded_at = lane.succeeded_at.load(Relaxed);
        if succeeded_at == seen || lane.is_paused() || lane.breaker.outage().is_some() {
            continue;
        }
        let began = tokio::time::Instant::now();
        match recover(&engine, &lane, succeeded_at).await {
            // Letters that fail while others get through are given time before they go again.
            Ok(false) => (seen, rest) = (succeeded_at, (rest * 4).min(LONGEST_REST)),
            Ok(true) => {
                (seen, rest) =
                    (succeeded_at, SHORTEST_REST.max(began.elapsed() * 4).min(LONGEST_REST))
            }
            Err(error) => tracing::debug!(%error, "cannot replay after a recovery"),
        }
    }
}

/// Replays the letters that died before `succeeded_at`, and says whether none failed.
async fn recover(engine: &Engine, lane: &Lane, succeeded_at: i64) -> Result<bool, EngineError> {
    let (channel, destination) = (lane.id.channel.clone(), lane.id.destination.clone());
    let request = JobRequest {
        filter: format!("channel={channel}&destination={destination}"),
        destinations: Some(vec![destination.clone()]),
        canary: 10,
        reason: Some("the destination has recovered".into()),
        automatic: true,
        ..JobRequest::default()
    };
    let filter = Filter {
        channel: Some(channel),
        destination: Some(destination),
        until: Some(time::from_millis(succeeded_at)),
        recoveries_below: Some(MAX_RECOVERIES),
        ..Filter::default()
    };
    let query = Query::new(filter, Among::Letters(State::Dead));
    if engine.find(&query, Page::LATEST).await?.ids.is_empty() {
        return Ok(true);
    }
    let id = engine.start_job(query, &request).await?.id;
    loop {
        sleep(Duration::from_millis(250)).await;
        match engine
            .store
            .jobs(Some(id), Page::LATEST)
            .await?
            .pop()
            .map(|job| (job.status, job.results.failed))
        {
            Some((JobStatus::Running | JobStatus::Paused, _)) => {}
            Some((JobStatus::Done, failed)) => return Ok(failed == 0),
            // The next success starts a new one.
            Some((JobStatus::Halted, _)) => {
                return engine.set_job_status(id, JobStatus::Cancelled).await.map(|_| false);
            }
            Some((JobStatus::Cancelled, _)) | None => return Ok(false),
        }
    }
}
