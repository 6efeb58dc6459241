//! Keeps received messages hidden while they are worked on, and then settles them.
//!
//! Invariant: this is the only task that uses receipts, so none is extended and settled at once.

use std::{collections::HashMap, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout, timeout_at},
};

use crate::{channel::StepError, queues::Queue};

/// How long an acknowledgement waits for others to share its call.
const LINGER: Duration = Duration::from_millis(50);
const CALL_TIME: Duration = Duration::from_secs(45);
const RELEASES_AT_ONCE: usize = 16;
const ACK_ATTEMPTS: u32 = 4;

#[derive(Clone, Copy)]
pub enum Verdict {
    Done,
    ReturnAfter(Duration),
}

/// Messages are numbered in the order they were received.
pub enum Event {
    Received(u64, Vec<String>),
    Decided(u64, Verdict),
}

pub async fn keep(
    queue: &dyn Queue,
    mut events: mpsc::Receiver<Event>,
    report: impl Fn(StepError),
) {
    let mut leases = Leases {
        queue,
        held: HashMap::new(),
        done: Vec::new(),
        ack_at: None,
        extend_at: None,
        failed_acks: 0,
    };
    loop {
        let (mut taken, due) =
            (Vec::new(), leases.ack_at.into_iter().chain(leases.extend_at).min());
        let wait = events.recv_many(&mut taken, 4096);
        let ended = match due {
            Some(due) => timeout_at(due, wait).await == Ok(0),
            None => wait.await == 0,
        };
        let returns = leases.take_in(taken);
        let releases: Vec<_> = returns
            .iter()
            .map(|(receipt, delay)| bounded(queue.release(receipt, *delay)))
            .collect();
        let released: Vec<_> =
            stream::iter(releases).buffer_unordered(RELEASES_AT_ONCE).collect().await;
        let results =
            [released.into_iter().collect(), leases.ack(ended).await, leases.extend().await];
        results.into_iter().filter_map(Result::err).for_each(&report);
        if ended {
            return;
        }
    }
}

async fn bounded(call: impl Future<Output = Result<(), StepError>>) -> Result<(), StepError> {
    timeout(CALL_TIME, call)
        .await
        .unwrap_or_else(|_| Err(StepError::unknown("the broker did not answer")))
}

struct Leases<'a> {
    queue: &'a dyn Queue,
    /// Receipts, with when their leases began.
    held: HashMap<u64, (String, Instant)>,
    done: Vec<String>,
    ack_at: Option<Instant>,
    extend_at: Option<Instant>,
    failed_acks: u32,
}

impl Leases<'_> {
    /// Gives the receipts to release.
    fn take_in(&mut self, events: Vec<Event>) -> Vec<(String, Duration)> {
        let (now, mut returns) = (Instant::now(), Vec::new());
        for event in events {
            match event {
                Event::Received(first, receipts) => {
                    self.held.extend((first..).zip(receipts.into_iter().map(|it| (it, now))));
                    self.extend_at = self.extend_at.or(self.queue.lease().map(|it| now + it / 3));
                }
                Event::Decided(number, verdict) => match (self.held.remove(&number), verdict) {
                    (Some((receipt, _)), Verdict::Done) => self.done.push(receipt),
                    (Some((receipt, _)), Verdict::ReturnAfter(delay)) => {
                        returns.push((receipt, delay))
                    }
                    (None, _) => {}
                },
            }
        }
        if !self.done.is_empty() {
            self.ack_at.get_or_insert(now + LINGER);
        }
        returns
    }

    /// If this keeps failing, the messages come again as duplicates.
    async fn ack(&mut self, ending: bool) -> Result<(), StepError> {
        let batch = self.queue.max_batch();
        let overdue = ending || self.ack_at.is_some_and(|at| at <= Instant::now());
        let count = match self.done.len() {
            all if overdue || self.held.is_empty() && self.failed_acks == 0 => all,
            all if all >= batch && self.failed_acks == 0 => all - all % batch.max(1),
            _ => 0,
        };
        if count == 0 {
            return Ok(());
        }
        let result = bounded(self.queue.ack(&self.done[..count])).await;
        self.failed_acks = if result.is_ok() { 0 } else { (self.failed_acks + 1) % ACK_ATTEMPTS };
        if self.failed_acks == 0 {
            self.done.drain(..count);
        }
        self.ack_at =
            (!self.done.is_empty()).then(|| Instant::now() + LINGER * 4_u32.pow(self.failed_acks));
        result
    }

    async fn extend(&mut self) -> Result<(), StepError> {
        let now = Instant::now();
        let Some(lease) = self.extend_at.filter(|at| *at <= now).and(self.queue.lease()) else {
            return Ok(());
        };
        let mut due: Vec<_> =
            self.held.values_mut().filter(|(_, since)| *since + lease / 6 <= now).collect();
        let mut receipts: Vec<_> = due.iter().map(|(receipt, _)| receipt.clone()).collect();
        let result =
            if due.is_empty() { Ok(()) } else { bounded(self.queue.extend(&mut receipts)).await };
        for (held, receipt) in due.iter_mut().zip(receipts) {
            **held = (receipt, if result.is_ok() { now } else { held.1 });
        }
        let next = self.held.values().map(|(_, since)| *since + lease / 3).min();
        self.extend_at = next.map(|at| at.max(now + lease / 12));
        result
    }
}
