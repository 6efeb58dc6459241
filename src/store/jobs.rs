//! Bulk work on a fixed selection of messages, which outlives the request and the process.

use serde::{Deserialize, Serialize};

use super::{
    DbError, SqlStore,
    nodes::Node,
    search::{Among, Filter, Page},
    sql::{Fetched, from_label, sql},
};
use crate::channel::{MessageId, time};

/// Job ids are made, and sort, as message ids do.
pub type JobId = MessageId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Done,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Results {
    pub succeeded: i64,
    pub dropped: i64,
    pub failed: i64,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub status: JobStatus,
    /// JSON that the engine wrote.
    pub request: String,
    pub total: i64,
    pub results: Results,
    pub created_at: i64,
    pub finished_at: Option<i64>,
}

const COLUMNS: &str =
    "id, status, request, total, succeeded, dropped, failed, created_at, finished_at";

impl Job {
    fn read(row: &Fetched) -> Result<Self, DbError> {
        Ok(Self {
            id: row.id(0)?,
            status: from_label(row.text(1)?)?,
            request: row.get(2)?,
            total: row.get(3)?,
            results: Results { succeeded: row.get(4)?, dropped: row.get(5)?, failed: row.get(6)? },
            created_at: row.get(7)?,
            finished_at: row.get(8)?,
        })
    }
}

impl SqlStore {
    /// Stores a job for what matches now.
    pub(crate) async fn create_job(
        &self,
        filter: &Filter,
        among: Among,
        request: &str,
    ) -> Result<Job, DbError> {
        let now = time::now();
        let id = JobId::local(now);
        let mut session = self.write().await?;
        let items = sql!("INSERT INTO culvert.job_items SELECT ?, id FROM (", id);
        session.execute(items.then(filter.select(among)).then(sql!(") chosen"))).await?;
        let create = format!(
            "INSERT INTO culvert.jobs (id, status, request, created_at, total) \
             SELECT ?, 'running', ?, ?, count(*) FROM culvert.job_items WHERE job_id = ? RETURNING {COLUMNS}"
        );
        let rows = session.only(sql!(create, id, request, now, id)).await?;
        rows.first().map_or(Err(DbError::unreadable("no job was made")), Job::read)
    }

    /// A page of all jobs, or of the one with this id.
    pub(crate) async fn jobs(&self, id: Option<JobId>, page: Page) -> Result<Vec<Job>, DbError> {
        let chosen = id.map_or(sql!("TRUE"), |id| sql!("id = ?", id));
        let query = sql!(format!("SELECT {COLUMNS} FROM culvert.jobs WHERE")).then(chosen);
        let rows = self.read().await?.only(page.of(query)).await?;
        rows.iter().map(Job::read).collect()
    }

    /// The running jobs that `node` owns or that nobody does.
    pub(crate) async fn open_jobs(&self, node: Node) -> Result<Vec<Job>, DbError> {
        let query = format!(
            "SELECT {COLUMNS} FROM culvert.jobs WHERE status = 'running' AND COALESCE(owner, ?) = ? ORDER BY id"
        );
        let rows = self
            .0
            .engine
            .read()
            .await?
            .only(sql!(query, node.incarnation, node.incarnation))
            .await?;
        rows.iter().map(Job::read).collect()
    }

    /// Makes `node` the job's owner, and says whether it now is.
    pub(crate) async fn take_job(&self, id: JobId, node: Node) -> Result<bool, DbError> {
        // The lock on the node's row keeps a takeover from passing between the check and the write.
        let take = "UPDATE culvert.jobs SET owner = ? WHERE id = ? AND COALESCE(owner, ?) = ? \
            AND EXISTS (SELECT 1 FROM culvert.nodes WHERE incarnation = ? FOR UPDATE) RETURNING 1";
        let me = node.incarnation;
        Ok(!self.write().await?.only(sql!(take, me, id, me, me, me)).await?.is_empty())
    }

    /// The oldest messages that the job still has to do: one, and more while they fit `bytes`.
    pub(crate) async fn job_items(
        &self,
        id: JobId,
        limit: usize,
        bytes: usize,
    ) -> Result<Vec<MessageId>, DbError> {
        let query = "SELECT message_id, CAST(COALESCE((SELECT length(body) FROM culvert.messages \
            WHERE id = message_id), 0) AS BIGINT) FROM culvert.job_items WHERE job_id = ? ORDER BY 1 LIMIT ?";
        let rows = self.0.engine.read().await?.only(sql!(query, id, limit)).await?;
        let (mut ids, mut total) = (Vec::new(), 0);
        for row in rows {
            total += row.number::<usize>(1)?;
            if total > bytes && !ids.is_empty() {
                break;
            }
            ids.push(row.id(0)?);
        }
        Ok(ids)
    }

    /// Counts `items` as done, if `node` still owns the job. No items means that the job is done.
    pub(crate) async fn advance_job(
        &self,
        (id, node): (JobId, Node),
        items: &[MessageId],
        results: Results,
    ) -> Result<bool, DbError> {
        let mut session = self.write().await?;
        let finished_at = items.is_empty().then(|| time::now().as_millisecond());
        let count = sql!(
            "UPDATE culvert.jobs SET succeeded = succeeded + ?, dropped = dropped + ?, failed = failed + ?, \
             finished_at = ?, status = CASE WHEN ? THEN 'done' ELSE status END \
             WHERE id = ? AND owner = ? RETURNING 1",
            results.succeeded,
            results.dropped,
            results.failed,
            finished_at,
            items.is_empty(),
            id,
            node.incarnation,
        );
        let owned = !session.fetch(count).await?.is_empty();
        if owned {
            session
                .execute(sql!(
                    "DELETE FROM culvert.job_items WHERE job_id = ? AND message_id IN ?",
                    id,
                    items
                ))
                .await?;
        }
        session.finish(Ok(owned)).await
    }
}
