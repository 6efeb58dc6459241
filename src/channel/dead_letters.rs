//! Where a channel without a server keeps the messages that failed.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{MessageId, Record};

/// The [`Record`] of a message at which a step has failed for good.
pub type DeadLetter = Record;

/// A failure of a [`DeadLetterStore`].
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// Keeps dead letters, one for each message id.
#[async_trait]
pub trait DeadLetterStore: Send + Sync + 'static {
    /// Keeps `letter`, in place of any with the same id.
    async fn store(&self, letter: &DeadLetter) -> Result<(), StoreError>;

    /// The oldest letter of `channel`, which stays in the store.
    async fn retrieve(&self, channel: &str) -> Result<Option<DeadLetter>, StoreError>;

    /// The letter with this id, which stays in the store.
    async fn find(&self, id: MessageId) -> Result<Option<DeadLetter>, StoreError>;

    /// Removes one letter, and says whether it was there.
    async fn remove(&self, id: MessageId) -> Result<bool, StoreError>;

    /// Removes every letter of `channel`, and says how many there were.
    async fn clear(&self, channel: &str) -> Result<u64, StoreError>;

    /// Called when a replay has left nothing of `letter` dead. By default it is removed.
    async fn settle(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        self.remove(letter.id()).await.map(drop)
    }
}

/// Dead letters in memory, lost when the process ends. Clones share one store.
#[derive(Clone, Debug)]
pub struct MemoryStore {
    letters: Arc<Mutex<BTreeMap<MessageId, DeadLetter>>>,
    capacity: usize,
}

impl MemoryStore {
    /// A store for up to 100,000 letters.
    pub fn new() -> Self {
        Self::with_capacity(100_000)
    }

    /// A store that refuses new letters while it holds `capacity`.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { letters: Arc::default(), capacity }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl DeadLetterStore for MemoryStore {
    async fn store(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        let mut letters = self.letters.lock();
        if letters.len() >= self.capacity && !letters.contains_key(&letter.id()) {
            return Err(format!("it is full, with {} letters", self.capacity).into());
        }
        letters.insert(letter.id(), letter.clone());
        Ok(())
    }

    async fn retrieve(&self, channel: &str) -> Result<Option<DeadLetter>, StoreError> {
        let letters = self.letters.lock();
        Ok(letters.values().find(|letter| letter.message.channel() == channel).cloned())
    }

    async fn find(&self, id: MessageId) -> Result<Option<DeadLetter>, StoreError> {
        Ok(self.letters.lock().get(&id).cloned())
    }

    async fn remove(&self, id: MessageId) -> Result<bool, StoreError> {
        Ok(self.letters.lock().remove(&id).is_some())
    }

    async fn clear(&self, channel: &str) -> Result<u64, StoreError> {
        let mut letters = self.letters.lock();
        let removed = letters.extract_if(.., |_, letter| letter.message.channel() == channel);
        Ok(removed.count() as u64)
    }
}
