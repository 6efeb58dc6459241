//! Finds dead letters and messages.

mod filter;

pub use filter::{Among, Filter};

use super::{
    DbError, SqlStore,
    records::{self, Detail},
    sql::{Session, Sql, sql},
};
use crate::channel::{MessageId, Record};

#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub newest_first: bool,
    /// The last id of the page before.
    pub after: Option<MessageId>,
    pub limit: usize,
}

pub struct Found {
    pub ids: Vec<MessageId>,
    /// Where to go on, unless everything has been looked at.
    pub next: Option<MessageId>,
}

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
    /// Up to `page.limit` matches. Where no index finds them, it looks only so far.
    pub(crate) async fn find_ids(
        &self,
        filter: &Filter,
        among: Among,
        page: Page,
    ) -> Result<Found, DbError> {
        const STRETCH: usize = 2000;
        let (mut session, mut select, mut reached) =
            (self.read().await?, filter.select(among), None);
        let leads = filter.leads(among);
        if !leads.is_empty() {
            let mut stretch = Vec::new();
            for lead in leads {
                stretch.extend(session.ids(Page { limit: STRETCH, ..page }.of(lead)).await?);
            }
            stretch.sort_by_key(|id| if page.newest_first { -id.0 } else { id.0 });
            stretch.dedup();
            stretch.truncate(STRETCH);
            reached = stretch.get(STRETCH - 1).copied();
            select = select.then(sql!("AND id IN ?", &stretch[..]));
        }
        let ids = session.ids(Page { limit: page.limit + 1, ..page }.of(select)).await;
        let mut ids = session.finish(ids).await?;
        let more = ids.len() > page.limit && ids.pop().is_some();
        Ok(Found { next: if more { ids.last().copied() } else { reached }, ids })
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
    let query = "SELECT id, CAST(COALESCE(lz4_size, length(body), 0) + COALESCE( \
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
