//! Starts and stops consumers together.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    consumer::{Consumer, Dispatcher},
    handlers::{Closure, Handler, Registry},
    polling::consume,
};
use crate::channel::{BuildError, StepError};

type Start = Box<
    dyn FnOnce(&Registry, CancellationToken) -> Result<BoxFuture<'static, ()>, BuildError> + Send,
>;

/// Consumers, and the handlers that they hand messages to by type. It needs no server and no database.
///
/// ```
/// use std::time::Duration;
///
/// use culvert::{Consumer, MemoryQueue, Queue, QueueHost, QueueMessage};
///
/// #[derive(Clone, serde::Deserialize)]
/// struct Order { id: u64 }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let queue = MemoryQueue::new();
/// let host = QueueHost::new()
///     .consumer(Consumer::<Order>::new(queue.clone()))
///     .handle(async |order: Order| Ok(println!("billing {}", order.id)))
///     .start()?;
/// queue.push(QueueMessage::new(r#"{"id": 4711}"#)).await?;
/// queue.drained().await;
/// host.stop(Duration::from_secs(20)).await;
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use]
pub struct QueueHost {
    consumers: Vec<Start>,
    handlers: Registry,
}

impl QueueHost {
    /// A host with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a consumer.
    pub fn consumer<T: DeserializeOwned + Send + Sync + 'static>(
        mut self,
        consumer: Consumer<T>,
    ) -> Self {
        self.consumers.push(Box::new(|handlers, stopping| {
            let lacking = || {
                format!(
                    "no handler takes {}, so its messages would be lost",
                    std::any::type_name::<T>()
                )
            };
            let handlers = handlers.of::<T>().ok_or_else(lacking)?;
            let (queue, polling) = (consumer.queue.clone(), consumer.polling.clone());
            Ok(consume(queue, Arc::new(Dispatcher(consumer, handlers)), polling, stopping).boxed())
        }));
        self
    }

    /// Adds a closure such as `async move |order: Order| …` as a handler. It is cloned for each message.
    pub fn handle<T, F, Fut>(self, handler: F) -> Self
    where
        T: Clone + Sync + 'static,
        F: FnOnce(T) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), StepError>> + Send,
    {
        self.handler(Closure(handler))
    }

    /// Adds any [`Handler`] of `T`, such as a [`Channel`](crate::Channel). A message's handlers run at once.
    pub fn handler<T: 'static>(mut self, handler: impl Handler<T>) -> Self {
        self.handlers.add(handler);
        self
    }

    /// Starts every consumer as a task of the current Tokio runtime, or none if one has no handler.
    pub fn start(self) -> Result<RunningHost, BuildError> {
        let stopping = CancellationToken::new();
        let consumers =
            self.consumers.into_iter().map(|start| start(&self.handlers, stopping.child_token()));
        let tasks = consumers.collect::<Result<Vec<_>, _>>()?.into_iter().collect();
        Ok(RunningHost { stopping, tasks })
    }
}

/// Consumers at work. Dropping this ends them at once, and their messages return when their leases end.
#[must_use]
pub struct RunningHost {
    stopping: CancellationToken,
    tasks: JoinSet<()>,
}

impl RunningHost {
    /// Receives no more, gives handlers under way `grace` to finish, and gives all other messages back.
    pub async fn stop(mut self, grace: Duration) {
        self.stopping.cancel();
        tokio::time::timeout(grace, async { while self.tasks.join_next().await.is_some() {} })
            .await
            .ok();
        self.tasks.shutdown().await;
    }
}
