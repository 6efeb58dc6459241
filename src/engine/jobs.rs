//! Bulk replay: stored jobs that any node can pick up, and that go on after a restart.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{task::JoinSet, time::sleep};

use super::{Engine, EngineError, ReplayRequest};
use crate::{
    channel::{Name, ReplayOptions, Status},
    store::{
        State,
        jobs::{Job, Results},
        search::{Among, Filter},
    },
};

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_RUNNING: usize = 8;
const PAGE: usize = 256;
const PAGE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobRequest {
    /// Replay only the deliveries to this destination.
    pub destination: Option<Name>,
    /// Also replay deliveries that may have taken effect.
    pub in_doubt: bool,
}

impl Engine {
    pub async fn start_job(
        &self,
        filter: &Filter,
        request: &JobRequest,
    ) -> Result<Job, EngineError> {
        let request = serde_json::to_string(request).unwrap_or_default();
        let job = self.store.create_job(filter, Among::Letters(State::Dead), &request).await?;
        self.job_created.notify_one();
        Ok(job)
    }
}

pub async fn run(engine: Arc<Engine>) {
    let (mut tasks, mut running) = (JoinSet::new(), HashSet::new());
    while !engine.stopping.is_cancelled() {
        for job in engine.store.open_jobs(engine.lease.node()).await.unwrap_or_default() {
            if running.len() < MAX_RUNNING && running.insert(job.id) {
                let engine = engine.clone();
                tasks.spawn(async move {
                    if let Err(error) = work_through(&engine, &job).await {
                        tracing::debug!(job = %job.id, %error, "the job is interrupted, and will go on");
                        sleep(INTERVAL).await;
                    }
                    job.id
                });
            }
        }
        tokio::select! {
            Some(Ok(id)) = tasks.join_next() => drop(running.remove(&id)),
            () = engine.job_created.notified() => {}
            () = sleep(INTERVAL) => {}
        }
    }
    tasks.join_all().await;
}

async fn work_through(engine: &Arc<Engine>, job: &Job) -> Result<(), EngineError> {
    let node = engine.lease.node();
    let JobRequest { destination, in_doubt } =
        serde_json::from_str(&job.request).unwrap_or_default();
    let options = ReplayOptions { destinations: destination.map(|it| vec![it]), new_key: false };
    let request = ReplayRequest { options, content: None, spare_in_doubt: !in_doubt };
    let mut owned = engine.store.take_job(job.id, node).await?;
    while owned {
        let _stop_waits = engine.work.token();
        let ids = engine.store.job_items(job.id, PAGE, PAGE_BYTES).await?;
        let mut results = Results::default();
        for (id, replayed) in ids.iter().zip(engine.replay_all(&ids, &request).await?) {
            let status = match replayed {
                Ok(record) => Some(record.status()),
                Err(error @ EngineError::Database(_)) => return Err(error),
                // Someone else, or this job before a crash, has dealt with it.
                Err(_) => engine.store.record(*id).await?.map(|record| record.status()),
            };
            match status {
                Some(Status::Delivered | Status::Pending) => results.succeeded += 1,
                Some(Status::Dropped | Status::Cleared) | None => results.dropped += 1,
                Some(Status::Dead) => results.failed += 1,
            }
        }
        owned = engine.store.advance_job((job.id, node), &ids, results).await? && !ids.is_empty();
    }
    Ok(())
}
