//! Reads failures by cause and by time.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    DbError, SqlStore,
    row::State,
    search::{Among, Filter},
    sql::{Fetched, label, sql},
};
use crate::channel::{MessageId, Name, time};

/// The causes with the most failures are shown.
pub const MAX_CAUSES: usize = 100;

#[derive(Clone, Debug)]
pub struct Cause {
    pub id: String,
    pub destination: Name,
    pub dead: u64,
    pub retrying: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub example: MessageId,
}

pub struct Bucket {
    pub start: Timestamp,
    pub channel: Name,
    pub died: u64,
    pub retried: u64,
}

impl Cause {
    /// `None` for a cause that has no row left.
    fn read(row: &Fetched) -> Result<Option<Self>, DbError> {
        let Some(example) = row.get::<Option<i64>>(6)? else { return Ok(None) };
        Ok(Some(Self {
            id: row.get(0)?,
            destination: row.text(1)?.into(),
            dead: row.number(2)?,
            retrying: row.number(3)?,
            first_at: time::from_millis(row.get(4)?),
            last_at: time::from_millis(row.get(5)?),
            example: MessageId(example),
        }))
    }

    /// Adds the same cause as counted among other rows.
    fn merge_into(self, all: &mut Vec<Self>) {
        let Some(same) = all.iter_mut().find(|other| other.id == self.id) else {
            return all.push(self);
        };
        (same.dead, same.retrying) = (same.dead + self.dead, same.retrying + self.retrying);
        (same.first_at, same.last_at) =
            (same.first_at.min(self.first_at), same.last_at.max(self.last_at));
    }
}

impl SqlStore {
    /// The causes of what matches, and is one of `ids` if those are given. The dead come first.
    pub(crate) async fn causes(
        &self,
        filter: &Filter,
        ids: Option<&[MessageId]>,
    ) -> Result<Vec<Cause>, DbError> {
        let Filter { channel, destination, stage, cause, key, id, since, until, .. } = filter;
        let counted =
            ids.is_none() && key.is_none() && id.is_none() && since.is_none() && until.is_none();
        let (mut session, mut causes) = (self.read().await?, Vec::new());
        for (state, column) in [(State::Dead, "dead"), (State::Pending, "retrying")] {
            let numbers = |count: &str| {
                if state == State::Dead {
                    format!("{count}, CAST(0 AS BIGINT)")
                } else {
                    format!("CAST(0 AS BIGINT), {count}")
                }
            };
            let query = if counted {
                let end = |value, direction| {
                    let rows = format!(
                        "FROM culvert.deliveries d WHERE d.cause = c.cause AND state = '{}'",
                        label(state)
                    );
                    format!("(SELECT {value} {rows} ORDER BY failed_at {direction} LIMIT 1)")
                };
                let ends =
                    [end("failed_at", "ASC"), end("failed_at", "DESC"), end("message_id", "DESC")]
                        .join(", ");
                let mut query = sql!(format!(
                    "SELECT cause, destination, {}, {ends} FROM (SELECT cause, destination, \
                     CAST(sum({column}) AS BIGINT) AS total FROM culvert.causes WHERE TRUE",
                    numbers("total"),
                ));
                let text = |name: &Option<Name>| name.as_deref().map(str::to_owned);
                let wanted = [
                    ("channel", text(channel)),
                    ("destination", text(destination)),
                    ("stage", stage.map(label)),
                    ("cause", cause.clone()),
                ];
                for (name, value) in wanted.into_iter().filter(|(_, value)| value.is_some()) {
                    query = query.then(sql!(format!("AND {name} = ?"), value));
                }
                query.then(sql!(
                    format!("GROUP BY 1, 2 HAVING sum({column}) > 0 ORDER BY 3 DESC LIMIT ?) c"),
                    MAX_CAUSES
                ))
            } else {
                let select = format!(
                    "SELECT cause, destination, {}, min(failed_at), max(failed_at), max(id)",
                    numbers("count(*)")
                );
                let failed = if state == State::Dead {
                    "AND cause IS NOT NULL"
                } else {
                    "AND cause IS NOT NULL AND kind IS NULL"
                };
                let among = ids.map_or(sql!(""), |ids| sql!("AND id IN ?", ids));
                let from = filter.from(Among::Letters(state)).then(sql!(failed)).then(among);
                sql!(select)
                    .then(from)
                    .then(sql!("GROUP BY 1, 2 ORDER BY count(*) DESC LIMIT ?", MAX_CAUSES))
            };
            for row in session.fetch(query).await? {
                Cause::read(&row)?.into_iter().for_each(|cause| cause.merge_into(&mut causes));
            }
        }
        session.finish(Ok(causes)).await
    }

    /// The buckets of length `step` that have failures, from `since` on.
    pub(crate) async fn timeline(
        &self,
        since: Timestamp,
        step: Duration,
    ) -> Result<Vec<Bucket>, DbError> {
        let query = "SELECT minute - minute % ?, channel, CAST(sum(died) AS BIGINT), CAST(sum(retried) AS BIGINT) \
            FROM culvert.failure_minutes WHERE minute >= ? GROUP BY 1, 2 ORDER BY 1, 2";
        let rows = self.read().await?.only(sql!(query, time::millis(step), since)).await?;
        let read = |row: &Fetched| {
            let start = time::from_millis(row.get(0)?);
            Ok(Bucket {
                start,
                channel: row.text(1)?.into(),
                died: row.number(2)?,
                retried: row.number(3)?,
            })
        };
        rows.iter().map(read).collect()
    }

    /// Drops causes that have no failure left, and minutes older than `age`.
    pub(crate) async fn prune_failure_counts(&self, age: Duration) -> Result<(), DbError> {
        let causes = "DELETE FROM culvert.causes WHERE (cause, slot) IN ( \
            SELECT cause, slot FROM culvert.causes WHERE dead = 0 AND retrying = 0 LIMIT 5000 FOR UPDATE SKIP LOCKED)";
        let minutes =
            sql!("DELETE FROM culvert.failure_minutes WHERE minute < ?", time::now() - age);
        let mut session = self.write().await?;
        session.execute_all(vec![sql!(causes), minutes]).await?;
        session.commit().await
    }
}
