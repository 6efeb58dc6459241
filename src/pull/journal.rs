//! A server's consumer, which is done with a message once the journal has committed it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::polling::{Polling, Worker, consume};
use crate::{
    channel::{
        Context, Format, Name, StepError,
        intake::{Incoming, Intake, IntakeError, SenderId},
        time,
    },
    queues::{QueueMessage, SharedQueue},
};

/// While the store is away, messages are held this long, which keeps their order and uses up none
/// of their deliveries. Then they are given back, for another node to take.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);

/// A channel's pulled source.
pub struct Puller {
    pub queue: SharedQueue,
    pub polling: Polling,
    pub format: Format,
}

#[derive(Clone, Serialize, utoipa::ToSchema)]
pub struct Outage {
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    pub error: String,
}

/// Set while the broker cannot be reached.
pub type Health = Arc<Mutex<Option<Outage>>>;

impl Puller {
    pub async fn run(
        self,
        channel: Name,
        intake: Arc<dyn Intake>,
        max_bytes: usize,
        health: Health,
        stopping: CancellationToken,
    ) {
        let feeder = Feeder { channel, format: self.format, intake, max_bytes, health };
        // One batch at a time, so that messages are accepted in the queue's order.
        consume(self.queue, Arc::new(feeder), Polling { concurrency: 1, ..self.polling }, stopping)
            .await;
    }
}

struct Feeder {
    channel: Name,
    format: Format,
    intake: Arc<dyn Intake>,
    max_bytes: usize,
    health: Health,
}

impl Feeder {
    fn incoming(&self, raw: &QueueMessage) -> Result<Incoming, IntakeError> {
        let message = match raw.body.len() > self.max_bytes {
            true => &QueueMessage {
                unreadable: Some("the message is larger than limits.body".into()),
                ..raw.clone()
            },
            false => raw,
        };
        let context = Context::new(message.to_message(self.channel.clone(), self.format));
        let memory = self.intake.reserve(&self.channel, context.size().min(self.max_bytes))?;
        // Producers choose some brokers' ids, and may use them again.
        let sender_id = raw
            .id
            .as_deref()
            .map(|id| SenderId::new(id).within(&[&raw.era.to_be_bytes(), &raw.body]));
        Ok(Incoming { context, sender_id, wait: None, memory })
    }

    /// Stores as many of the first messages as there is memory for, and says how many.
    async fn store(&self, run: &[QueueMessage]) -> Result<usize, IntakeError> {
        let mut incoming = run.iter().map(|raw| self.incoming(raw));
        let first = incoming.next().transpose()?;
        let batch = first.into_iter().chain(incoming.map_while(Result::ok)).collect();
        Ok(self.intake.accept(batch).await?.len())
    }
}

#[async_trait]
impl Worker for Feeder {
    async fn work(&self, run: &[QueueMessage], stopping: &CancellationToken) -> usize {
        let (mut done, mut at_a_time, began) = (0, run.len(), Instant::now());
        while done < run.len() {
            match self.store(&run[done..run.len().min(done + at_a_time)]).await {
                Ok(stored) => done += stored,
                Err(IntakeError::Unavailable(_))
                    if began.elapsed() < PATIENCE && !stopping.is_cancelled() =>
                {
                    sleep(PAUSE).await
                }
                Err(IntakeError::Unstorable(_)) if at_a_time > 1 => at_a_time = 1,
                Err(error) => {
                    tracing::warn!(channel = &*self.channel, %error, "cannot store messages; they return to the queue");
                    break;
                }
            }
        }
        done
    }

    async fn ready(&self) {
        while !self.intake.is_ready() {
            sleep(PAUSE).await;
        }
    }

    fn received(&self, result: Result<(), StepError>) {
        let (channel, mut outage) = (&*self.channel, self.health.lock());
        match (result, &mut *outage) {
            (Ok(()), None) => {}
            (Ok(()), Some(_)) => {
                tracing::info!(channel, "the queue is back");
                *outage = None;
            }
            (Err(error), Some(outage)) => outage.error = error.to_string(),
            (Err(error), None) => {
                tracing::warn!(
                    channel,
                    error = error.to_string(),
                    "cannot receive from the queue; trying again"
                );
                *outage = Some(Outage { since: time::now(), error: error.to_string() });
            }
        }
    }

    fn cannot_settle(&self, error: StepError) {
        tracing::warn!(
            channel = &*self.channel,
            error = error.to_string(),
            "cannot acknowledge messages; they may come again"
        );
    }
}
