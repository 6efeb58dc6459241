//! One queue's consumer, which decodes messages to a Rust type and hands them to handlers.

use std::{fmt, marker::PhantomData, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{
    handlers::{self, Handlers},
    polling::{Polling, Worker},
};
use crate::{
    channel::{Format, StepError, contain},
    queues::{Queue, QueueMessage, SharedQueue},
};

/// What a consumer was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerStage {
    /// Receiving messages.
    Fetch,
    /// Reading one into its type.
    Decode,
    /// Running a handler.
    Handle,
    /// Deleting or returning messages, or extending their leases. They may come again.
    Settle,
}

/// What a consumer's error handler is given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsumerError {
    /// What failed.
    pub stage: ConsumerStage,
    /// Why.
    pub error: StepError,
    /// The message as it came, with its metadata, if the failure is about one.
    pub message: Option<QueueMessage>,
}

impl fmt::Display for ConsumerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let doing = match self.stage {
            ConsumerStage::Fetch => "receive",
            ConsumerStage::Decode => "decode a message",
            ConsumerStage::Handle => "handle a message",
            ConsumerStage::Settle => "settle a message",
        };
        write!(f, "cannot {doing}: {}", self.error)
    }
}

impl std::error::Error for ConsumerError {}

/// Takes messages of type `T` from one queue. A [`QueueHost`](super::QueueHost) runs it.
///
/// A message is deleted once every handler of `T` has succeeded. After any failure it returns to
/// the queue, with a growing delay, and all its handlers run again.
#[must_use]
pub struct Consumer<T> {
    pub(super) queue: SharedQueue,
    pub(super) polling: Polling,
    format: Format,
    timeout: Duration,
    on_error: Box<dyn Fn(ConsumerError) + Send + Sync>,
    messages: PhantomData<fn() -> T>,
}

impl<T> Consumer<T> {
    /// A consumer of JSON messages, which logs its errors.
    pub fn new(queue: impl Queue) -> Self {
        Self::shared(Arc::new(queue))
    }

    /// As [`new`](Self::new), for a queue that you also push to.
    pub fn shared(queue: Arc<dyn Queue>) -> Self {
        Self {
            queue,
            polling: Polling::default(),
            format: Format::Json,
            timeout: Duration::from_secs(3600),
            on_error: Box::new(|error| tracing::warn!(%error, "a consumer failed")),
            messages: PhantomData,
        }
    }

    /// How messages are read.
    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// How many messages are handled at once. 16 by default.
    pub fn with_concurrency(mut self, concurrency: usize) -> Self {
        self.polling.concurrency = concurrency;
        self
    }

    /// The most messages to receive at a time. By default as many as the queue can give.
    pub fn with_batch_size(mut self, size: usize) -> Self {
        self.polling.batch_size = size;
        self
    }

    /// The first pause after a receive that gives nothing and does not wait. One second by default.
    pub fn with_poll_interval(mut self, interval: Duration) -> Self {
        self.polling.interval = interval.min(Duration::from_secs(86_400));
        self
    }

    /// The delay after a message's first failure, which doubles up to `longest`. One second and ten minutes by default.
    pub fn with_redelivery(mut self, first: Duration, longest: Duration) -> Self {
        (self.polling.redelivery.delay, self.polling.redelivery.max_delay) = (first, longest);
        self
    }

    /// How long a handler may take. One hour by default.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Hears of every failure, in place of the log. It must not block.
    pub fn on_error(self, handler: impl Fn(ConsumerError) + Send + Sync + 'static) -> Self {
        Self { on_error: Box::new(handler), ..self }
    }
}

pub struct Dispatcher<T>(pub Consumer<T>, pub Handlers<T>);

impl<T: DeserializeOwned + Send + Sync + 'static> Dispatcher<T> {
    fn report(&self, stage: ConsumerStage, error: StepError, message: Option<&QueueMessage>) {
        let error = ConsumerError { stage, error, message: message.cloned() };
        std::panic::catch_unwind(AssertUnwindSafe(|| (self.0.on_error)(error))).ok();
    }

    async fn dispatch(&self, raw: &QueueMessage) -> bool {
        let Consumer { format, timeout, .. } = self.0;
        let message: T = match contain(timeout, async { handlers::decode(format, raw) }).await {
            Ok(message) => message,
            Err(error) => {
                self.report(ConsumerStage::Decode, error, Some(raw));
                return false;
            }
        };
        let runs =
            self.1.iter().map(|it| contain(timeout, async { it.handle(&message, raw).await }));
        let errors = join_all(runs.collect::<Vec<_>>()).await.into_iter().filter_map(Result::err);
        errors.map(|error| self.report(ConsumerStage::Handle, error, Some(raw))).count() == 0
    }
}

#[async_trait]
impl<T: DeserializeOwned + Send + Sync + 'static> Worker for Dispatcher<T> {
    fn runs(&self, batch: &[QueueMessage]) -> Vec<Vec<usize>> {
        let mut runs = IndexMap::<_, Vec<_>>::new();
        for (index, message) in batch.iter().enumerate() {
            runs.entry(message.group.as_ref().ok_or(index)).or_default().push(index);
        }
        runs.into_values().collect()
    }

    async fn work(&self, run: &[QueueMessage], stopping: &CancellationToken) -> usize {
        for (index, raw) in run.iter().enumerate() {
            if index > 0 && stopping.is_cancelled() || !self.dispatch(raw).await {
                return index;
            }
        }
        run.len()
    }

    fn received(&self, result: Result<(), StepError>) {
        result.unwrap_or_else(|error| self.report(ConsumerStage::Fetch, error, None));
    }

    fn cannot_settle(&self, error: StepError) {
        self.report(ConsumerStage::Settle, error, None);
    }
}
