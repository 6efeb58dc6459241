//! Bulk work on a fixed selection of messages, which outlives the request and the process.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    DbError, SqlStore,
    nodes::Node,
    search::{Page, fitting},
    sql::{Fetched, Kind, Rows, from_label, label, sql},
};
use crate::channel::{MessageId, time};

/// Job ids are made, and sort, as message ids do.
pub type JobId = MessageId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Paused,
    /// It stopped itself, and says why.
    Halted,
    Done,
    Cancelled,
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
    /// JSON that the engine wrote, as is `examples`.
    pub request: String,
    pub examples: Option<String>,
    pub total: i64,
    pub results: Results,
    pub halted_by: Option<String>,
    pub created_at: i64,
    pub finished_at: Option<i64>,
}

const COLUMNS: &str = "id, status, request, examples, total, succeeded, dropped, failed, halted_by, created_at, finished_at";

impl Job {
    fn read(row: &Fetched) -> Result<Self, DbError> {
        Ok(Self {
            id: row.id(0)?,
            status: from_label(row.text(1)?)?,
            request: row.get(2)?,
            examples: row.get(3)?,
            total: row.get(4)?,
            results: Results { succeeded: row.get(5)?, dropped: row.get(6)?, failed: row.get(7)? },
            halted_by: row.get(8)?,
            created_at: row.get(9)?,
            finished_at: row.get(10)?,
        })
    }

    fn first(rows: &[Fetched]) -> Result<Option<Self>, DbError> {
        rows.first().map(Self::read).transpose()
    }
}

impl SqlStore {
    /// Adds to the selection of a job that is yet to be created.
    pub(crate) async fn add_job_items(
        &self,
        id: JobId,
        items: &[MessageId],
    ) -> Result<(), DbError> {
        let mut rows = Rows::new(&[("job_id", Kind::Int), ("message_id", Kind::Int)]);
        items.iter().for_each(|item| rows.push([id.into(), (*item).into()]));
        self.write().await?.only(rows.insert_into("job_items")).await.map(drop)
    }

    pub(crate) async fn create_job(
        &self,
        id: JobId,
        owner: Option<Node>,
        request: &str,
        total: usize,
    ) -> Result<Job, DbError> {
        let create = format!(
            "INSERT INTO culvert.jobs (id, status, owner, request, total, created_at) \
             VALUES (?, 'running', ?, ?, ?, ?) RETURNING {COLUMNS}"
        );
        let owner = owner.map(|it| it.incarnation);
        let rows =
            self.write().await?.only(sql!(create, id, owner, request, total, time::now())).await?;
        Job::first(&rows)?.ok_or_else(|| DbError::unreadable("no job was made"))
    }

    /// A page of all jobs, or of the one with this id.
    pub(crate) async fn jobs(&self, id: Option<JobId>, page: Page) -> Result<Vec<Job>, DbError> {
        let chosen = id.map_or(sql!("TRUE"), |id| sql!("id = ?", id));
        let query = sql!(format!("SELECT {COLUMNS} FROM culvert.jobs WHERE")).then(chosen);
        self.read().await?.only(page.of(query)).await?.iter().map(Job::read).collect()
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

    /// Gives the job its new status, unless it has ended. Only a running job halts or becomes done.
    pub(crate) async fn set_job_status(
        &self,
        id: JobId,
        status: JobStatus,
        why: Option<&str>,
    ) -> Result<Option<Job>, DbError> {
        let ended = matches!(status, JobStatus::Done | JobStatus::Cancelled)
            .then(|| time::now().as_millisecond());
        let from = match status {
            JobStatus::Halted => "status = 'running'",
            JobStatus::Done => {
                "status = 'running' AND NOT EXISTS (SELECT 1 FROM culvert.job_items WHERE job_id = id)"
            }
            _ => "finished_at IS NULL",
        };
        let update = format!(
            "UPDATE culvert.jobs SET status = ?, halted_by = ?, finished_at = ? WHERE id = ? AND {from} RETURNING {COLUMNS}"
        );
        Job::first(&self.write().await?.only(sql!(update, label(status), why, ended, id)).await?)
    }

    /// The oldest items after `after` that fit in memory together, or `None` unless `node` is to run the job.
    pub(crate) async fn job_items(
        &self,
        (id, node): (JobId, Node),
        after: Option<MessageId>,
        limit: usize,
    ) -> Result<Option<Vec<MessageId>>, DbError> {
        let mut session = self.0.engine.read().await?;
        let running =
            "SELECT 1 FROM culvert.jobs WHERE id = ? AND owner = ? AND status = 'running'";
        if session.fetch(sql!(running, id, node.incarnation)).await?.is_empty() {
            return session.finish(Ok(None)).await;
        }
        let items = "SELECT message_id FROM culvert.job_items WHERE job_id = ? AND message_id > ? ORDER BY 1 LIMIT ?";
        let mut ids = session.ids(sql!(items, id, after.map_or(-1, |it| it.0), limit)).await?;
        ids.truncate(fitting(&mut session, &ids).await?);
        session.finish(Ok(Some(ids))).await
    }

    /// Counts `items` as done, if `node` still owns the job.
    pub(crate) async fn advance_job(
        &self,
        (id, node): (JobId, Node),
        items: &[MessageId],
        Results { succeeded, dropped, failed }: Results,
        examples: Option<String>,
    ) -> Result<(), DbError> {
        let mut session = self.write().await?;
        let count = "UPDATE culvert.jobs SET succeeded = succeeded + ?, dropped = dropped + ?, failed = failed + ?, \
            examples = COALESCE(?, examples) WHERE id = ? AND owner = ? RETURNING 1";
        if !session
            .fetch(sql!(count, succeeded, dropped, failed, examples, id, node.incarnation))
            .await?
            .is_empty()
        {
            session
                .execute(sql!(
                    "DELETE FROM culvert.job_items WHERE job_id = ? AND message_id IN ?",
                    id,
                    items
                ))
                .await?;
        }
        session.commit().await
    }

    /// Deletes jobs that ended more than `age` ago, and a page of the items that no job will do.
    /// Says whether more may follow.
    pub(crate) async fn prune_jobs(&self, age: Duration) -> Result<bool, DbError> {
        const PAGE: usize = 5000;
        /// A selection that has no job after this long was given up.
        const SELECTING: Duration = Duration::from_secs(24 * 3600);
        let mut session = self.write().await?;
        session
            .execute(sql!("DELETE FROM culvert.jobs WHERE finished_at < ?", time::now() - age))
            .await?;
        let abandoned = "SELECT id FROM culvert.jobs WHERE status = 'cancelled' \
            AND EXISTS (SELECT 1 FROM culvert.job_items WHERE job_id = id) \
            UNION ALL SELECT id FROM (SELECT min(job_id) AS id FROM culvert.job_items) oldest \
            WHERE id < ? AND NOT EXISTS (SELECT 1 FROM culvert.jobs j WHERE j.id = oldest.id)";
        let Some(id) =
            session.ids(sql!(abandoned, JobId::first_at(time::now() - SELECTING))).await?.pop()
        else {
            return session.finish(Ok(false)).await;
        };
        let delete = "DELETE FROM culvert.job_items WHERE job_id = ? AND message_id IN ( \
            SELECT message_id FROM culvert.job_items WHERE job_id = ? LIMIT ?)";
        session.only(sql!(delete, id, id, PAGE)).await.map(|_| true)
    }
}
