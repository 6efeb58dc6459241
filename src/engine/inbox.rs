//! What waits for the next commit.
//!
//! It needs no bound of its own: each arrival holds a memory reservation, and each change stands
//! for work that a lane admitted. While nothing commits, no more of either is let in.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};

use super::{lane::Lane, lease::Term, route::Route};
use crate::{
    channel::{
        MessageId, Record, View,
        intake::{IntakeError, Reservation},
    },
    store::{Action, Admission, Answer, Arrival, Change, DbError},
};

const MAX_BATCH_ITEMS: usize = 4096;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// A message on its way to its commit.
pub struct Arriving {
    pub arrival: Arrival,
    /// Its content, if the source has parsed that.
    pub view: Option<View>,
    pub route: std::sync::Arc<Route>,
    /// Whether it must share its commit with the one before it.
    pub joined: bool,
    pub watched: bool,
    /// After this, its sender has been told to try again, and it is not stored.
    pub deadline: tokio::time::Instant,
    pub reply: Option<oneshot::Sender<Result<Arrived, IntakeError>>>,
    /// Goes on to a sender who waits for the outcome, since the message then stays in memory.
    pub memory: Option<Reservation>,
}

impl Arriving {
    pub fn answer(&mut self, answer: Result<Arrived, IntakeError>) {
        if let Some(reply) = self.reply.take() {
            reply.send(answer).ok();
        }
    }
}

pub struct Arrived {
    pub id: MessageId,
    pub admission: Admission,
    /// Follows what this node records about the message.
    pub progress: Option<watch::Receiver<Record>>,
    pub memory: Option<Reservation>,
}

pub struct Queued {
    pub change: Change,
    pub term: Term,
    pub then: Then,
}

/// What follows a change's commit.
pub enum Then {
    Nothing,
    /// The next message with its ordering key may go, if there is one.
    NextOfKey,
    /// The lane has work on disk that is due at this time.
    Wake(Lane, i64),
    /// Unlike the others, such a change is refused rather than kept while the database is away.
    Reply(oneshot::Sender<Result<Answer, DbError>>),
}

#[derive(Default)]
pub struct Batch {
    pub arrivals: Vec<Arriving>,
    pub changes: Vec<Queued>,
    /// Dropped once all that came before them is committed.
    pub barriers: Vec<oneshot::Sender<()>>,
}

#[derive(Default)]
pub struct Inbox {
    queues: Mutex<Queues>,
    filled: Notify,
    trouble: Mutex<Option<String>>,
}

#[derive(Default)]
struct Queues {
    arrivals: VecDeque<Arriving>,
    changes: VecDeque<Queued>,
    /// Each with the value that `changes_taken` must reach.
    barriers: VecDeque<(usize, oneshot::Sender<()>)>,
    changes_taken: usize,
    senders: usize,
    nudged: bool,
    /// Whether something that is queued holds up other work.
    hurried: bool,
}

impl Inbox {
    pub fn arrive(&self, arrivals: Vec<Arriving>) {
        self.hurry(|queues| {
            queues.senders = queues.senders.wrapping_add(1);
            queues.arrivals.extend(arrivals);
        });
    }

    pub fn tell(&self, term: Term, id: MessageId, action: Action, then: Then) {
        let queued = Queued { change: Change { id, action }, term, then };
        if !matches!(queued.then, Then::Nothing) {
            return self.hurry(|queues| queues.changes.push_back(queued));
        }
        let mut queues = self.queues.lock();
        queues.changes.push_back(queued);
        if queues.changes.len() == 1 {
            self.filled.notify_one();
        }
    }

    fn hurry(&self, add: impl FnOnce(&mut Queues)) {
        let mut queues = self.queues.lock();
        add(&mut queues);
        if !std::mem::replace(&mut queues.hurried, true) {
            self.filled.notify_one();
        }
    }

    /// Queues the change at once, and gives its answer once it is committed.
    pub fn ask(
        &self,
        term: Term,
        id: MessageId,
        action: Action,
    ) -> impl Future<Output = Result<Answer, DbError>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.tell(term, id, action, Then::Reply(reply));
        async {
            answer.await.unwrap_or(Err(DbError::Unavailable("this node lost its lease".into())))
        }
    }

    /// Waits until every change queued so far is committed, or void.
    pub async fn flush(&self) {
        let (barrier, passed) = oneshot::channel();
        self.hurry(|queues| {
            let position = queues.changes_taken + queues.changes.len();
            queues.barriers.push_back((position, barrier));
        });
        passed.await.ok();
    }

    /// Asks for a commit, even an empty one.
    pub fn nudge(&self) {
        self.hurry(|queues| queues.nudged = true);
    }

    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    /// Counts up with each that arrives.
    pub fn senders(&self) -> usize {
        self.queues.lock().senders
    }

    /// Whether it holds only outcomes that nothing waits for.
    pub fn can_wait(&self) -> bool {
        let queues = self.queues.lock();
        !queues.hurried && !queues.changes.is_empty()
    }

    pub async fn hurried(&self) {
        while self.can_wait() {
            self.filled().await;
        }
    }

    /// The next batch, unless there is nothing to do.
    pub fn take(&self) -> Option<Batch> {
        let queues = &mut *self.queues.lock();
        let mut arrivals = take_some(&mut queues.arrivals, |it| it.arrival.message.size());
        arrivals.extend(std::iter::from_fn(|| queues.arrivals.pop_front_if(|it| it.joined)));
        let changes = take_some(&mut queues.changes, |it| it.change.action.size());
        queues.changes_taken += changes.len();
        let passed =
            queues.barriers.iter().take_while(|(at, _)| *at <= queues.changes_taken).count();
        let barriers: Vec<_> =
            queues.barriers.drain(..passed).map(|(_, barrier)| barrier).collect();

        queues.hurried = !queues.arrivals.is_empty() || !queues.changes.is_empty();
        let wanted = std::mem::take(&mut queues.nudged)
            || arrivals.len() + changes.len() + barriers.len() > 0;
        wanted.then_some(Batch { arrivals, changes, barriers })
    }

    /// Turns away everyone who is waiting for an answer, and keeps the outcomes.
    pub fn refuse(&self, error: &DbError) {
        *self.trouble.lock() = Some(error.to_string());
        let queues = &mut *self.queues.lock();
        for mut arriving in queues.arrivals.drain(..) {
            arriving.answer(Err(IntakeError::Unavailable(error.to_string())));
        }
        let (before, changes) = (queues.changes.len(), std::mem::take(&mut queues.changes));
        queues.changes = changes.into_iter().filter_map(|it| it.unless_asked(error)).collect();
        // Barriers now wait for all that is left, which is no less than came before them.
        let end = queues.changes_taken + queues.changes.len();
        if queues.changes.len() < before {
            queues.barriers.iter_mut().for_each(|(position, _)| *position = end);
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Says whether there was trouble until now.
    pub fn clear_trouble(&self) -> bool {
        self.trouble.lock().take().is_some()
    }
}

impl Queued {
    /// Refuses the change if someone waits for its answer, and otherwise gives it back.
    pub fn unless_asked(self, error: &DbError) -> Option<Self> {
        let Then::Reply(reply) = self.then else { return Some(self) };
        reply.send(Err(error.clone())).ok();
        None
    }
}

fn take_some<T>(queue: &mut VecDeque<T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    let mut bytes = 0;
    let fits = |item: &&T| {
        let had_room = bytes < MAX_BATCH_BYTES;
        bytes += size(item);
        had_room
    };
    let count = queue.iter().take(MAX_BATCH_ITEMS).take_while(fits).count();
    queue.drain(..count).collect()
}
