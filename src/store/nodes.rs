//! The servers that share a database: joining, heartbeats, and taking over from the dead.

use std::{fs::File, path::Path, time::Duration};

use super::{DbError, SqlStore, journal::Journal, open::open_private, sql::sql, unfiled::Unfiled};
use crate::channel::{MessageId, time};

const MAX_NODES: i64 = 512;
/// Work that was in hand at this many crashes in a row is tried alone.
const CRASHES_TO_SUSPECT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// Goes into its ids, and is used again once it is gone.
    pub slot: i64,
    /// Never used again.
    pub incarnation: i64,
}

/// How a node ended.
#[derive(Clone, Copy)]
pub enum Ending {
    /// It stopped, and gives back what it could not finish.
    Stopped,
    /// It counts as crashed if it has been silent for this long.
    Silent(Duration),
}

impl SqlStore {
    /// The file, if the database is SQLite.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// On SQLite, the lock that makes this process the only server, for as long as it is kept.
    pub(crate) fn lock(&self) -> Result<Option<File>, DbError> {
        let Some(database) = self.file() else { return Ok(None) };
        let failed =
            |why: String| DbError::Setup(format!("cannot lock {}: {why}", database.display()));
        let real = database.canonicalize().map_err(|error| failed(error.to_string()))?;
        let file = open_private(&real.with_added_extension("lock"))
            .map_err(|error| failed(error.to_string()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(std::fs::TryLockError::WouldBlock) => {
                Err(failed("another server is using it; several nodes need Postgres".into()))
            }
            Err(error) => Err(failed(error.to_string())),
        }
    }

    /// Becomes a new node, in the lowest free slot.
    pub(crate) async fn join(&self) -> Result<Journal, DbError> {
        let busy: Vec<_> = self.nodes().await?.into_iter().map(|(node, _)| node.slot).collect();
        let unfiled = Unfiled::load(&mut self.0.journal.acquire().await?).await?;
        for slot in (0..MAX_NODES).filter(|slot| !busy.contains(slot)) {
            let node = Node { slot, incarnation: fastrand::i64(1..) };
            let first_id = MessageId(0).next(slot, time::now());
            let claim = sql!(
                "INSERT INTO culvert.nodes VALUES (?, ?, 0, ?, ?, NOW_MS) ON CONFLICT (slot) DO UPDATE \
                 SET incarnation = excluded.incarnation, commits = 0, seen_at = excluded.seen_at, \
                     low_water = nodes.last_id + 1 \
                 WHERE nodes.incarnation IS NULL RETURNING last_id",
                slot,
                node.incarnation,
                first_id,
                first_id,
            );
            if let Some(row) = self.0.journal.write().await?.only(claim).await?.first() {
                return Ok(Journal::new(self.clone(), node, row.id(0)?, unfiled));
            }
        }
        Err(DbError::Unavailable(format!("{MAX_NODES} nodes are using it")))
    }

    /// Every node, with how long it has been silent by the database's clock.
    pub(crate) async fn nodes(&self) -> Result<Vec<(Node, Duration)>, DbError> {
        let query = "SELECT slot, incarnation, NOW_MS - seen_at FROM culvert.nodes \
            WHERE incarnation IS NOT NULL ORDER BY slot";
        let rows = self.0.upkeep.acquire().await?.only(sql!(query)).await?;
        let read = rows.iter().map(|row| {
            let silence = Duration::from_millis(row.get::<i64>(2)?.try_into().unwrap_or(0));
            Ok((Node { slot: row.get(0)?, incarnation: row.get(1)? }, silence))
        });
        read.collect()
    }

    /// Says that `node` is alive. False if it has been taken over.
    pub(crate) async fn renew(&self, node: Node) -> Result<bool, DbError> {
        let renew = "UPDATE culvert.nodes SET seen_at = NOW_MS WHERE slot = ? AND incarnation = ? RETURNING 1";
        let rows =
            self.0.upkeep.acquire().await?.only(sql!(renew, node.slot, node.incarnation)).await?;
        Ok(!rows.is_empty())
    }

    /// Fences `node` out, and leaves all that it had in hand for any node to take. Says whether it did.
    pub(crate) async fn retire(&self, node: Node, ending: Ending) -> Result<bool, DbError> {
        let (crashes, silence) = match ending {
            Ending::Stopped => (0_i64, Duration::ZERO),
            Ending::Silent(silence) => (1, silence),
        };
        let mut session = self.write().await?;
        let fence = sql!(
            "UPDATE culvert.nodes SET incarnation = NULL WHERE slot = ? AND incarnation = ? \
             AND (? OR seen_at <= NOW_MS - ?) RETURNING low_water, last_id",
            node.slot,
            node.incarnation,
            silence.is_zero(),
            time::millis(silence),
        );
        let Some(marks) = session.fetch(fence).await?.pop() else {
            return session.finish(Ok(false)).await;
        };
        let in_memory = sql!(
            "INSERT INTO culvert.deliveries (message_id, destination, channel, state, owner, size) \
             SELECT id, '', channel, 'pending', ?, COALESCE(lz4_size, length(body), 0) + 1024 FROM culvert.messages m \
             WHERE id BETWEEN ? AND ? AND (id >> 12) & 1023 = ? \
             AND NOT EXISTS (SELECT 1 FROM culvert.deliveries d WHERE d.message_id = m.id) \
             AND NOT EXISTS (SELECT 1 FROM culvert.outcomes o WHERE o.message_id = m.id AND status IS NOT NULL)",
            node.incarnation,
            marks.id(0)?,
            marks.id(1)?,
            node.slot,
        );
        session.execute(in_memory).await?;
        // A replay that is cut short needs no mark: the next one works out the same idempotency key.
        let release = sql!(
            "UPDATE culvert.deliveries SET owner = NULL, in_doubt = in_doubt OR state <> 'dead', \
             state = CASE WHEN state = 'pending' AND crashes + ? >= ? THEN 'suspect' ELSE state END, \
             crashes = crashes + ? WHERE owner = ?",
            crashes,
            CRASHES_TO_SUSPECT,
            crashes,
            node.incarnation,
        );
        session.execute(release).await?;
        session
            .execute(sql!("UPDATE culvert.jobs SET owner = NULL WHERE owner = ?", node.incarnation))
            .await?;
        session.finish(Ok(true)).await
    }
}
