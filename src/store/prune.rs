//! Deletes what retention no longer asks for, a page at a time.

use std::time::Duration;

use super::{
    DbError, SqlStore,
    sql::{Sql, sql},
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
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    /// Through all messages, by arrival.
    arrived: i64,
    /// Through those that finished late, by their end and id.
    ended: (i64, i64),
}

impl Rule {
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
        // Ids are made before their commit, so the newest are left until lower ones cannot appear.
        const SETTLED: Duration = Duration::from_secs(3);
        let age = if let Rule::Delete(retain) = rule { retain.max(SETTLED) } else { SETTLED };
        let [cutoff, overdue] = [age, age + age / 4].map(|age| {
            let time = time::now().as_millisecond().saturating_sub(time::millis(age)).max(0);
            MessageId::first_at(time::from_millis(time))
        });

        let mut session = self.read().await?;
        let arrived = "SELECT id FROM culvert.messages WHERE id > ? AND id < ? ORDER BY id LIMIT ?";
        let mut ids = session.ids(sql!(arrived, cursor.arrived, cutoff, PAGE)).await?;
        let ended = "SELECT id, message_id FROM culvert.outcomes \
            WHERE late AND (id, message_id) > (?, ?) AND id < ? ORDER BY id, message_id LIMIT ?";
        let ended = session.only(sql!(ended, cursor.ended.0, cursor.ended.1, cutoff, PAGE)).await?;
        let next = Cursor {
            arrived: ids.last().map_or(cursor.arrived, |id| id.0),
            ended: ended
                .last()
                .map_or(Ok(cursor.ended), |row| Ok::<_, DbError>((row.get(0)?, row.get(1)?)))?,
        };
        let left = |length, reached| match length {
            PAGE if reached < overdue.0 => Left::Overdue,
            PAGE => Left::More,
            _ => Left::Nothing,
        };
        let left = left(ids.len(), next.arrived).max(left(ended.len(), next.ended.0));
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
                    "UPDATE culvert.messages SET body = NULL, metadata = '{}' WHERE id IN ?",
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
