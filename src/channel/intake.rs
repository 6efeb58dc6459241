//! How sources hand messages to the engine.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OwnedSemaphorePermit;

use super::{Context, MessageId, Record};

/// The id that a sender gave a message, by which a second copy is recognised.
#[derive(Clone, Debug)]
pub struct SenderId {
    pub id: String,
    pub reuse: Reuse,
}

/// What the same id with other content means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Duplicate,
    Refused,
}

pub struct Incoming {
    pub context: Context,
    pub sender_id: Option<SenderId>,
    /// How long to wait, once it is stored, for the message to be finished.
    pub wait: Option<Duration>,
    pub memory: Reservation,
}

/// A share of the memory that messages may hold until they are stored.
pub struct Reservation {
    pub overall: OwnedSemaphorePermit,
    pub of_channel: OwnedSemaphorePermit,
}

impl Reservation {
    pub fn merge(&mut self, more: Self) {
        self.overall.merge(more.overall);
        self.of_channel.merge(more.of_channel);
    }
}

/// The message is on disk.
pub struct Accepted {
    pub id: MessageId,
    pub duplicate: bool,
    /// Where it stood when the wait ended.
    pub record: Option<Record>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum IntakeError {
    #[error("{0}")]
    Unavailable(String),
    #[error("this key was already used for message {0}, which had another body")]
    KeyReused(MessageId),
    #[error("the database refused this message: {0}")]
    Unstorable(String),
}

#[async_trait]
pub trait Intake: Send + Sync + 'static {
    /// Sets memory aside for `bytes` of a message that is being read.
    fn reserve(&self, channel: &str, bytes: usize) -> Result<Reservation, IntakeError>;

    /// Stores a message durably. Dropping the future cancels nothing that was stored.
    async fn accept(&self, incoming: Incoming) -> Result<Accepted, IntakeError>;
}
