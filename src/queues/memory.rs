//! A queue in memory, for testing handlers.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use super::{Queue, QueueMessage};
use crate::channel::StepError;

const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A [`Queue`] with leases and receipts as a broker has them, and no durability. Clones share one queue.
#[derive(Clone)]
pub struct MemoryQueue {
    state: watch::Sender<State>,
    lease: Duration,
    capacity: usize,
}

#[derive(Default)]
struct State {
    /// By the order of pushing, each with the time until which it is hidden.
    messages: BTreeMap<u64, (QueueMessage, Instant)>,
    pushed: u64,
}

impl State {
    /// Unless the receipt is stale.
    fn held(&mut self, receipt: &str) -> Option<(u64, &mut Instant)> {
        let number = receipt.split_once('.')?.0.parse().ok()?;
        let (message, hidden_until) = self.messages.get_mut(&number)?;
        (message.receipt == receipt).then_some((number, hidden_until))
    }
}

impl Default for MemoryQueue {
    fn default() -> Self {
        Self {
            state: watch::Sender::default(),
            lease: Duration::from_secs(30),
            capacity: 1_000_000,
        }
    }
}

impl MemoryQueue {
    /// An empty queue with room for a million messages, and a lease of 30 seconds.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a received message stays hidden.
    pub fn with_lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// The messages that are not yet acknowledged.
    pub fn len(&self) -> usize {
        self.state.borrow().messages.len()
    }

    /// Whether every message is acknowledged.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits until every message is acknowledged.
    pub async fn drained(&self) {
        self.state.subscribe().wait_for(|it| it.messages.is_empty()).await.ok();
    }

    fn hide(&self, receipt: &str, time: Duration) {
        let until = Instant::now() + time.min(LONGEST_WAIT * 24);
        self.state
            .send_if_modified(|state| state.held(receipt).map(|(_, it)| *it = until).is_some());
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        let mut changes = self.state.subscribe();
        loop {
            let (now, mut taken) = (Instant::now(), Vec::new());
            let mut next = now + LONGEST_WAIT;
            self.state.send_if_modified(|state| {
                let mut blocked = std::collections::HashSet::new();
                for (number, (message, hidden_until)) in &mut state.messages {
                    if *hidden_until > now {
                        next = next.min(*hidden_until);
                        blocked.extend(message.group.clone());
                    } else if taken.len() == max {
                        break;
                    } else if message.group.as_ref().is_none_or(|it| !blocked.contains(it)) {
                        let attempt =
                            *message.attempt.insert(message.attempt.unwrap_or(0).saturating_add(1));
                        (message.receipt, *hidden_until) =
                            (format!("{number}.{attempt}"), now + self.lease);
                        taken.push(message.clone());
                    }
                }
                false
            });
            if !taken.is_empty() {
                return Ok(taken);
            }
            timeout_at(next, changes.changed()).await.ok();
        }
    }

    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        self.state.send_modify(|state| {
            for receipt in receipts {
                state.held(receipt).map(|(number, _)| number).map(|it| state.messages.remove(&it));
            }
        });
        Ok(())
    }

    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        self.hide(receipt, delay);
        Ok(())
    }

    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError> {
        receipts.iter().for_each(|receipt| self.hide(receipt, self.lease));
        Ok(())
    }

    async fn push(&self, mut message: QueueMessage) -> Result<(), StepError> {
        let added = self.state.send_if_modified(|state| {
            let has_room = state.messages.len() < self.capacity;
            if has_room {
                state.pushed += 1;
                message.id.get_or_insert_with(|| state.pushed.to_string());
                state.messages.insert(
                    state.pushed,
                    (QueueMessage { attempt: None, ..message }, Instant::now()),
                );
            }
            has_room
        });
        added.then_some(()).ok_or_else(|| StepError::transient("the queue is full"))
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.lease)
    }

    fn max_batch(&self) -> usize {
        100
    }
}
