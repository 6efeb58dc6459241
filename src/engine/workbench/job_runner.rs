//! Works through one job: a canary first, then faster as results come in well, at no more than its rate.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::{
    task::JoinHandle,
    time::{Instant, sleep_until},
};

use super::{
    Examples, JobRequest,
    job_task::{Judged, Task, Verdict},
};
use crate::{
    engine::{Engine, EngineError},
    store::{
        jobs::{Job, JobId, JobStatus, Results},
        nodes::Node,
    },
};

const PAGE: usize = 128;
/// Bounds both memory and how many letters go before failures are noticed.
const MAX_PAGES_UNDER_WAY: usize = 4;
/// A paced job takes this much of its rate at a time.
const PACED_PAGE_TIME: f64 = 0.05;
const MAX_PACED_UNDER_WAY: usize = 512;
/// The job halts when most of this many results in a row, or of its canary, are failures.
const WINDOW: usize = 20;
const EXAMPLES_EACH: usize = 3;

/// Returns when the job is done, halted, paused or cancelled, or must be picked up again.
pub async fn run(engine: &Arc<Engine>, job: &Job) -> Result<(), EngineError> {
    let node = engine.lease.node();
    if !engine.store.take_job(job.id, node).await? {
        return Err(EngineError::NoSuchJob);
    }
    let halt = async |why: &str| {
        tracing::warn!(job = %job.id, why, "the job has halted");
        Ok(engine.store.set_job_status(job.id, JobStatus::Halted, Some(why)).await.map(drop)?)
    };
    let prepare = || {
        let request: JobRequest = serde_json::from_str(&job.request)
            .map_err(|it| EngineError::Invalid(it.to_string()))?;
        let gap = request.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate));
        let (replay, proposed) = (
            engine.replay_request(Some(job.id), &request)?,
            request.has_config.then(|| engine.proposed_for(job.id)).transpose()?,
        );
        Ok::<_, EngineError>((
            Task {
                engine: engine.clone(),
                request: replay,
                dry_run: request.dry_run,
                proposed,
                gap,
            },
            request.canary,
        ))
    };
    let (task, canary) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => return halt(&error.to_string()).await,
    };
    let _stop_waits = engine.work.token();
    let examples = job
        .examples
        .as_deref()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    let canary = if task.dry_run { 0 } else { canary };
    let mut runner = Runner {
        task: Arc::new(task),
        owner: (job.id, node),
        canary,
        examples,
        under_way: VecDeque::new(),
        recent: VecDeque::new(),
        tried: 0,
        halted: None,
        later: None,
    };
    let fed = runner.feed().await;
    // What was started is seen through, whatever stopped the feeding.
    while !runner.under_way.is_empty() {
        runner.collect().await?;
    }
    if engine.store.set_job_status(job.id, JobStatus::Done, None).await?.is_some() {
        return Ok(());
    }
    match runner.halted {
        Some(why) => halt(&why).await,
        None => runner.later.map_or(fed, Err),
    }
}

type Page = Result<Vec<Judged>, EngineError>;

struct Runner {
    task: Arc<Task>,
    owner: (JobId, Node),
    canary: usize,
    examples: Examples,
    /// Pages, each with its length.
    under_way: VecDeque<(usize, JoinHandle<Page>)>,
    /// The error of each of the latest results that has one.
    recent: VecDeque<Option<String>>,
    /// Since the job was last started or resumed, each of which begins with a canary.
    tried: usize,
    halted: Option<String>,
    later: Option<EngineError>,
}

impl Runner {
    async fn feed(&mut self) -> Result<(), EngineError> {
        let (engine, gap) = (self.task.engine.clone(), self.task.gap);
        let page = if gap.is_zero() {
            PAGE
        } else {
            ((PACED_PAGE_TIME / gap.as_secs_f64()) as usize).clamp(1, PAGE)
        };
        let (mut after, mut next_start) = (None, Instant::now());
        while self.halted.is_none() && !engine.stopping.is_cancelled() {
            let room = self.room();
            let finished = self.under_way.front().is_some_and(|(_, page)| page.is_finished());
            if room == 0
                || finished
                || engine.load.is_busy() && gap.is_zero() && !self.under_way.is_empty()
            {
                let began = Instant::now();
                self.collect().await?;
                if gap.is_zero() {
                    engine.load.give_way(began).await;
                }
                continue;
            }
            if next_start > Instant::now() {
                // In steps, so that results are counted and a stop is noticed meanwhile.
                sleep_until(next_start.min(Instant::now() + Duration::from_millis(200))).await;
                continue;
            }
            let Some(ids) = engine
                .store
                .job_items(self.owner, after, room.min(page))
                .await?
                .filter(|it| !it.is_empty())
            else {
                break;
            };
            after = ids.last().copied();
            // Time lost to waiting is not made up for in a burst.
            next_start =
                next_start.max(Instant::now() - Duration::from_millis(10)) + gap * ids.len() as u32;
            let task = self.task.clone();
            self.under_way
                .push_back((ids.len(), engine.work.spawn(async move { task.work_on(ids).await })));
        }
        Ok(())
    }

    /// How many more may start: the canary's rest, and after it as many as have been tried.
    fn room(&self) -> usize {
        let under_way: usize = self.under_way.iter().map(|(length, _)| length).sum();
        let most = match self.tried {
            _ if self.task.gap.is_zero() && self.under_way.len() == MAX_PAGES_UNDER_WAY => 0,
            _ if self.canary == 0 => MAX_PACED_UNDER_WAY,
            tried if tried < self.canary => (self.canary - tried).min(MAX_PACED_UNDER_WAY),
            tried => tried.min(MAX_PACED_UNDER_WAY),
        };
        most.saturating_sub(under_way)
    }

    /// Waits for the oldest page, and records its results.
    async fn collect(&mut self) -> Result<(), EngineError> {
        let Some((_, page)) = self.under_way.pop_front() else { return Ok(()) };
        let (mut done, mut results, mut new_example) = (Vec::new(), Results::default(), false);
        for (id, verdict, example) in page.await.map_err(|_| EngineError::Stopping)?? {
            let (count, outcome) = match &verdict {
                Verdict::Succeeded => (&mut results.succeeded, "succeeded"),
                Verdict::Dropped => (&mut results.dropped, "dropped"),
                Verdict::Failed(_) | Verdict::LeftAlone => (&mut results.failed, "failed"),
                Verdict::Later(_) => {
                    self.observe(verdict);
                    continue;
                }
            };
            *count += 1;
            done.push(id);
            if let Some(example) = example
                .filter(|_| self.examples.get(outcome).is_none_or(|it| it.len() < EXAMPLES_EACH))
            {
                self.examples.entry(outcome.to_owned()).or_default().push(example);
                new_example = true;
            }
            self.observe(verdict);
        }
        let examples = new_example.then(|| serde_json::to_string(&self.examples).ok()).flatten();
        Ok(self.task.engine.store.advance_job(self.owner, &done, results, examples).await?)
    }

    fn observe(&mut self, verdict: Verdict) {
        self.recent.push_back(match verdict {
            Verdict::Succeeded => None,
            Verdict::Failed(error) => Some(error),
            Verdict::Later(paused @ EngineError::Paused(_)) => {
                return self.halted = Some(paused.to_string());
            }
            Verdict::Later(error) => return self.later = Some(error),
            Verdict::Dropped | Verdict::LeftAlone => return,
        });
        self.tried += 1;
        if self.recent.len() > WINDOW.max(self.canary) {
            self.recent.pop_front();
        }
        let (failed, of) = (self.recent.iter().flatten().count(), self.recent.len());
        if (1..=self.tried).contains(&self.canary) && failed * 2 > of && self.halted.is_none() {
            let which = if self.tried == self.canary { "the canary's" } else { "the last" };
            let error = self.recent.iter().flatten().last().cloned().unwrap_or_default();
            self.halted = Some(format!("{failed} of {which} {of} failed; the latest: {error}"));
        }
    }
}
