//! The consumer loop: receives while there is room, and sets the work going in the order received.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::leases::{self, Event, Verdict};
use crate::{
    channel::{RetryPolicy, StepError, text},
    queues::{Queue, QueueMessage, SharedQueue},
};

const RECONNECT: RetryPolicy = RetryPolicy {
    attempts: u32::MAX,
    delay: Duration::from_millis(250),
    factor: 2.0,
    max_delay: Duration::from_secs(15),
};
/// An idle queue without long polls is asked at least once in this many intervals.
const IDLE_INTERVALS: u32 = 10;
/// A batch is sized to hold about this much, going by the messages before it.
const BATCH_BYTES: usize = 8 << 20;
const FIRST_BATCH: usize = 100;
const REMEMBERED_FAILURES: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Polling {
    pub interval: Duration,
    pub batch_size: usize,
    /// Runs that are worked on at once.
    pub concurrency: usize,
    pub redelivery: RetryPolicy,
}

impl Default for Polling {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            batch_size: usize::MAX,
            concurrency: 16,
            redelivery: RetryPolicy {
                max_delay: Duration::from_secs(600),
                ..RetryPolicy::default()
            },
        }
    }
}

/// What a consumer does with its messages.
#[async_trait]
pub trait Worker: Send + Sync + 'static {
    /// Splits a batch into runs, each of which is worked on in order. By default it is one run.
    fn runs(&self, batch: &[QueueMessage]) -> Vec<Vec<usize>> {
        vec![(0..batch.len()).collect()]
    }

    /// Says how many of the run's first messages are done. The next has failed, and the rest wait for it.
    async fn work(&self, run: &[QueueMessage], stopping: &CancellationToken) -> usize;

    /// Waits until messages could be worked on.
    async fn ready(&self) {}

    /// Hears of each receive.
    fn received(&self, result: Result<(), StepError>);

    fn cannot_settle(&self, error: StepError);
}

/// Each message with its number.
type Run = (Vec<u64>, Vec<QueueMessage>, OwnedSemaphorePermit);

struct Loop {
    worker: Arc<dyn Worker>,
    polling: Polling,
    events: mpsc::Sender<Event>,
    stopping: CancellationToken,
    /// How often messages have failed here, for brokers that do not count.
    failures: Mutex<IndexMap<i64, u32>>,
}

/// Returns once `stopping` is cancelled, the work under way is settled, and the rest is given back.
pub async fn consume(
    queue: SharedQueue,
    worker: Arc<dyn Worker>,
    polling: Polling,
    stopping: CancellationToken,
) {
    let batch = polling.batch_size.min(queue.max_batch()).clamp(1, 10_000);
    let concurrency = polling.concurrency.clamp(1, 1 << 20);
    // One batch is received while the one before it is worked on.
    let room = batch + concurrency.max(if concurrency == 1 { batch } else { 0 });
    let ((events, heard), (runs, waiting)) = (mpsc::channel(room * 2), mpsc::channel(room));
    let this = Arc::new(Loop {
        worker: worker.clone(),
        polling,
        events,
        stopping,
        failures: Mutex::default(),
    });
    tokio::join!(
        this.clone().fetch(&*queue, batch, Semaphore::new(room).into(), runs),
        this.start_runs(concurrency, waiting),
        leases::keep(&*queue, heard, |error| worker.cannot_settle(error)),
    );
}

impl Loop {
    async fn fetch(
        self: Arc<Self>,
        queue: &dyn Queue,
        batch: usize,
        room: Arc<Semaphore>,
        runs: mpsc::Sender<Run>,
    ) -> Option<()> {
        let (mut next, mut max, mut failures, mut idle) = (0, batch.min(FIRST_BATCH), 0, 0);
        let mut pause = Duration::ZERO;
        loop {
            let receive = async {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                // Large messages take the room of a whole batch.
                let permits = room.clone().acquire_many_owned(batch as u32).await.ok()?;
                self.worker.ready().await;
                Some((permits, Instant::now(), queue.receive(max).await))
            };
            let (mut permits, asked, received) =
                self.stopping.run_until_cancelled(receive).await??;
            self.worker.received(received.as_ref().map(drop).map_err(Clone::clone));
            let messages = received
                .inspect(|_| failures = 0)
                .inspect_err(|_| failures += 1)
                .unwrap_or_default();
            let answered_at_once = messages.is_empty() && asked.elapsed() < self.polling.interval;
            idle = if answered_at_once && failures == 0 {
                (idle * 2).clamp(1, IDLE_INTERVALS)
            } else {
                0
            };
            pause = match failures {
                0 => (self.polling.interval * idle).saturating_sub(asked.elapsed()),
                _ => RECONNECT.wait_after(failures).mul_f64(1.0 + fastrand::f64() / 4.0),
            };
            if messages.is_empty() {
                continue;
            }
            let weight = batch / max;
            let bytes: usize = messages.iter().map(|it| it.body.len()).sum();
            max = (BATCH_BYTES / (bytes / messages.len()).max(1)).clamp(1, batch);
            let receipts = messages.iter().map(|it| it.receipt.clone()).collect();
            self.events.send(Event::Received(next, receipts)).await.ok()?;
            let (split, count) = (self.worker.runs(&messages), messages.len() as u64);
            let mut messages: Vec<_> = messages.into_iter().map(Some).collect();
            for run in split {
                let share = permits.split((run.len() * weight).min(permits.num_permits()))?;
                let numbers = run.iter().map(|index| next + *index as u64).collect();
                let run = run.iter().filter_map(|index| messages.get_mut(*index)?.take()).collect();
                runs.send((numbers, run, share)).await.ok()?;
            }
            next += count;
        }
    }

    async fn start_runs(self: Arc<Self>, concurrency: usize, mut waiting: mpsc::Receiver<Run>) {
        let mut running = JoinSet::new();
        while let Some(run) = waiting.recv().await {
            while running.try_join_next().is_some() {}
            if running.len() >= concurrency {
                running.join_next().await;
            }
            running.spawn(self.clone().work(run));
        }
        while running.join_next().await.is_some() {}
    }

    async fn work(self: Arc<Self>, (numbers, run, _room): Run) {
        let starts = !self.stopping.is_cancelled();
        let done = if starts { self.worker.work(&run, &self.stopping).await } else { 0 };
        let delay = match run.get(done) {
            Some(failed) if starts => self.delay_after(failed),
            _ => Duration::ZERO,
        };
        for (index, number) in numbers.into_iter().enumerate() {
            let verdict = if index < done { Verdict::Done } else { Verdict::ReturnAfter(delay) };
            self.events.send(Event::Decided(number, verdict)).await.ok();
        }
    }

    fn delay_after(&self, failed: &QueueMessage) -> Duration {
        let mut failures = self.failures.lock();
        if failures.len() >= REMEMBERED_FAILURES {
            failures.drain(..REMEMBERED_FAILURES / 2);
        }
        let count = failures.entry(text::fingerprint(&failed.body)).or_default();
        *count = failed.attempt.unwrap_or(count.saturating_add(1));
        self.polling.redelivery.wait_after(*count)
    }
}
