//! One destination's, or one channel's processors', share of memory and concurrency.
//!
//! A lane holds only what it has room for. The rest is parked on disk, so a sick lane costs the
//! others nothing.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::Instant,
};

use super::{Engine, breaker::Breaker, meters::Meters, route::Route};
use crate::{
    channel::{Channel, Destination, PROCESSORS},
    store::lanes::LaneId,
};

/// How many messages may wait in memory for a free slot, of new ones and of those from disk.
const LIVE_QUEUE: usize = 2048;
const BACKLOG_QUEUE: usize = 512;

/// Where work came from. Each has its own room, so neither can crowd the other out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Live,
    Backlog,
}

pub struct LaneData {
    pub id: LaneId,
    pub slots: Semaphore,
    /// Limits how many from the backlog stand in the queue for `slots`, which is how they yield.
    pub backlog_queue: Semaphore,
    /// When the rate allows the next send.
    pub next_send: tokio::sync::Mutex<Instant>,
    pub breaker: Breaker,
    pub paused: AtomicBool,
    /// Tells the pump to look again.
    pub changed: Notify,
    /// No later than the time at which the first row on disk is due.
    pub due_at: AtomicI64,
    /// When it last took a message, if it replays on recovery.
    pub succeeded_at: AtomicI64,
    pub fingerprint: i64,
    pub meters: Option<Meters>,
    retired: AtomicBool,
    capacity: [usize; 2],
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    count: [usize; 2],
    bytes: usize,
}

impl LaneData {
    pub fn new(
        channel: &Channel,
        destination: Option<&Destination>,
        fingerprint: i64,
        earlier: Option<&Self>,
    ) -> Self {
        let concurrency = destination.map_or(0, |it| it.concurrency.min(1 << 20));
        // What could not be sent within a second is better left where other nodes can take it.
        let rate = destination.and_then(|it| it.rate).map_or(usize::MAX, |rate| rate as usize);
        let name = destination.map_or(PROCESSORS.into(), |it| it.name.clone());
        let id = LaneId { channel: channel.0.name.clone(), destination: name };
        Self {
            meters: earlier.map_or_else(|| Meters::new(&id).ok(), |it| it.meters.clone()),
            id,
            fingerprint,
            retired: AtomicBool::new(false),
            slots: Semaphore::new(concurrency),
            backlog_queue: Semaphore::new(concurrency.div_ceil(4)),
            next_send: Instant::now().into(),
            breaker: Breaker::default(),
            paused: AtomicBool::new(earlier.is_some_and(|it| it.paused.load(Relaxed))),
            changed: Notify::new(),
            due_at: AtomicI64::new(i64::MAX),
            succeeded_at: AtomicI64::new(0),
            capacity: [LIVE_QUEUE, BACKLOG_QUEUE].map(|queue| concurrency + queue.min(rate)),
            held: Mutex::default(),
        }
    }
}

#[derive(Clone)]
pub struct Lane {
    pub route: Arc<Route>,
    index: usize,
}

impl Deref for Lane {
    type Target = LaneData;

    fn deref(&self) -> &LaneData {
        &self.route.lanes[self.index]
    }
}

impl Lane {
    pub fn new(route: Arc<Route>, index: usize) -> Self {
        Self { route, index }
    }

    /// `None` for the processors' lane.
    pub fn destination(&self) -> Option<&Destination> {
        self.route.channel.0.destinations.get(self.index.checked_sub(1)?)
    }

    pub fn is_ordered(&self) -> bool {
        self.destination().is_some_and(|it| it.order_by.is_some())
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq::<LaneData>(&**self, &**other)
    }

    /// Starts no more sends, and turns away those that wait for a slot.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
        self.slots.close();
        self.backlog_queue.close();
    }

    /// Paused itself or with its channel, or retired.
    pub fn is_paused(&self) -> bool {
        self.retired.load(Relaxed)
            || self.paused.load(Relaxed)
            || self.route.lanes[0].paused.load(Relaxed)
    }

    pub fn set_paused(&self, paused: bool) {
        if self.paused.swap(paused, Relaxed) != paused {
            for lane in
                self.route.lanes().filter(|lane| self.index == 0 || lane.index == self.index)
            {
                lane.breaker.restart_clock();
                lane.changed.notify_one();
            }
        }
    }

    pub fn expect_work(&self, due_at: i64) {
        if self.due_at.fetch_min(due_at, Relaxed) > due_at {
            self.changed.notify_one();
        }
    }

    /// How many more may come from disk. Zero until half the room is free, so that they come in pages.
    pub fn backlog_room(&self) -> usize {
        let capacity = self.capacity[Origin::Backlog as usize];
        let held = self.held.lock().count[Origin::Backlog as usize];
        if held <= capacity / 2 { capacity - held } else { 0 }
    }

    /// Makes room for `bytes`, if there is any. A lane may hold as much as is left for all the
    /// others, and always one message, however large.
    pub fn admit(&self, engine: &Arc<Engine>, origin: Origin, bytes: usize) -> Option<Seat> {
        let mut held = self.held.lock();
        let count = held.count[origin as usize];
        let free = engine.settings.buffer.saturating_sub(engine.buffered.load(Relaxed));
        if count > 0 && (count >= self.capacity[origin as usize] || held.bytes + bytes > free) {
            return None;
        }
        held.count[origin as usize] += 1;
        held.bytes += bytes;
        engine.buffered.fetch_add(bytes, Relaxed);
        Some(Seat { engine: engine.clone(), lane: self.clone(), origin, bytes })
    }
}

/// One message's room in a lane.
pub struct Seat {
    pub engine: Arc<Engine>,
    pub lane: Lane,
    pub origin: Origin,
    bytes: usize,
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut held = self.lane.held.lock();
        held.count[self.origin as usize] -= 1;
        held.bytes -= self.bytes;
        drop(held);
        self.engine.buffered.fetch_sub(self.bytes, Relaxed);
        if self.origin == Origin::Backlog && self.lane.backlog_room() > 0 {
            self.lane.changed.notify_one();
        }
    }
}
