//! Counts the work, memory and stack of the expression that is running on this thread.
//!
//! jaq has no way to be interrupted, so passing a limit unwinds to [`run`]. jq's `try` cannot catch
//! that, and it does not go through the panic hook.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Duration,
};

use bytesize::ByteSize;
use cpu_time::ThreadTime;

/// About half a millisecond of work.
pub const QUICK_STEPS: usize = 20_000;
const QUICK_MEMORY: usize = 1 << 20;
const QUICK_STACK: usize = 256 << 10;
const FULL_STACK: usize = 32 << 20;
const CHAINING_REFUELS: usize = 50;
const BYTES_PER_STEP: usize = 32;

/// What one expression may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Levels of nesting, in a message and in a result.
    pub depth: usize,
    /// Processor time.
    pub time: Duration,
    /// Bytes of values alive at once, and of the result.
    pub memory: usize,
    /// Whether looking inside a value that has no such part gives nothing, in place of an error.
    pub tolerant: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { depth: 128, time: Duration::from_secs(1), memory: 64 << 20, tolerant: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// On a thread that serves requests, and so only briefly.
    Quick,
    /// On a thread of its own, up to the limits.
    Full,
    /// As `Full`, for a program that may chain a closure at each step. Dropping the chain recurses
    /// where no meter looks, so it gets only as many steps as the thread's stack can unwind.
    Chaining,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceeded {
    Time,
    Memory,
    Depth,
    Recursion,
    /// A bug in a library.
    Panic,
}

impl Exceeded {
    pub fn explain(self, limits: &Limits) -> String {
        let (time, memory) = (limits.time, ByteSize(limits.memory as u64));
        match self {
            Self::Time => {
                format!("the expression needs more than {time:?} (limits.expression_time)")
            }
            Self::Memory => {
                format!("the expression needs more than {memory} (limits.expression_memory)")
            }
            Self::Depth => {
                format!("the expression nests deeper than {} levels (limits.depth)", limits.depth)
            }
            Self::Recursion => "the expression recurses too deeply".into(),
            Self::Panic => "the expression cannot be run on this value".into(),
        }
    }

    pub fn raise(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

struct Meter {
    limits: Cell<Option<Limits>>,
    steps_left: Cell<usize>,
    refuels_left: Cell<usize>,
    memory_left: Cell<usize>,
    stack: Cell<(usize, usize)>,
    /// `None` on the quick tier, which ends when its steps do.
    started: Cell<Option<ThreadTime>>,
    /// The time since then that does not count.
    excused: Cell<Duration>,
}

thread_local! {
    static METER: Meter = const {
        Meter {
            limits: Cell::new(None),
            steps_left: Cell::new(usize::MAX),
            refuels_left: Cell::new(usize::MAX),
            memory_left: Cell::new(usize::MAX),
            stack: Cell::new((0, usize::MAX)),
            started: Cell::new(None),
excused: Cell::new(Duration::ZERO),
        }
    };
}

/// Runs `work` under the meter.
pub fn run<T>(tier: Tier, limits: &Limits, work: impl FnOnce() -> T) -> Result<T, Exceeded> {
    METER.with(|meter| {
        let full = tier != Tier::Quick;
        meter.refuels_left.set(if tier == Tier::Chaining { CHAINING_REFUELS } else { usize::MAX });
        meter.limits.set(Some(*limits));
        meter.steps_left.set(QUICK_STEPS);
        meter.memory_left.set(if full { limits.memory } else { limits.memory.min(QUICK_MEMORY) });
        meter.stack.set((stack_position(), if full { FULL_STACK } else { QUICK_STACK }));
        meter.started.set(full.then(ThreadTime::now));
        meter.excused.set(Duration::ZERO);
        let result = catch_unwind(AssertUnwindSafe(work));
        meter.limits.set(None);
        meter.steps_left.set(usize::MAX);
        meter.memory_left.set(usize::MAX);
        result.map_err(|why| why.downcast().map_or(Exceeded::Panic, |exceeded| *exceeded))
    })
}

/// Runs `work`, which is part of reading the message, at no cost to the expression.
pub fn aside<T>(work: impl FnOnce() -> T) -> T {
    METER.with(|meter| {
        let left = [&meter.steps_left, &meter.memory_left].map(|it| (it, it.replace(usize::MAX)));
        let began = meter.started.get().map(|_| ThreadTime::now());
        let result = work();
        left.into_iter().for_each(|(cell, before)| cell.set(before));
        meter.excused.update(|it| it + began.map_or(Duration::ZERO, |it| it.elapsed()));
        result
    })
}

pub fn limits() -> Limits {
    METER.with(|meter| meter.limits.get()).unwrap_or_default()
}

#[inline]
pub fn spend(steps: usize) {
    METER.with(|meter| match meter.steps_left.get().checked_sub(steps) {
        Some(left) => meter.steps_left.set(left),
        None => refuel(meter),
    });
}

#[inline]
pub fn spend_bytes(bytes: usize) {
    spend(bytes / BYTES_PER_STEP);
}

#[cold]
fn refuel(meter: &Meter) {
    let refuels = meter.refuels_left.get().checked_sub(1);
    meter.refuels_left.set(refuels.unwrap_or_else(|| Exceeded::Recursion.raise()));
    match meter.started.get() {
        Some(started) if started.elapsed().saturating_sub(meter.excused.get()) < limits().time => {
            meter.steps_left.set(QUICK_STEPS)
        }
        _ => Exceeded::Time.raise(),
    }
}

/// Counts one term of the program, which is where its recursion passes.
#[inline]
pub fn enter_term() {
    spend(1);
    let (base, room) = METER.with(|meter| meter.stack.get());
    if stack_position().abs_diff(base) > room {
        Exceeded::Recursion.raise();
    }
}

#[inline]
fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Memory that a value holds, given back when the value is dropped.
#[derive(Debug, Default)]
pub struct Charge(usize);

impl Charge {
    /// Call before allocating.
    #[inline]
    pub fn add(&mut self, bytes: usize) {
        METER.with(|meter| match meter.memory_left.get().checked_sub(bytes) {
            Some(left) => meter.memory_left.set(left),
            None => Exceeded::Memory.raise(),
        });
        self.0 += bytes;
        spend_bytes(bytes);
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.add(self.0);
        copy
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        METER.with(|meter| meter.memory_left.set(meter.memory_left.get().saturating_add(self.0)));
    }
}
