//! Deletes what retention no longer asks for, a page at a time.

use std::time::Duration;

use super::{
    DbError, SqlStore,
    sql::{Session, Sql, sql},
    writes::{delete_messages, delete_of},
};
use crate::channel::{MessageId, time};

const PAGE: usize = 250;

/// What is left to prune.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Left {
    Nothing,
    More,
    /// Some has been kept a quarter longer than its rule asks.
    Overdue,
}

/// What to do with finished messages of a certain age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Delete those of the channels that retain for this long.
    Delete(Duration),
    /// Keep only the receipts of channels that keep no bodies.
    DiscardBodies,
}

/// How far a rule has got. Each message is looked at once, however many stay.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    /// Back through the messages that were overdue at first. Most of these are there to stay, so
    /// they must not keep the others waiting.
    older: MessageId,
    /// On through the rest.
    newer: MessageId,
    /// Through those that finished late, by their end and id.
    ended: (i64, i64),
}

impl Cursor {
    pub fn new(rule: Rule) -> Self {
        let [_, overdue] = rule.due_and_overdue();
        Self { older: overdue, newer: MessageId(overdue.0 - 1), ended: (0, 0) }
    }
}

impl Rule {
    /// The ids below which messages are so now.
    fn due_and_overdue(self) -> [MessageId; 2] {
        // Ids are made before their commit, so the newest are left until lower ones cannot appear.
        const SETTLED: Duration = Duration::from_secs(3);
        let age = if let Self::Delete(retain) = self { retain.max(SETTLED) } else { SETTLED };
        [age, age + age / 4].map(|age| {
            let time = time::now().as_millisecond().saturating_sub(time::millis(age)).max(0);
            MessageId::first_at(time::from_millis(time))
        })
    }

    /// How many messages the next page of `walk` has, and those that are of this rule's channels.
    async fn next_page(
        self,
        session: &mut Session,
        walk: Sql<'_>,
        reached: &mut MessageId,
    ) -> Result<(usize, Vec<MessageId>), DbError> {
        let query = sql!("SELECT id,").then(self.channels()).then(sql!("FROM culvert.messages m"));
        let query = query.then(walk).then(sql!("LIMIT ?", PAGE));
        let (rows, mut ids) = (session.fetch(query).await?, Vec::new());
        for row in &rows {
            *reached = row.id(0)?;
            ids.extend(row.get::<bool>(1)?.then_some(*reached));
        }
        Ok((rows.len(), ids))
    }

    fn channels(self) -> Sql<'static> {
        let channels =
            sql!("m.channel IN (SELECT channel FROM culvert.lanes WHERE destination = '' AND");
        channels.then(match self {
            Self::Delete(retain) => sql!("retain = ?)", time::millis(retain)),
            Self::DiscardBodies => sql!("NOT keep_bodies) AND m.body IS NOT NULL"),
        })
    }
}

impl SqlStore {
    pub(crate) async fn retention_rules(&self) -> Result<Vec<Rule>, DbError> {
        let query = "SELECT DISTINCT retain, keep_bodies FROM culvert.lanes WHERE destination = ''";
        let mut rules = Vec::new();
        for row in self.read().await?.only(sql!(query)).await? {
            rules.push(Rule::Delete(Duration::from_millis(row.number(0)?)));
            rules.extend((!row.get::<bool>(1)?).then_some(Rule::DiscardBodies));
        }
        Ok(rules)
    }

    /// Applies `rule` to the next page.
    pub(crate) async fn prune(&self, rule: Rule, cursor: &mut Cursor) -> Result<Left, DbError> {
        let ([cutoff, overdue], mut next) = (rule.due_and_overdue(), *cursor);
        let mut session = self.read().await?;
        let back = sql!("WHERE id < ? ORDER BY id DESC", next.older);
        let (older, mut ids) = rule.next_page(&mut session, back, &mut next.older).await?;
        let on = sql!("WHERE id > ? AND id < ? ORDER BY id", next.newer, cutoff);
        let (newer, newer_ids) = rule.next_page(&mut session, on, &mut next.newer).await?;
        let ended = "SELECT id, message_id FROM culvert.outcomes \
            WHERE late AND (id, message_id) > (?, ?) AND id < ? ORDER BY id, message_id LIMIT ?";
        let ended = session.only(sql!(ended, next.ended.0, next.ended.1, cutoff, PAGE)).await?;
        if let Some(row) = ended.last() {
            next.ended = (row.get(0)?, row.get(1)?);
        }
        let left = |length, behind| match length {
            PAGE if behind => Left::Overdue,
            PAGE => Left::More,
            _ => Left::Nothing,
        };
        let left = left(older, !ids.is_empty())
            .max(left(newer, next.newer < overdue))
            .max(left(ended.len(), next.ended.0 < overdue.0));
        ids.extend(newer_ids);
        for row in &ended {
            ids.push(row.id(1)?);
        }
        if !ids.is_empty() {
            self.prune_among(&ids, rule, cutoff).await?;
        }
        *cursor = next;
        Ok(left)
    }

    async fn prune_among(
        &self,
        ids: &[MessageId],
        rule: Rule,
        cutoff: MessageId,
    ) -> Result<(), DbError> {
        let mut session = self.write().await?;
        let lock =
            sql!("SELECT id FROM culvert.messages m WHERE id IN ? AND", ids).then(rule.channels());
        let locked = session.ids(lock.then(sql!("ORDER BY id FOR UPDATE"))).await?;
        // An end that is not late came within moments of the arrival.
        let finished = "SELECT id FROM culvert.messages m WHERE id IN ? \
            AND NOT EXISTS (SELECT 1 FROM culvert.deliveries d WHERE d.message_id = m.id) \
            AND (SELECT max(CASE WHEN late THEN o.id ELSE 0 END) FROM culvert.outcomes o \
                 WHERE o.message_id = m.id AND status IS NOT NULL) < ?";
        let ids = session.ids(sql!(finished, &locked[..], cutoff)).await?;
        let writes = match rule {
            _ if ids.is_empty() => Vec::new(),
            Rule::Delete(_) => delete_messages(&ids),
            Rule::DiscardBodies => vec![
                sql!(
                    "UPDATE culvert.messages SET body = NULL, lz4_size = NULL, metadata = '{}' WHERE id IN ?",
                    &ids[..]
                ),
                delete_of("edits", &ids),
            ],
        };
        session.execute_all(writes).await?;
        session.commit().await
    }

    /// Some of the messages with a part that went to the trash more than `age` ago.
    pub(crate) async fn old_trash(
        &self,
        age: Duration,
    ) -> Result<Vec<(MessageId, crate::channel::Name)>, DbError> {
        let query = "SELECT message_id, destination FROM culvert.deliveries \
            WHERE cleared_at < ? ORDER BY cleared_at LIMIT ?";
        let rows = self.read().await?.only(sql!(query, time::now() - age, PAGE)).await?;
        rows.iter().map(|row| Ok((row.id(0)?, row.text(1)?.into()))).collect()
    }
}
