//! Everything that is kept, on SQLite or Postgres. The rules are written once, in Rust. `sql/` hides
//! how the two databases' statements differ; only SQLite has `unfiled` and `checkpoint`.

mod commit;
mod compression;
mod counts;
mod dead_letters;
mod entries;
mod failure_counts;
mod ledger;
mod open;
mod queues;
mod records;
mod row;
mod sender;
mod sql;
mod writes;

#[cfg(feature = "server")]
pub(crate) mod causes;
#[cfg(feature = "server")]
mod checkpoint;
#[cfg(feature = "server")]
mod duplicates;
#[cfg(feature = "server")]
mod import;
#[cfg(feature = "server")]
pub(crate) mod jobs;
#[cfg(feature = "server")]
pub(crate) mod journal;
#[cfg(feature = "server")]
pub(crate) mod lanes;
#[cfg(feature = "server")]
pub(crate) mod nodes;
#[cfg(feature = "server")]
pub(crate) mod prune;
#[cfg(feature = "server")]
pub(crate) mod search;
#[cfg(feature = "server")]
mod totals;
#[cfg(feature = "server")]
pub(crate) mod turns;
#[cfg(feature = "server")]
mod unfiled;

use std::{path::PathBuf, sync::Arc};

pub use sql::DbError;
#[cfg(feature = "server")]
pub(crate) use {
    commit::{Answer, Arrival, Change},
    counts::Counts,
    duplicates::Admission,
    ledger::{Action, Refusal},
    open::{Location, open_private},
    queues::Heads,
    row::{Row, State},
};

use sql::{Pool, Session};

/// A SQLite or Postgres database: a server's journal, or a [`DeadLetterStore`] whose letters a
/// server on the same database shows. Clones share their connections.
///
/// [`DeadLetterStore`]: crate::DeadLetterStore
#[derive(Clone)]
pub struct SqlStore(Arc<Pools>);

/// Apart, so that no slow search or stalled commit keeps another kind of work waiting.
struct Pools {
    /// The database, if it is SQLite.
    file: Option<PathBuf>,
    journal: Pool,
    /// For heartbeats on Postgres, and checkpoints on SQLite.
    upkeep: Pool,
    engine: Pool,
    general: Pool,
}

impl SqlStore {
    /// A consistent view, for a person or program that asks.
    async fn read(&self) -> Result<Session, DbError> {
        self.0.general.read().await
    }

    /// A transaction outside the journal. SQLite has one writer, so there they take turns with it.
    async fn write(&self) -> Result<Session, DbError> {
        if self.0.file.is_some() { &self.0.journal } else { &self.0.general }.write().await
    }
}

impl std::fmt::Debug for SqlStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SqlStore").field("file", &self.0.file).finish_non_exhaustive()
    }
}
