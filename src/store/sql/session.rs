//! Connections and transactions.
//!
//! A connection goes back to its pool only when it is known to be idle. After a timeout or a
//! dropped future it is closed, which rolls back. So none needs the pings that sqlx's own pool
//! sends around each use, and which would double the journal's round trips.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Decode, PgConnection, Postgres, Row, Sqlite, SqliteConnection,
    Type,
    postgres::{PgConnectOptions, PgRow},
    sqlite::{SqliteConnectOptions, SqliteRow},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{DbError, Sql, postgres, sql, sqlite};
use crate::channel::MessageId;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A statement gets one more second for each of these.
const BYTES_PER_SECOND: usize = 4 << 20;

#[derive(Clone)]
pub enum Target {
    Sqlite(Arc<SqliteConnectOptions>),
    Postgres(Arc<PgConnectOptions>),
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

pub struct Pool {
    target: Target,
    /// How long Postgres may take over a statement before its connection counts as lost.
    patience: Duration,
    permits: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Pool {
    pub fn new(target: Target, size: usize, patience: Duration) -> Self {
        Self { target, patience, permits: Arc::new(Semaphore::new(size)), idle: Arc::default() }
    }

    /// A connection outside any transaction.
    pub async fn acquire(&self) -> Result<Session, DbError> {
        let permit = within(self.patience, self.permits.clone().acquire_owned()).await?;
        let permit = permit.map_err(|closed| DbError::Unavailable(closed.to_string()))?;
        let idle = self.idle.lock().pop();
        let connection = match (idle, &self.target) {
            (Some(connection), _) => connection,
            (None, Target::Sqlite(options)) => Connection::Sqlite(options.connect().await?),
            (None, Target::Postgres(options)) => {
                Connection::Postgres(within(CONNECT_TIMEOUT, options.connect()).await??)
            }
        };
        Ok(Session {
            connection: Some(connection),
            in_transaction: false,
            patience: self.patience,
            home: self.idle.clone(),
            _permit: permit,
        })
    }

    pub async fn read(&self) -> Result<Session, DbError> {
        self.begin(sqlite::BEGIN_READ, postgres::BEGIN_READ).await
    }

    pub async fn write(&self) -> Result<Session, DbError> {
        self.begin(sqlite::BEGIN_WRITE, postgres::BEGIN_WRITE).await
    }

    async fn begin(
        &self,
        sqlite: &'static str,
        postgres: &'static str,
    ) -> Result<Session, DbError> {
        let attempt = async || {
            let mut session = self.acquire().await?;
            session.in_transaction = true;
            session.script(if session.is_postgres() { postgres } else { sqlite }).await?;
            Ok(session)
        };
        let reused = !self.idle.lock().is_empty();
        match attempt().await {
            // The database may have restarted since these connections were last used.
            Err(_) if reused => {
                self.idle.lock().clear();
                attempt().await
            }
            result => result,
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, DbError> {
    let result = tokio::time::timeout(limit, work).await;
    result.map_err(|_| DbError::Unavailable(format!("no answer within {limit:?}")))
}

pub struct Session {
    /// Taken out during each call, so that an abandoned call closes it.
    connection: Option<Connection>,
    in_transaction: bool,
    patience: Duration,
    home: Arc<Mutex<Vec<Connection>>>,
    _permit: OwnedSemaphorePermit,
}

impl Session {
    pub fn is_postgres(&self) -> bool {
        matches!(self.connection, Some(Connection::Postgres(_)))
    }

    pub async fn fetch(&mut self, sql: Sql<'_>) -> Result<Vec<Fetched>, DbError> {
        let patience = self.patience + Duration::from_secs((sql.size() / BYTES_PER_SECOND) as u64);
        let mut connection = self.take()?;
        let result: Result<Vec<_>, _> = match &mut connection {
            Connection::Sqlite(connection) => {
                let (text, arguments) = sqlite::render(&sql).map_err(sqlx::Error::Encode)?;
                let rows = sqlx::query_with(AssertSqlSafe(text), arguments).fetch_all(connection);
                rows.await.map(|rows| rows.into_iter().map(Fetched::Sqlite).collect())
            }
            Connection::Postgres(connection) => {
                let (text, arguments) = postgres::render(&sql).map_err(sqlx::Error::Encode)?;
                let rows = sqlx::query_with(AssertSqlSafe(text), arguments).fetch_all(connection);
                let rows = within(patience, rows).await?;
                rows.map(|rows| rows.into_iter().map(Fetched::Postgres).collect())
            }
        };
        let result = result.map_err(DbError::from);
        if !matches!(result, Err(DbError::Unavailable(_))) {
            self.connection = Some(connection);
        }
        result
    }

    pub async fn execute(&mut self, sql: Sql<'_>) -> Result<(), DbError> {
        self.fetch(sql).await.map(drop)
    }

    /// The first column of each row.
    pub async fn ids(&mut self, sql: Sql<'_>) -> Result<Vec<MessageId>, DbError> {
        self.fetch(sql).await?.iter().map(|row| row.id(0)).collect()
    }

    /// Runs writes that touch different rows in one call: all of them, or none.
    pub async fn execute_all(&mut self, writes: Vec<Sql<'_>>) -> Result<(), DbError> {
        if writes.is_empty() {
            Ok(())
        } else if self.is_postgres() {
            self.execute(postgres::join(writes)).await
        } else if self.in_transaction {
            self.execute(sqlite::join(writes)).await
        } else {
            self.in_transaction = true;
            let all = sql!("BEGIN IMMEDIATE;").then(sqlite::join(writes)).then(sql!("COMMIT"));
            self.execute(all).await?;
            self.in_transaction = false;
            Ok(())
        }
    }

    /// Ends the transaction, if there is one: by commit if `result` is good, and else by rollback.
    pub async fn finish<T>(mut self, result: Result<T, DbError>) -> Result<T, DbError> {
        if self.in_transaction {
            let ended = self.script(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
            self.in_transaction = false;
            return result.and_then(|value| ended.map(|()| value));
        }
        result
    }

    pub async fn commit(self) -> Result<(), DbError> {
        self.finish(Ok(())).await
    }

    /// Runs the transaction's only statement, and ends it.
    pub async fn only(mut self, sql: Sql<'_>) -> Result<Vec<Fetched>, DbError> {
        let rows = self.fetch(sql).await;
        self.finish(rows).await
    }

    async fn script(&mut self, text: &'static str) -> Result<(), DbError> {
        let mut connection = self.take()?;
        match &mut connection {
            Connection::Sqlite(connection) => {
                sqlx::query(text).execute(connection).await?;
            }
            Connection::Postgres(connection) => {
                within(self.patience, sqlx::raw_sql(text).execute(connection)).await??;
            }
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn take(&mut self) -> Result<Connection, DbError> {
        self.connection.take().ok_or_else(|| DbError::Unavailable("the connection was lost".into()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.in_transaction {
            self.home.lock().extend(self.connection.take());
        }
    }
}

pub enum Fetched {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Fetched {
    pub fn get<'r, T>(&'r self, column: usize) -> Result<T, DbError>
    where
        T: Decode<'r, Sqlite> + Type<Sqlite> + Decode<'r, Postgres> + Type<Postgres>,
    {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn id(&self, column: usize) -> Result<MessageId, DbError> {
        self.get(column).map(MessageId)
    }

    pub fn text(&self, column: usize) -> Result<&str, DbError> {
        self.get(column)
    }

    pub fn number<T: TryFrom<i64, Error: std::fmt::Display>>(
        &self,
        column: usize,
    ) -> Result<T, DbError> {
        self.get::<i64>(column)?.try_into().map_err(DbError::unreadable)
    }
}
