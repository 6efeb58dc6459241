//! One node's commits.
//!
//! Invariants:
//! - Every commit advances the node's `commits` from the value that this journal expects, or fails.
//!   That fences out a node whose work was taken over, and tells whether a commit whose answer was
//!   lost happened.
//! - A message that is *in memory* has no row in `deliveries`. It is covered by the node's low-water
//!   mark, from which a takeover finds it. It gets rows at its first trouble, or once it is old.
//! - This struct changes only after a commit is known to have happened.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    DbError, SqlStore,
    commit::{self, Answer, Arrival, Change, Ledgers},
    duplicates::{self, Admission},
    ledger::{Ledger, Turn},
    nodes::Node,
    queues::Heads,
    row::Row,
    sql::{Session, sql},
    unfiled::{Filing, Unfiled},
    writes::Writes,
};
use crate::channel::{MessageId, Name, PROCESSORS, Status, time};

/// Bounds how many messages a takeover has to look through.
const MAX_TIME_IN_MEMORY: Duration = Duration::from_secs(2);
/// After a duplicate, senders' ids are looked up before they are written, for this long.
const WARY_TIME: Duration = Duration::from_secs(10);

struct InMemory {
    channel: Name,
    size: usize,
    taken: bool,
    turns: Vec<Turn>,
}

pub struct Journal {
    store: SqlStore,
    node: Node,
    commits: i64,
    last_id: MessageId,
    in_memory: BTreeMap<MessageId, InMemory>,
    wary_until: Instant,
    /// On SQLite only.
    unfiled: Option<Unfiled>,
    /// The commit that was sent, if its answer has not come.
    unanswered: Option<Effects>,
}

#[derive(Default)]
pub struct Committed {
    pub admissions: Vec<Admission>,
    pub answers: Vec<Answer>,
    pub heads: Heads,
}

struct Effects {
    committed: Committed,
    in_memory: Vec<(MessageId, Option<InMemory>)>,
    filing: Option<Filing>,
}

pub enum Resolution {
    Committed(Committed),
    NotCommitted,
    /// Another node has taken this one's work. The journal is of no more use.
    TakenOver,
}

impl Journal {
    pub(super) fn new(
        store: SqlStore,
        node: Node,
        last_id: MessageId,
        unfiled: Option<Unfiled>,
    ) -> Self {
        let (in_memory, wary_until) = (BTreeMap::new(), Instant::now());
        Self { store, node, commits: 0, last_id, in_memory, wary_until, unfiled, unanswered: None }
    }

    pub fn node(&self) -> Node {
        self.node
    }

    pub fn next_id(&mut self, now: jiff::Timestamp) -> MessageId {
        self.last_id = self.last_id.next(self.node.slot, now);
        self.last_id
    }

    /// Whether a message has been in memory so long that a commit should give it a row.
    pub fn has_old_messages(&self) -> bool {
        self.in_memory.keys().next().is_some_and(|id| *id < old_before())
    }

    /// Stores `arrivals`, whose ids came from [`next_id`](Self::next_id), and makes `changes`.
    /// After [`DbError::Unavailable`], [`resolve`](Self::resolve) must succeed before the next call.
    pub async fn commit(
        &mut self,
        arrivals: &mut [&mut Arrival],
        changes: &[&Change],
    ) -> Result<Committed, DbError> {
        let old = old_before();
        let mut stored: Vec<_> = changes.iter().map(|change| change.id).collect();
        stored.retain(|id| !self.in_memory.contains_key(id));
        let reads = !stored.is_empty()
            || arrivals.iter().any(|it| !it.turns.is_empty())
            || self.touched(changes, old).any(|(_, it)| !it.turns.is_empty());
        let pool = &self.store.0.journal;
        let mut session = if reads { pool.write().await? } else { pool.acquire().await? };
        let result = self.write(&mut session, arrivals, changes, &stored, old).await;
        match session.finish(result).await {
            Ok(()) => Ok(self.take_effect().unwrap_or_default()),
            Err(error @ DbError::Unavailable(_)) => Err(error),
            Err(error) => {
                if matches!(error, DbError::Conflict(_)) {
                    self.wary_until = Instant::now() + WARY_TIME;
                }
                self.unanswered = None;
                Err(error)
            }
        }
    }

    async fn write(
        &mut self,
        session: &mut Session,
        arrivals: &mut [&mut Arrival],
        changes: &[&Change],
        stored: &[MessageId],
        old: MessageId,
    ) -> Result<(), DbError> {
        let me = Some(self.node.incarnation);
        let admissions = self.admit(session, arrivals).await?;
        let commit_id = self.next_id(time::now());

        let mut ledgers = Ledgers::new();
        for (id, known) in self.touched(changes, old) {
            let ledger = || {
                Ledger::new(known.channel.clone(), Some(Status::Pending), running(me, known.size))
            };
            ledgers.entry(*id).or_insert_with(|| Ledger {
                taken: known.taken,
                turns: known.turns.clone(),
                ..ledger()
            });
        }
        commit::load(session, stored, &mut ledgers).await?;
        let answers = commit::apply(session, &mut ledgers, changes, me).await?;

        let (mut writes, mut in_memory, mut admitted) = (Writes::new(), Vec::new(), Vec::new());
        for (arrival, admission) in arrivals.iter().zip(&admissions) {
            let (message, size) = (&arrival.message, arrival.message.size());
            let counts = writes.tally.at(message.channel(), PROCESSORS);
            if let Admission::Duplicate { .. } = admission {
                counts.duplicates += 1;
                continue;
            }
            counts.pending += 1;
            let (channel, turns) = (message.channel.clone(), arrival.turns.clone());
            in_memory.push((message.id, Some(InMemory { channel, size, taken: false, turns })));
            writes.add_message(arrival);
            admitted.push(&**arrival);
        }
        for (id, ledger) in &ledgers {
            let known = self.in_memory.get(id);
            let untroubled = matches!(&ledger.rows[..], [only] if *only.destination == *PROCESSORS && only.owner == me);
            let stays = known.filter(|_| untroubled && *id >= old);
            writes.add_ledger(*id, ledger, commit_id, stays.is_some());
            if known.is_some() {
                let turns =
                    || ledger.turns.iter().filter(|turn| ledger.keeps(turn)).cloned().collect();
                let now = |it: &InMemory| InMemory {
                    channel: it.channel.clone(),
                    size: it.size,
                    taken: ledger.taken,
                    turns: turns(),
                };
                in_memory.push((*id, stays.map(now)));
            }
        }

        // Those that leave memory in this commit count until the next, which does no harm.
        let arriving = in_memory.first().map(|(id, _)| id);
        let low_water = *self.in_memory.keys().next().or(arriving).unwrap_or(&commit_id);
        let fence = sql!(
            "UPDATE culvert.nodes SET low_water = ?, last_id = ?, \
             commits = CASE WHEN incarnation = ? AND commits = ? THEN commits + 1 END WHERE slot = ?",
            low_water,
            commit_id,
            me,
            self.commits,
            self.node.slot,
        );
        let mut first = vec![fence];
        let filing = self.unfiled.as_ref().map(|it| it.plan(&admitted, commit_id, &mut first));
        let committed = Committed { admissions, answers, heads: Heads::default() };
        let effects = self.unanswered.insert(Effects { committed, in_memory, filing });
        // Queues change only in a transaction, so their heads are known before it can have been committed.
        effects.committed.heads = commit::write(session, writes, self.node.slot, first).await?;
        Ok(())
    }

    /// The messages in memory that change, or are from before `old`.
    fn touched(
        &self,
        changes: &[&Change],
        old: MessageId,
    ) -> impl Iterator<Item = (&MessageId, &InMemory)> {
        let changed = changes.iter().filter_map(|it| self.in_memory.get_key_value(&it.id));
        changed.chain(self.in_memory.range(..old))
    }

    /// Finds the duplicates. Those of stored messages are looked for only after one has turned up,
    /// among the unfiled or as a conflict on the unique index, since most senders send none.
    async fn admit(
        &mut self,
        session: &mut Session,
        arrivals: &mut [&mut Arrival],
    ) -> Result<Vec<Admission>, DbError> {
        let unfiled = self.unfiled.as_ref().map_or(Vec::new(), |it| it.holders(arrivals));
        let mut stored = Vec::new();
        if Instant::now() < self.wary_until || !unfiled.is_empty() {
            stored = duplicates::look_up(session, arrivals, &unfiled).await?;
        }
        if !stored.is_empty() {
            self.wary_until = Instant::now() + WARY_TIME;
        }
        duplicates::admit(arrivals, &stored)
    }

    /// Finds out whether the last commit happened, and makes sure that if not, it never will.
    pub async fn resolve(&mut self) -> Result<Resolution, DbError> {
        let skip = sql!(
            "UPDATE culvert.nodes SET commits = CASE WHEN commits = ? THEN commits + 2 ELSE commits END \
             WHERE slot = ? AND incarnation = ? RETURNING commits",
            self.commits,
            self.node.slot,
            self.node.incarnation,
        );
        let rows = self.store.0.journal.write().await?.only(skip).await?;
        let Some(commits) = rows.first().map(|row| row.get::<i64>(0)).transpose()? else {
            return Ok(Resolution::TakenOver);
        };
        if commits == self.commits + 1
            && let Some(committed) = self.take_effect()
        {
            return Ok(Resolution::Committed(committed));
        }
        (self.commits, self.unanswered) = (commits, None);
        Ok(Resolution::NotCommitted)
    }

    fn take_effect(&mut self) -> Option<Committed> {
        let effects = self.unanswered.take()?;
        self.commits += 1;
        for (id, state) in effects.in_memory {
            match state {
                Some(state) => self.in_memory.insert(id, state),
                None => self.in_memory.remove(&id),
            };
        }
        if let Some((unfiled, filing)) = self.unfiled.as_mut().zip(effects.filing) {
            unfiled.apply(filing);
        }
        Some(effects.committed)
    }
}

fn old_before() -> MessageId {
    MessageId::first_at(time::now() - MAX_TIME_IN_MEMORY)
}

/// The row of a message whose processors and first attempts node `me` has in hand.
fn running(me: Option<i64>, size: usize) -> Vec<Row> {
    vec![Row { owner: me, size, ..Row::default() }]
}
