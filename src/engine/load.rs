//! Lets bulk work give way to live traffic.

use std::{
    sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::channel::time;

/// Under live traffic, bulk work rests this many times as long as it worked.
const REST: u32 = 12;
const BUSY_PER_SECOND: f64 = 2000.0;

/// How many messages are arriving.
#[derive(Default)]
pub struct Load {
    /// In the current tenth of a second and in the one before it.
    arrivals: [AtomicU32; 2],
    tenth: AtomicI64,
}

impl Load {
    /// Only the writer calls this.
    pub fn add(&self, arrivals: usize) {
        let tenth = time::now().as_millisecond() / 100;
        let last = self.tenth.swap(tenth, Relaxed);
        if last != tenth {
            let ended = self.arrivals[0].swap(0, Relaxed);
            self.arrivals[1].store(if last + 1 == tenth { ended } else { 0 }, Relaxed);
        }
        self.arrivals[0].fetch_add(arrivals as u32, Relaxed);
    }

    pub fn is_busy(&self) -> bool {
        self.per_second() >= BUSY_PER_SECOND
    }

    fn per_second(&self) -> f64 {
        let recent = time::now().as_millisecond() / 100 - self.tenth.load(Relaxed) <= 1;
        let most = self.arrivals[0].load(Relaxed).max(self.arrivals[1].load(Relaxed));
        if recent { f64::from(most) * 10.0 } else { 0.0 }
    }

    /// To call after each piece of bulk work, which began at `began`.
    pub async fn give_way(&self, began: Instant) {
        // The busier the journal was meanwhile, the longer the rest. A trickle of pushes costs nothing.
        let share = (self.per_second() / BUSY_PER_SECOND).min(1.0);
        match (began.elapsed() * REST).mul_f64(share).min(Duration::from_secs(2)) {
            rest if rest < Duration::from_millis(1) => tokio::task::yield_now().await,
            rest => sleep(rest).await,
        }
    }
}
