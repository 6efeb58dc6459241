//! The one writer: commits whatever has queued up, and only then answers and sets work going.
//!
//! Invariants:
//! - No sender hears "stored", and no work starts, before its commit is known to have happened.
//! - Outcomes are kept until they are committed or this node's work is taken over.
//! - A batch that fails on its data is split, so that only the culprit is refused.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Engine,
    flight::{Launch, Past},
    inbox::{Arrived, Arriving, Batch, Queued, Then},
    lease::Term,
    rhythm::Rhythm,
};
use crate::{
    channel::{Context, MessageId, Record, intake::IntakeError, time},
    store::{
        Action, Admission, DbError, Heads,
        journal::{Committed, Journal, Resolution},
    },
};

const IDLE_CHECK: Duration = Duration::from_millis(500);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

struct Writer {
    engine: Arc<Engine>,
    journal: Journal,
    rhythm: Rhythm,
    watched: HashMap<MessageId, watch::Sender<Record>>,
}

pub async fn run(engine: Arc<Engine>, journal: Journal) {
    let mut writer = Writer {
        engine: engine.clone(),
        journal,
        rhythm: Rhythm::default(),
        watched: HashMap::new(),
    };
    loop {
        writer.rhythm.before_commit(&engine.inbox, !writer.watched.is_empty()).await;
        if let Some(batch) = engine.inbox.take() {
            writer.write(batch).await;
        } else if timeout(IDLE_CHECK, engine.inbox.filled()).await.is_err()
            && (writer.journal.has_old_messages() || engine.inbox.trouble().is_some())
        {
            engine.inbox.nudge();
        }
    }
}

impl Writer {
    async fn write(&mut self, mut batch: Batch) {
        let barriers = std::mem::take(&mut batch.barriers);
        if !barriers.is_empty() && batch.arrivals.is_empty() && batch.changes.is_empty() {
            return;
        }
        let (mut to_write, mut failures) = (vec![batch], 0);
        while let Some(mut batch) = to_write.pop() {
            // The other part of a split batch may meet an outage.
            self.rhythm.start_held();
            let error = match self.commit(&mut batch).await {
                Ok(committed) => {
                    self.dispatch(batch, committed);
                    continue;
                }
                Err(error) => error,
            };
            failures += 1;
            match error {
                DbError::Unavailable(_) => match self.resolve(&mut batch).await {
                    Some(committed) => self.dispatch(batch, committed),
                    // The first failure may be only a connection that had gone stale.
                    None if failures == 1 => to_write.push(batch),
                    None => {
                        self.refuse(&mut batch, &error);
                        batch.changes = batch
                            .changes
                            .into_iter()
                            .filter_map(|it| it.unless_asked(&error))
                            .collect();
                        sleep(RECONNECT_PAUSE).await;
                        to_write.extend((!batch.changes.is_empty()).then_some(batch));
                    }
                },
                // The journal now looks for duplicates first; only a race with a node can repeat this.
                DbError::Conflict(_) if failures <= 3 => to_write.push(batch),
                _ => to_write.extend(split(batch, &error)),
            }
        }
        if !self.watched.is_empty() {
            self.watched.retain(|_, watcher| !watcher.is_closed());
        }
    }

    async fn commit(&mut self, batch: &mut Batch) -> Result<Committed, DbError> {
        let (term, now, clock) = (Term::from(self.journal.node()), Instant::now(), time::now());
        batch.changes.retain(|queued| queued.term == term);
        batch.arrivals.retain(|arriving| arriving.reply.is_some() && now < arriving.deadline);
        for arriving in &mut batch.arrivals {
            arriving.arrival.message.id = self.journal.next_id(clock);
        }
        let mut arrivals: Vec<_> = batch.arrivals.iter_mut().map(|it| &mut it.arrival).collect();
        let changes: Vec<_> = batch.changes.iter().map(|it| &it.change).collect();
        let committed = self.journal.commit(&mut arrivals, &changes).await?;
        self.engine.commit_times.iter().for_each(|it| it.observe(now.elapsed().as_secs_f64()));
        Ok(committed)
    }

    /// Waits for the database, and gives the result of the last commit if it did happen.
    async fn resolve(&mut self, batch: &mut Batch) -> Option<Committed> {
        loop {
            let error = match self.journal.resolve().await {
                Ok(Resolution::Committed(committed)) => return Some(committed),
                Ok(Resolution::NotCommitted) => return None,
                Ok(Resolution::TakenOver) => {
                    // The messages may be stored, and would be twice if they were written again.
                    self.refuse(batch, &DbError::Unavailable("this node lost its lease".into()));
                    match self.rejoin().await {
                        Ok(()) => return None,
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            self.refuse(batch, &error);
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn rejoin(&mut self) -> Result<(), DbError> {
        let asked = Instant::now();
        self.journal = self.engine.store.join().await?;
        self.engine.lease.renew(self.journal.node(), asked, true);
        tracing::warn!("another node took over this one's work; it has joined again as a new node");
        Ok(())
    }

    fn refuse(&self, batch: &mut Batch, error: &DbError) {
        if self.engine.inbox.trouble().is_none() {
            tracing::error!(%error, "cannot commit; pushes get 503 until the database is back");
        }
        self.engine.inbox.refuse(error);
        for arriving in &mut batch.arrivals {
            arriving.answer(Err(IntakeError::Unavailable(error.to_string())));
        }
    }

    fn dispatch(&mut self, batch: Batch, committed: Committed) {
        if self.engine.inbox.clear_trouble() {
            tracing::info!("commits succeed again");
        }
        self.engine.load.add(batch.arrivals.len());
        let now = time::now();
        for (arriving, admission) in batch.arrivals.into_iter().zip(committed.admissions) {
            let waited = now.duration_since(arriving.arrival.message.received_at).as_secs_f64();
            let duplicate = !matches!(admission, Admission::Stored);
            arriving.route.lanes[0].meters.iter().for_each(|it| it.received(duplicate, waited));
            self.rhythm.answered += usize::from(!arriving.joined && !arriving.watched);
            let launch = self.answer(arriving, admission, &committed.heads);
            self.rhythm.held.extend(launch);
        }
        for (channel, destination) in &committed.heads.unblocked {
            self.engine.lane(channel, destination).iter().for_each(|lane| lane.expect_work(0));
        }
        for (Queued { change, then, .. }, answer) in
            batch.changes.into_iter().zip(committed.answers)
        {
            match then {
                Then::Nothing | Then::NextOfKey => {}
                Then::Wake(lane, due_at) => lane.expect_work(due_at),
                Then::Reply(reply) => drop(reply.send(Ok(answer))),
            }
            if let (Some(watcher), Action::Report(name, delivery)) =
                (self.watched.get(&change.id), change.action)
            {
                watcher.send_modify(|record| record.apply(name, delivery));
            }
        }
    }

    /// Gives what is to be run, unless it is a duplicate or is left on disk.
    fn answer(
        &mut self,
        mut arriving: Arriving,
        admission: Admission,
        heads: &Heads,
    ) -> Option<Launch> {
        let message = &arriving.arrival.message;
        let (id, stored) = (message.id, matches!(admission, Admission::Stored));
        let progress = (stored && arriving.watched).then(|| {
            let record = Record {
                route: arriving.route.destination_names(),
                ..Record::new(message.clone())
            };
            self.watched.entry(id).or_insert(watch::Sender::new(record)).subscribe()
        });
        let memory = arriving.memory.take();
        arriving.answer(Ok(Arrived { id, admission, progress, memory }));
        let behind = arriving.arrival.ordered_at().filter(|name| !heads.is_first(id, name));
        let (past, term) =
            (Past::New { behind: behind.cloned().collect() }, self.journal.node().into());
        let context = Context { view: arriving.view, ..Context::new(arriving.arrival.message) };
        stored.then(|| Launch::new(&self.engine, term, arriving.route, context, past))?
    }
}

/// Halves a batch, later half first. One that cannot be halved holds the culprit, which is refused.
fn split(mut batch: Batch, error: &DbError) -> Vec<Batch> {
    let starts: Vec<_> =
        (0..batch.arrivals.len()).filter(|at| !batch.arrivals[*at].joined).collect();
    let changes = batch.changes.len();
    if starts.len() + changes > 1 {
        let arrivals =
            batch.arrivals.split_off(if changes > 0 { 0 } else { starts[starts.len() / 2] });
        let changes =
            batch.changes.split_off(if arrivals.is_empty() { changes / 2 } else { changes });
        return vec![Batch { arrivals, changes, barriers: Vec::new() }, batch];
    }
    for arriving in &mut batch.arrivals {
        arriving.answer(Err(IntakeError::Unstorable(error.to_string())));
    }
    for queued in batch.changes.into_iter().filter_map(|it| it.unless_asked(error)) {
        tracing::error!(id = %queued.change.id, %error, "cannot record an outcome; it stays pending");
    }
    Vec::new()
}
