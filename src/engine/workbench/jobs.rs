//! Bulk replays: stored jobs that any node can pick up, and that go on after a restart.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    Repair, ReplayRequest, job_runner,
    select::{Query, Walk},
};
use crate::{
    channel::{Channel, Name, ReplayOptions, time},
    engine::{Engine, EngineError},
    expr::Expression,
    store::{
        jobs::{Job, JobId, JobStatus},
        search::Page,
    },
};

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_RUNNING: usize = 8;
/// How many jobs' proposed configs a node remembers.
const MAX_PROPOSED: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRequest {
    /// The selection, in words.
    pub filter: String,
    /// Replay only the deliveries to these.
    pub destinations: Option<Vec<Name>>,
    /// Also replay deliveries that may have taken effect.
    pub in_doubt: bool,
    pub new_key: bool,
    pub rate: Option<f64>,
    /// How many go first, alone. With 0 the job never halts over failures.
    pub canary: usize,
    pub patch: Option<String>,
    pub dry_run: bool,
    /// For a dry run. It may hold secrets, so it is never stored.
    #[serde(skip)]
    pub config: Option<String>,
    pub has_config: bool,
    /// Set for a job over finished messages.
    pub resend: Option<Vec<Name>>,
    pub reason: Option<String>,
    pub automatic: bool,
}

/// A few results of each outcome.
pub type Examples = indexmap::IndexMap<String, Vec<Box<RawValue>>>;

impl Engine {
    pub fn patch(&self, source: &str) -> Result<Repair, EngineError> {
        let program =
            source.parse().map_err(|why| EngineError::Invalid(format!("patch: {why}")))?;
        Ok(Repair::Patch(Expression::new(program, self.settings.expression)))
    }

    pub(super) fn replay_request(
        &self,
        job: Option<JobId>,
        request: &JobRequest,
    ) -> Result<ReplayRequest, EngineError> {
        let JobRequest { destinations, new_key, automatic, resend, reason, .. } = request.clone();
        let repair = request.patch.as_deref().map(|source| self.patch(source)).transpose()?;
        let options = ReplayOptions { destinations, new_key, automatic };
        Ok(ReplayRequest {
            options,
            repair,
            spare_in_doubt: !request.in_doubt,
            resend,
            reason,
            job,
        })
    }

    pub(super) fn proposed_for(&self, job: JobId) -> Result<Vec<Channel>, EngineError> {
        const GONE: &str =
            "its config was kept only in memory, and is gone; start the rehearsal again";
        self.proposed.lock().get(&job).cloned().ok_or_else(|| EngineError::Invalid(GONE.into()))
    }

    /// Fixes the selection, and stores the job.
    pub async fn start_job(&self, query: Query, request: &JobRequest) -> Result<Job, EngineError> {
        self.replay_request(None, request)?;
        let proposed = self.propose(request.config.clone()).await?;
        let known = |name: &Name| match &proposed {
            Some(channels) => channels.iter().any(|it| it.destination(name).is_some()),
            None => self.routes.all().iter().any(|it| it.channel.destination(name).is_some()),
        };
        if let Some(unknown) =
            request.resend.iter().chain(&request.destinations).flatten().find(|name| !known(name))
        {
            return Err(EngineError::Invalid(format!("no channel has a destination {unknown:?}")));
        }
        let (id, mut walk, mut total) = (JobId::local(time::now()), Walk::new(query), 0);
        loop {
            let began = Instant::now();
            let Some(ids) = walk.next(self).await? else { break };
            self.store.add_job_items(id, &ids).await?;
            total += ids.len();
            self.load.give_way(began).await;
        }
        let owner = proposed.map(|channels| {
            let mut remembered = self.proposed.lock();
            if remembered.len() == MAX_PROPOSED {
                remembered.shift_remove_index(0);
            }
            remembered.insert(id, channels);
            self.lease.node()
        });
        let stored = serde_json::to_string(request).unwrap_or_default();
        let job = self.store.create_job(id, owner, &stored, total).await?;
        self.job_created.notify_one();
        Ok(job)
    }

    /// Pauses, resumes or cancels. Letters that are under way still finish.
    pub async fn set_job_status(&self, id: JobId, status: JobStatus) -> Result<Job, EngineError> {
        if let Some(job) = self.store.set_job_status(id, status, None).await? {
            self.job_created.notify_one();
            return Ok(job);
        }
        let exists = !self.store.jobs(Some(id), Page::LATEST).await?.is_empty();
        Err(if exists { EngineError::JobEnded } else { EngineError::NoSuchJob })
    }
}

pub async fn run(engine: Arc<Engine>) {
    let (mut tasks, mut running) = (JoinSet::new(), HashSet::new());
    while !engine.stopping.is_cancelled() {
        for job in engine.store.open_jobs(engine.lease.node()).await.unwrap_or_default() {
            if running.len() < MAX_RUNNING && running.insert(job.id) {
                let engine = engine.clone();
                tasks.spawn(async move {
                    if let Err(error) = job_runner::run(&engine, &job).await {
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
