//! What a consumer hands its messages to.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

use async_trait::async_trait;

use crate::{
    channel::{Channel, Format, StepError},
    queues::QueueMessage,
};

/// Handles messages of one type. It runs again if any handler of the same message fails.
///
/// A closure such as `async |order: Order| …` is one; see [`QueueHost::handle`](super::QueueHost::handle).
#[async_trait]
pub trait Handler<T>: Send + Sync + 'static {
    /// `raw` is the message as it came, with its metadata.
    async fn handle(&self, message: &T, raw: &QueueMessage) -> Result<(), StepError>;
}

/// The channel gets the message's own bytes. A failure that its dead-letter store has kept counts
/// as handled, so that the destinations which took the message do not get it again.
#[async_trait]
impl<T: Sync> Handler<T> for Channel {
    async fn handle(&self, _: &T, raw: &QueueMessage) -> Result<(), StepError> {
        match self.execute(raw.to_message(self.0.name.clone(), self.0.format)).await {
            Err(error) if !error.is_stored() => Err(StepError::transient(error)),
            _ => Ok(()),
        }
    }
}

pub struct Closure<F>(pub F);

#[async_trait]
impl<T, F, Fut> Handler<T> for Closure<F>
where
    T: Clone + Sync,
    F: FnOnce(T) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<(), StepError>> + Send,
{
    async fn handle(&self, message: &T, _: &QueueMessage) -> Result<(), StepError> {
        self.0.clone()(message.clone()).await
    }
}

pub type Handlers<T> = Vec<Arc<dyn Handler<T>>>;

/// Handlers by the type of message that they take.
#[derive(Default)]
pub struct Registry(HashMap<TypeId, Box<dyn Any + Send + Sync>>);

impl Registry {
    pub fn add<T: 'static>(&mut self, handler: impl Handler<T>) {
        let all = self.0.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(Handlers::<T>::new()));
        all.downcast_mut::<Handlers<T>>()
            .map(|all| all.push(Arc::new(handler)))
            .unwrap_or_default();
    }

    pub fn of<T: 'static>(&self) -> Option<Handlers<T>> {
        self.0.get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }
}

pub fn decode<T: serde::de::DeserializeOwned>(
    format: Format,
    raw: &QueueMessage,
) -> Result<T, StepError> {
    match &raw.unreadable {
        Some(why) => Err(StepError::permanent(why)),
        None => crate::channel::Content::new(format, raw.body.clone(), raw.content_type.as_deref())
            .parse(),
    }
}
