//! The rules for changing one message, with no I/O.
//!
//! A commit loads a ledger for each message that it touches, under that message's lock, applies
//! the actions in order, and writes the difference. So status and counts change together.

use std::borrow::Cow;

use super::{
    entries::Entry,
    row::{Row, State},
};
use crate::channel::{
    Content, Context, Delivery, DeliveryStatus, Event, Failure, Name, PROCESSORS, Progress, Status,
    time,
};

#[derive(Debug)]
pub enum Action {
    /// The result of work in hand, which is let go.
    Report(Name, Delivery),
    /// How the delivery is to stand if this node dies during the send that it is about to make.
    Intend(Name, Delivery),
    /// Takes waiting work in hand, if it is still as it was seen.
    Take(Row),
    /// Ends waiting work as dead, if it is still as it was seen.
    Bury(Row, Failure),
    /// Takes every dead part in hand.
    TakeDead,
    /// Lets a part go unchanged.
    Release(Name),
    Edit(Content),
    /// These three work on every part that they apply to, or on one destination's.
    Clear(Option<Name>),
    Restore(Option<Name>),
    Purge {
        only: Option<Name>,
        dead_too: bool,
    },
    /// Takes a finished message in hand to run it again, under this generation of idempotency keys.
    Reopen {
        key_generation: u32,
        size: usize,
    },
    /// Adds to the history, provided that the action, if there is one, is not refused.
    Note(Event, Option<Box<Action>>),
}

impl Action {
    pub fn noted(self, event: Event) -> Self {
        Self::Note(event, Some(Box::new(self)))
    }

    /// At most about how many bytes it writes.
    pub fn size(&self) -> usize {
        match self {
            Self::Report(_, it)
                if matches!(it.status, DeliveryStatus::Delivered | DeliveryStatus::Skipped) =>
            {
                0
            }
            Self::Report(_, it) | Self::Intend(_, it) => {
                it.context.as_ref().map_or(0, Context::size)
            }
            Self::Note(_, Some(action)) => action.size(),
            Self::Edit(content) => content.bytes().len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoSuchMessage,
    /// A replay has it in hand.
    Busy,
    /// No part of it is in the state that the action needs.
    NotApplicable,
}

/// A message's place in the queue of one ordering key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub destination: Name,
    pub key: String,
}

pub struct Ledger<'a> {
    pub channel: Name,
    /// Its status before this commit; `None` if it is new.
    pub was: Option<Status>,
    /// The rows in the database.
    pub stored: Vec<Row>,
    pub rows: Vec<Row>,
    pub turns: Vec<Turn>,
    /// Whether a destination is known to have taken it.
    pub taken: bool,
    pub entries: Vec<Entry<'a>>,
    pub contexts: Vec<(&'a Name, &'a Context)>,
    pub edit: Option<&'a Content>,
}

impl<'a> Ledger<'a> {
    pub fn new(channel: Name, was: Option<Status>, rows: Vec<Row>) -> Self {
        let (stored, turns, entries, contexts) = Default::default();
        Self { channel, was, stored, rows, turns, taken: false, entries, contexts, edit: None }
    }

    pub fn status(&self) -> Status {
        let rows = self.rows.iter().map(|row| (&*row.destination, row.state.status()));
        Status::of(rows.chain(self.taken.then_some(("earlier", DeliveryStatus::Delivered))))
    }

    /// Whether nothing is left of it but purged parts, so that the message itself goes.
    pub fn is_erased(&self) -> bool {
        !self.rows.is_empty() && self.rows.iter().all(|row| row.state == State::Purged)
    }

    pub fn row(&self, destination: &str) -> Option<&Row> {
        self.rows.iter().find(|row| &*row.destination == destination)
    }

    /// A turn is kept while its delivery waits or is dead, or the processors that will make it do.
    pub fn keeps(&self, turn: &Turn) -> bool {
        let finished = |entry: &Entry| entry.to == *turn.destination && entry.status.is_some();
        let row = self.row(&turn.destination).or(self.row(PROCESSORS));
        !self.entries.iter().any(finished)
            && row.is_some_and(|row| row.state.status() != DeliveryStatus::Cleared)
    }

    /// Applies an action of node `me`, and gives the rows that it took or changed.
    pub fn apply(&mut self, action: &'a Action, me: Option<i64>) -> Result<Vec<Row>, Refusal> {
        let dead = |row: &Row| row.state == State::Dead;
        let at =
            |only: &Option<Name>, row: &Row| only.as_ref().is_none_or(|it| *it == row.destination);
        let channel = self.channel.clone();
        match action {
            Action::Report(name, delivery) => self.report(name, delivery, None),
            Action::Intend(name, delivery) => self.report(name, delivery, me),
            Action::Take(seen) => return self.change(|row| row == seen, |row| row.owner = me),
            Action::Bury(seen, failure) => {
                let bury = |row: &mut Row| {
                    row.state = State::Dead;
                    row.set_failure(&channel, Some(failure));
                };
                return self.change(|row| row == seen, bury);
            }
            Action::TakeDead => return self.change(dead, |row| row.owner = me),
            Action::Release(name) => {
                let mine =
                    self.rows.iter_mut().filter(|row| row.destination == *name && row.owner == me);
                mine.for_each(|row| row.owner = None);
            }
            Action::Edit(content) => self.edit = Some(content),
            Action::Clear(only) => {
                let now = time::now().as_millisecond();
                let clear =
                    |row: &mut Row| (row.state, row.cleared_at) = (State::Cleared, Some(now));
                return self.change(|row| dead(row) && at(only, row), clear);
            }
            Action::Restore(only) => {
                let restore = |row: &mut Row| (row.state, row.cleared_at) = (State::Dead, None);
                return self.change(|row| row.state == State::Cleared && at(only, row), restore);
            }
            Action::Reopen { .. } if !self.rows.is_empty() => return Err(Refusal::NotApplicable),
            &Action::Reopen { key_generation, size } => {
                let progress = Progress { key_generation, ..Progress::default() };
                self.rows.push(Row { owner: me, progress, size, ..Row::default() });
                return Ok(self.rows.clone());
            }
            Action::Note(event, action) => {
                let rows =
                    action.as_ref().map_or(Ok(Vec::new()), |action| self.apply(action, me))?;
                self.entries
                    .push(Entry { event: Some(Box::new(event.clone())), ..Entry::default() });
                return Ok(rows);
            }
            Action::Purge { only, dead_too } => {
                let chosen = |row: &Row| row.state == State::Cleared || *dead_too && dead(row);
                let purge = |row: &mut Row| {
                    (row.state, row.cleared_at) = (State::Purged, None);
                    row.set_failure(&channel, None);
                };
                return self.change(|row| chosen(row) && at(only, row), purge);
            }
        }
        Ok(Vec::new())
    }

    /// Changes the chosen rows, unless a node has one of them in hand.
    fn change(
        &mut self,
        chosen: impl Fn(&Row) -> bool,
        change: impl Fn(&mut Row),
    ) -> Result<Vec<Row>, Refusal> {
        let rows: Vec<&mut Row> = self.rows.iter_mut().filter(|row| chosen(row)).collect();
        if rows.is_empty() {
            return Err(Refusal::NotApplicable);
        }
        if rows.iter().any(|row| row.owner.is_some()) {
            return Err(Refusal::Busy);
        }
        let changed = rows.into_iter().map(|row| {
            change(row);
            row.clone()
        });
        Ok(changed.collect())
    }

    fn report(&mut self, name: &'a Name, delivery: &'a Delivery, owner: Option<i64>) {
        let position = self.rows.iter().position(|row| row.destination == *name);
        let earlier = position.map(|position| self.rows.remove(position));
        let processors = &**name == PROCESSORS;
        let ordered = self.turns.iter().any(|turn| turn.destination == *name);
        let state = match delivery.status {
            DeliveryStatus::Delivered | DeliveryStatus::Skipped => None,
            DeliveryStatus::Dead => Some(State::Dead),
            DeliveryStatus::Cleared => Some(State::Cleared),
            // An intent leaves a letter that is being replayed dead.
            DeliveryStatus::Pending if owner.is_some() => {
                Some(earlier.as_ref().map_or(State::Pending, |row| row.state))
            }
            // The first of each key is unblocked at the end of the commit.
            DeliveryStatus::Pending if ordered => Some(State::Blocked),
            DeliveryStatus::Pending => Some(State::Pending),
        };
        let passed = processors && delivery.status == DeliveryStatus::Delivered;
        if state.is_none() && !passed || !delivery.attempts.is_empty() {
            self.entries.push(Entry {
                to: (**name).into(),
                status: state.is_none().then_some(delivery.status),
                filter: delivery.filter.as_deref().map(Cow::from),
                attempts: delivery.attempts.as_slice().into(),
                event: None,
            });
        }
        self.taken |= !processors && delivery.status == DeliveryStatus::Delivered;
        let Some(state) = state else { return };

        let earlier = earlier.unwrap_or_default();
        let same_context = earlier.progress.prepared && earlier.state != State::Dead;
        let starts_afresh = processors && state == State::Pending;
        if let Some(context) = delivery.context.as_ref().filter(|_| !same_context && !starts_afresh)
        {
            self.contexts.retain(|(other, _)| *other != name);
            self.contexts.push((name, context));
        }
        let mut row = Row {
            destination: name.clone(),
            state,
            owner,
            progress: delivery.progress,
            crashes: if delivery.attempts.is_empty() { earlier.crashes } else { 0 },
            size: delivery.context.as_ref().map_or(earlier.size, Context::size),
            cleared_at: (state == State::Cleared).then(|| time::now().as_millisecond()),
            ..earlier
        };
        row.set_failure(&self.channel, delivery.failure.as_ref());
        self.rows.push(row);
    }
}
