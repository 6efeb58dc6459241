//! What waits on disk for each channel and destination, and what all nodes must know about them.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{
    DbError, SqlStore,
    records::{self, CONTEXT_COLUMNS, Detail, SELECT_MESSAGE},
    row::{self, Row},
    sql::{Fetched, Kind, Rows, Sql, sql},
};
use crate::channel::{Context, MessageId, Name, Record, time};

/// A channel and one of its destinations, or its processors.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LaneId {
    pub channel: Name,
    pub destination: Name,
}

impl LaneId {
    pub(super) fn read(row: &Fetched) -> Result<Self, DbError> {
        Ok(Self { channel: row.text(0)?.into(), destination: row.text(1)?.into() })
    }

    fn waiting(&self) -> Sql<'_> {
        let waiting =
            "WHERE state = 'pending' AND owner IS NULL AND channel = ? AND destination = ?";
        sql!(waiting, &self.channel, &self.destination)
    }
}

/// How long a channel's finished messages are kept, and whether with their bodies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub retain: Duration,
    pub keep_bodies: bool,
}

impl Default for Retention {
    fn default() -> Self {
        Self { retain: Duration::from_secs(7 * 24 * 3600), keep_bodies: true }
    }
}

/// What a node's config says of a lane, for the nodes whose config lacks it.
pub struct Announcement {
    pub lane: LaneId,
    pub retention: Retention,
    pub redacts: bool,
}

pub struct Survey {
    pub lane: LaneId,
    pub paused: bool,
    pub redacts: bool,
    /// When its first waiting row is due.
    pub due_at: Option<i64>,
    /// Whether it has any pending row, due or not.
    pub has_pending: bool,
    /// How long it is since a node's config named it.
    pub unknown_for: Duration,
}

/// Which of a lane's waiting rows to look at.
#[derive(Clone, Copy)]
pub enum Waiting {
    Due,
    /// Also those whose backoff has not ended.
    Allowed,
    /// Also those behind an ordering key, or to be tried alone.
    All,
}

pub type Found = Vec<(MessageId, Row)>;

impl SqlStore {
    /// Says that a live node knows these lanes, which must be sorted.
    pub(crate) async fn announce(&self, lanes: &[Announcement]) -> Result<(), DbError> {
        let mut rows = Rows::new(&[
            ("channel", Kind::Text),
            ("destination", Kind::Text),
            ("retain", Kind::Int),
            ("keep_bodies", Kind::Bool),
            ("redacts", Kind::Bool),
        ]);
        for Announcement { lane, retention, redacts } in lanes {
            let settings = [
                time::millis(retention.retain).into(),
                retention.keep_bodies.into(),
                (*redacts).into(),
            ];
            rows.push(
                [(&lane.channel).into(), (&lane.destination).into()].into_iter().chain(settings),
            );
        }
        let announce = "INSERT INTO culvert.lanes (channel, destination, retain, keep_bodies, redacts, known_at) \
            SELECT r.*, NOW_MS FROM ? WHERE TRUE ON CONFLICT (channel, destination) DO UPDATE \
            SET retain = excluded.retain, keep_bodies = excluded.keep_bodies, \
            redacts = excluded.redacts, known_at = excluded.known_at";
        self.write().await?.only(sql!(announce, rows)).await.map(drop)
    }

    pub(crate) async fn set_paused(&self, lane: &LaneId, paused: bool) -> Result<(), DbError> {
        let pause = "UPDATE culvert.lanes SET paused = ? WHERE channel = ? AND destination = ?";
        self.write()
            .await?
            .only(sql!(pause, paused, &lane.channel, &lane.destination))
            .await
            .map(drop)
    }

    pub(crate) async fn survey(&self) -> Result<Vec<Survey>, DbError> {
        let survey = "SELECT channel, destination, paused, NOW_MS - known_at, \
            (SELECT due_at FROM culvert.deliveries d WHERE state = 'pending' AND owner IS NULL \
             AND d.channel = l.channel AND d.destination = l.destination ORDER BY due_at LIMIT 1), \
            COALESCE((SELECT sum(pending) FROM culvert.counts c \
                      WHERE c.channel = l.channel AND c.destination = l.destination), 0) > 0, redacts \
            FROM culvert.lanes l";
        let rows = self.0.engine.read().await?.only(sql!(survey)).await?;
        let read = rows.iter().map(|row| {
            let unknown_for = Duration::from_millis(row.get::<i64>(3)?.try_into().unwrap_or(0));
            Ok(Survey {
                lane: LaneId::read(row)?,
                paused: row.get(2)?,
                due_at: row.get(4)?,
                has_pending: row.get(5)?,
                redacts: row.get(6)?,
                unknown_for,
            })
        });
        read.collect()
    }

    /// The rows that are due first. Nothing is locked: taking one checks that it is unchanged.
    pub(crate) async fn waiting(
        &self,
        lane: &LaneId,
        which: Waiting,
        limit: usize,
    ) -> Result<Found, DbError> {
        let order = "ORDER BY due_at, message_id";
        let condition = match which {
            Waiting::Due => lane.waiting().then(sql!(order)),
            Waiting::Allowed => {
                lane.waiting().then(sql!("AND not_before <= ?", time::now())).then(sql!(order))
            }
            Waiting::All => sql!(
                "WHERE state IN ('pending', 'blocked', 'suspect') AND owner IS NULL \
                 AND channel = ? AND destination = ?",
                &lane.channel,
                &lane.destination,
            ),
        };
        let query = sql!(row::SELECT).then(condition).then(sql!("LIMIT ?", limit));
        self.0.engine.read().await?.only(query).await?.iter().map(Row::read).collect()
    }

    /// The oldest rows that are to be tried alone.
    pub(crate) async fn suspects(
        &self,
        limit: usize,
    ) -> Result<Vec<(Name, MessageId, Row)>, DbError> {
        let query = sql!(row::SELECT)
            .then(sql!("WHERE state = 'suspect' AND owner IS NULL LIMIT ?", limit));
        let rows = self.0.engine.read().await?.only(query).await?;
        let read = rows.iter().map(|fetched| {
            let (id, row) = Row::read(fetched)?;
            Ok((fetched.text(2)?.into(), id, row))
        });
        read.collect()
    }

    /// Makes a lane's waiting rows due now, and says how many. Unless `forced`, those that were
    /// asked to wait, by `Retry-After` or `delay`, still do.
    pub(crate) async fn hasten(&self, lane: &LaneId, forced: bool) -> Result<u64, DbError> {
        const PAGE: usize = 2000;
        let (now, mut total) = (time::now(), 0);
        loop {
            let hasten = sql!(
                "UPDATE culvert.deliveries SET due_at = CASE WHEN ? OR not_before < ? THEN ? ELSE not_before END, \
                 not_before = CASE WHEN ? THEN 0 ELSE not_before END WHERE (message_id, destination) IN ( \
                 SELECT message_id, destination FROM culvert.deliveries",
                forced,
                now,
                now,
                forced,
            );
            let chosen = sql!(
                "AND due_at > ? AND (? OR due_at > not_before) AND COALESCE(failed_at, 0) <= ? \
                 LIMIT ? FOR UPDATE SKIP LOCKED) RETURNING 1",
                now,
                forced,
                now,
                PAGE,
            );
            let page =
                self.write().await?.only(hasten.then(lane.waiting()).then(chosen)).await?.len();
            total += page as u64;
            if page < PAGE {
                return Ok(total);
            }
        }
    }

    /// The stored contexts of these messages at one destination.
    pub(crate) async fn contexts(
        &self,
        destination: &Name,
        ids: &[MessageId],
    ) -> Result<HashMap<MessageId, Context>, DbError> {
        let query = format!(
            "{SELECT_MESSAGE} CASE WHEN c.body IS NULL THEN m.body END, {CONTEXT_COLUMNS} \
             FROM culvert.contexts c JOIN culvert.messages m ON m.id = c.message_id \
             WHERE c.message_id IN ? AND c.destination = ?"
        );
        let rows = self.0.engine.read().await?.only(sql!(query, ids, destination)).await?;
        let read = |row: Fetched| {
            Ok((row.id(0)?, records::read_context(&row, 9, records::read_message(&row)?)?))
        };
        rows.into_iter().map(read).collect()
    }

    /// Whole records, for the engine to work on.
    pub(crate) async fn records(
        &self,
        ids: &[MessageId],
    ) -> Result<BTreeMap<MessageId, Record>, DbError> {
        let mut session = self.0.engine.read().await?;
        let records = records::load(&mut session, ids, Detail::Whole).await;
        session.finish(records).await
    }
}
