//! Keeps connections within their limit without letting strangers lock senders out.
//!
//! At the limit a new connection replaces an old one: the oldest that has never made an authorized
//! request, or else the one that has been idle longest.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

const BUSY: u64 = u64::MAX;

pub struct Connections {
    limit: usize,
    started: Instant,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// By age.
    strangers: BTreeMap<u64, Arc<Activity>>,
    trusted: BTreeMap<u64, Arc<Activity>>,
    next: u64,
}

#[derive(Default)]
struct Activity {
    trusted: AtomicBool,
    /// Milliseconds from the start to its last answer, or [`BUSY`].
    idle_since: AtomicU64,
    evicted: Notify,
}

/// One open connection.
pub struct Ticket {
    connections: Arc<Connections>,
    number: u64,
    activity: Arc<Activity>,
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, started: Instant::now(), open: Mutex::default() })
    }

    /// `None` if every connection is a sender's, in the middle of a request.
    pub fn admit(self: &Arc<Self>) -> Option<Ticket> {
        let open = &mut *self.open.lock();
        if open.strangers.len() + open.trusted.len() >= self.limit {
            let idle_since =
                |(number, it): (&u64, &Arc<Activity>)| (it.idle_since.load(Relaxed), *number);
            // A newcomer needs a moment to prove itself, so strangers always keep some room.
            let strangers_give_way = open.strangers.len() > self.limit / 8;
            let idlest =
                || open.trusted.iter().map(idle_since).min().filter(|(since, _)| *since != BUSY);
            let evicted = match (!strangers_give_way).then(idlest).flatten() {
                Some((_, number)) => open.trusted.remove(&number)?,
                None => open.strangers.pop_first()?.1,
            };
            evicted.evicted.notify_one();
        }
        open.next += 1;
        let activity = open.strangers.entry(open.next).or_default().clone();
        Some(Ticket { connections: self.clone(), number: open.next, activity })
    }
}

impl Ticket {
    pub fn begin_request(&self) {
        self.activity.idle_since.store(BUSY, Relaxed);
    }

    pub fn end_request(&self) {
        self.activity
            .idle_since
            .store(self.connections.started.elapsed().as_millis() as u64, Relaxed);
    }

    pub fn is_trusted(&self) -> bool {
        self.activity.trusted.load(Relaxed)
    }

    pub fn trust(&self) {
        if !self.activity.trusted.swap(true, Relaxed) {
            let open = &mut *self.connections.open.lock();
            open.trusted.extend(open.strangers.remove_entry(&self.number));
        }
    }

    pub async fn evicted(&self) {
        self.activity.evicted.notified().await;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut open = self.connections.open.lock();
        open.strangers.remove(&self.number);
        open.trusted.remove(&self.number);
    }
}
