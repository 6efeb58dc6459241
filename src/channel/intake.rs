//! How sources hand messages to the engine.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OwnedSemaphorePermit;

use super::{Context, MessageId, Record, text};

/// The id that a sender gave a message, by which a second copy is recognised.
#[derive(Clone, Debug)]
pub struct SenderId {
    pub id: String,
    /// Messages with the same id are the same only if they agree on this too.
    pub scope: i64,
    pub reuse: Reuse,
}

impl SenderId {
    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned(), scope: 0, reuse: Reuse::Duplicate }
    }

    pub fn within(self, parts: &[&[u8]]) -> Self {
        let hashes = parts.iter().flat_map(|part| text::fingerprint(part).to_be_bytes());
        Self { scope: text::fingerprint(&hashes.collect::<Vec<_>>()), ..self }
    }
}

/// What the same id with other content means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Duplicate,
    Refused,
    /// A duplicate, even on a channel whose `dedupe` finds no id.
    HandedOn,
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
    pub record: Option<Box<Record>>,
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

    /// Whether messages could be stored just now.
    fn is_ready(&self) -> bool;

    /// Stores messages durably, all or none. Dropping the future cancels nothing that was stored.
    async fn accept(&self, batch: Vec<Incoming>) -> Result<Vec<Accepted>, IntakeError>;
}
