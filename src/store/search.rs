//! Finds dead letters and messages.

use jiff::Timestamp;

use super::{
    DbError, SqlStore,
    commit::indexable,
    records::{self, Detail},
    row::State,
    sql::{Session, Sql, label, sql},
};
use crate::channel::{MessageId, Name, Record, Stage, Status};

/// Conditions that must all hold. For a letter, those on a failure must hold for the same one.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub channel: Option<Name>,
    pub destination: Option<Name>,
    pub stage: Option<Stage>,
    pub cause: Option<String>,
    /// The business key or the sender's id.
    pub key: Option<String>,
    pub id: Option<MessageId>,
    /// The time of the failure, or for messages, of the arrival.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only letters that ran out of attempts, and were replayed unasked fewer times than this.
    pub recoveries_below: Option<u32>,
}

/// What a search goes through.
#[derive(Clone, Copy, Debug)]
pub enum Among {
    /// Messages with a part in this state.
    Letters(State),
    Messages(Option<Status>),
    /// Messages that were delivered or dropped.
    Finished,
}

#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub newest_first: bool,
    /// The last id of the page before.
    pub after: Option<MessageId>,
    pub limit: usize,
}

impl Filter {
    /// Selects the ids that match, as `id`. More conditions may follow.
    pub(super) fn select(&self, among: Among) -> Sql<'_> {
        sql!("SELECT DISTINCT id").then(self.from(among))
    }

    pub(super) fn from(&self, among: Among) -> Sql<'_> {
        let mut conditions = Vec::new();
        let (from, time) = match among {
            Among::Letters(state) => {
                conditions.extend(self.destination.as_ref().map(|it| sql!("destination = ?", it)));
                conditions.extend(self.stage.map(|it| sql!("stage = ?", label(it))));
                conditions.extend(self.cause.as_deref().map(|it| sql!("cause = ?", indexable(it))));
                conditions.extend(
                    self.recoveries_below
                        .map(|it| sql!("kind = 'exhausted' AND recoveries < ?", it)),
                );
                // With a key, its few ids must lead, so the state is put where no index reaches it.
                let column = if self.key.is_some() { "state || ''" } else { "state" };
                let letters = "(SELECT message_id AS id, d.* FROM culvert.deliveries d WHERE";
                (format!("{letters} {column} = '{}')", label(state)), "failed_at")
            }
            Among::Messages(_) | Among::Finished => {
                conditions.extend(match among {
                    Among::Messages(status) => {
                        status.map(|it| sql!(format!("{STATUS} = ?"), label(it)))
                    }
                    _ => Some(sql!(format!("{STATUS} IN ('delivered', 'dropped')"))),
                });
                // The same bounds on the id let the primary key do the work.
                let slack = jiff::SignedDuration::from_mins(1);
                let first_at = |time: Result<_, _>| time.ok().map(MessageId::first_at);
                let since = self.since.and_then(|it| first_at(it.checked_sub(slack)));
                let until = self.until.and_then(|it| first_at(it.checked_add(slack)));
                conditions.extend(since.map(|it| sql!("id >= ?", it)));
                conditions.extend(until.map(|it| sql!("id <= ?", it)));
                ("culvert.messages".to_owned(), "received_at")
            }
        };
        conditions.extend(self.channel.as_ref().map(|it| sql!("channel = ?", it)));
        conditions.extend(self.id.map(|it| sql!("id = ?", it)));
        conditions.extend(self.since.map(|it| sql!(format!("{time} >= ?"), it)));
        conditions.extend(self.until.map(|it| sql!(format!("{time} <= ?"), it)));
        conditions.extend(self.key.as_deref().map(|key| {
            let either = "id IN (SELECT id FROM culvert.messages WHERE key = ? \
                UNION SELECT id FROM culvert.messages WHERE sender_id = ?)";
            sql!(either, indexable(key), indexable(key))
        }));
        let select = sql!(format!("FROM {from} m WHERE TRUE"));
        conditions.into_iter().fold(select, |all, one| all.then(sql!("AND")).then(one))
    }
}

/// The status of message `m`, which its ledger decided when it wrote these rows.
const STATUS: &str = "COALESCE( \
    (SELECT CASE min(CASE state WHEN 'dead' THEN 0 WHEN 'cleared' THEN 2 WHEN 'purged' THEN 2 ELSE 1 END) \
     WHEN 0 THEN 'dead' WHEN 1 THEN 'pending' WHEN 2 THEN 'cleared' END \
     FROM culvert.deliveries d WHERE d.message_id = m.id), \
    (SELECT status FROM culvert.outcomes o WHERE o.message_id = m.id AND status IS NOT NULL \
     ORDER BY o.id DESC LIMIT 1), 'pending')";

impl Page {
    pub const LATEST: Self = Self { newest_first: true, after: None, limit: 1 };

    pub(super) fn of(self, select: Sql<'_>) -> Sql<'_> {
        let (beyond, direction, start) = match self.newest_first {
            true => ("<", "DESC", i64::MAX),
            false => (">", "ASC", -1),
        };
        let page = format!("AND id {beyond} ? ORDER BY id {direction} LIMIT ?");
        select.then(sql!(page, self.after.map_or(start, |id| id.0), self.limit))
    }
}

impl SqlStore {
    pub(crate) async fn find_ids(
        &self,
        filter: &Filter,
        among: Among,
        page: Page,
    ) -> Result<Vec<MessageId>, DbError> {
        let rows = self.read().await?.only(page.of(filter.select(among))).await?;
        rows.iter().map(|row| row.id(0)).collect()
    }

    /// How many match.
    pub(crate) async fn count(&self, filter: &Filter, among: Among) -> Result<u64, DbError> {
        let count =
            sql!("SELECT count(*) FROM (").then(filter.select(among)).then(sql!(") chosen"));
        self.read().await?.only(count).await?.first().map_or(Ok(0), |row| row.number(0))
    }

    /// The records of those that still exist, without their bodies.
    pub(crate) async fn summaries(&self, ids: &[MessageId]) -> Result<Vec<Record>, DbError> {
        let mut session = self.read().await?;
        let records = records::load(&mut session, ids, Detail::Summary).await;
        let mut records = session.finish(records).await?;
        Ok(ids.iter().filter_map(|id| records.remove(id)).collect())
    }

    /// The whole records of as many of `ids` as fit in memory, and at least one. Those are taken off the list.
    pub(crate) async fn next_records(
        &self,
        ids: &mut &[MessageId],
    ) -> Result<Vec<Record>, DbError> {
        let mut session = self.read().await?;
        let fitting = fitting(&mut session, ids).await?;
        let chunk = ids.split_off(..fitting).unwrap_or_default();
        let records = records::load(&mut session, chunk, Detail::Whole).await;
        let mut records = session.finish(records).await?;
        Ok(chunk.iter().filter_map(|id| records.remove(id)).collect())
    }
}

/// How many of the first `ids` can be in memory together.
pub(super) async fn fitting(session: &mut Session, ids: &[MessageId]) -> Result<usize, DbError> {
    const MAX_COUNT: usize = 256;
    const MAX_BYTES: usize = 4 << 20;
    let ids = &ids[..ids.len().min(MAX_COUNT)];
    let query = "SELECT id, CAST(COALESCE(length(body), 0) + COALESCE( \
        (SELECT sum(size) FROM culvert.deliveries d WHERE d.message_id = m.id), 0) AS BIGINT) \
        FROM culvert.messages m WHERE id IN ?";
    let mut sizes = std::collections::HashMap::new();
    for row in session.fetch(sql!(query, ids)).await? {
        sizes.insert(row.id(0)?, row.number::<usize>(1)?);
    }
    let totals = ids.iter().scan(0, |total, id| {
        *total += sizes.get(id).unwrap_or(&0);
        Some(*total)
    });
    Ok(totals.take_while(|total| *total <= MAX_BYTES).count().max(1).min(ids.len()))
}
