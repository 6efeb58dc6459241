//! One client for each kind of broker, shared by consumers and destinations.

#[cfg(feature = "ironmq")]
mod ironmq;
#[cfg(any(feature = "nats", feature = "rabbitmq", feature = "redis"))]
mod link;
mod memory;
#[cfg(feature = "nats")]
mod nats;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqs")]
mod sqs;
#[cfg(feature = "net")]
mod support;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

#[cfg(feature = "redis")]
pub use self::redis::{Redis, RedisSettings};
#[cfg(feature = "ironmq")]
pub use ironmq::{IronMq, IronMqSettings};
pub use memory::MemoryQueue;
#[cfg(feature = "nats")]
pub use nats::{Nats, NatsSettings};
#[cfg(feature = "rabbitmq")]
pub use rabbitmq::{RabbitMq, RabbitMqSettings};
#[cfg(feature = "sqs")]
pub use sqs::{AwsKeys, Sqs, SqsSettings};

#[cfg(feature = "server")]
pub(crate) use support::required;

use crate::channel::{Content, Facts, Fields, Format, Message, Name, StepError};

/// A message as a queue takes it or gives it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct QueueMessage {
    /// The bytes.
    pub body: Bytes,
    /// Their type, where the broker carries one.
    pub content_type: Option<String>,
    /// The same on each delivery. On a push, a broker that can drops a second message with this id.
    pub id: Option<String>,
    /// What the producer attached.
    pub attributes: BTreeMap<String, String>,
    /// Its routing key or subject.
    pub route: Option<String>,
    /// Messages of one group are handled one at a time, in order.
    pub group: Option<String>,
    /// How often it has been received, from 1, where the broker counts.
    pub attempt: Option<u32>,
    /// What the queue needs to settle this delivery.
    pub receipt: String,
    /// Tells apart messages to which the broker gave the same id.
    pub(crate) era: i64,
    /// Why `body` is a whole entry, and not the message in it.
    pub(crate) unreadable: Option<String>,
}

impl QueueMessage {
    /// A message with nothing but a body.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// `value` as JSON.
    pub fn json(value: &(impl serde::Serialize + ?Sized)) -> Result<Self, StepError> {
        let body = Content::json(value)?.bytes().clone();
        Ok(Self { content_type: Some("application/json".into()), ..Self::new(body) })
    }

    pub(crate) fn to_message(&self, channel: Name, format: Format) -> Message {
        let mut facts = Facts {
            envelope_error: self.unreadable.clone(),
            sender_id: self.id.clone(),
            attempt: self.attempt.map(u64::from),
            attributes: self
                .attributes
                .iter()
                .map(|(name, it)| (name.clone(), it.clone().into()))
                .collect(),
            ..Facts::default()
        };
        facts.note("route", self.route.as_deref());
        facts.note("group", self.group.as_deref());
        let metadata = serde_json::to_string(&facts).map(|it| Fields::from_json(&it));
        // It goes out as a header, and into a text column.
        let content_type = self
            .content_type
            .as_deref()
            .filter(|it| !it.is_empty() && !it.contains(char::is_control));
        Message::on(
            channel,
            Content::new(format, self.body.clone(), content_type),
            metadata.unwrap_or_default(),
        )
    }

    #[cfg(any(feature = "ironmq", feature = "sqs"))]
    fn text(&self) -> Result<&str, StepError> {
        str::from_utf8(&self.body)
            .map_err(|_| StepError::permanent("this queue takes only UTF-8 text"))
    }
}

/// A queue that lends out messages until they are acknowledged.
///
/// A consumer never settles or extends one receipt in two calls at once, and passes no empty list.
#[async_trait]
pub trait Queue: Send + Sync + 'static {
    /// Up to `max` messages. It may wait a while for the first, and may give none.
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError>;

    /// Deletes these messages.
    async fn ack(&self, receipts: &[String]) -> Result<(), StepError>;

    /// Gives a message back, to be received again after `delay`.
    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError>;

    /// Starts these messages' leases anew, and replaces any receipt that this changes.
    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError>;

    /// Adds a message, and succeeds only once the broker has confirmed it.
    async fn push(&self, message: QueueMessage) -> Result<(), StepError>;

    /// How long a received message stays hidden from others. `None` if that has no end.
    fn lease(&self) -> Option<Duration>;

    /// The most that one [`receive`](Self::receive) can give.
    fn max_batch(&self) -> usize;
}

/// A queue that several own.
pub(crate) type SharedQueue = Arc<dyn Queue>;
