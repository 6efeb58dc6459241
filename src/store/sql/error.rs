//! Database errors, sorted by what the caller can do about them.

use sqlx::error::ErrorKind;

/// A failure of the database, or of the way to it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DbError {
    /// It is away, full or slow. A write that failed so may still have been committed.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// A unique key was taken. Nothing was written.
    #[error("the database already holds this: {0}")]
    Conflict(String),
    /// It cannot take or give back this data. Nothing was written.
    #[error("{0}")]
    Data(String),
    /// It cannot be used as it is set up.
    #[error("{0}")]
    Setup(String),
}

impl DbError {
    pub(crate) fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::Data(format!("stored data cannot be read: {error}"))
    }
}

impl From<sqlx::Error> for DbError {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_TOO_BIG: &str = "18";
        /// Our one trigger that raises an error stands for a unique index.
        const SQLITE_TRIGGER: &str = "1811";
        let database = match error {
            sqlx::Error::Database(database) => database,
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::Encode(_) => {
                return Self::unreadable(error);
            }
            other => return Self::Unavailable(other.to_string()),
        };
        let (code, message) = (database.code().unwrap_or_default(), database.message().to_owned());
        // Postgres: data exceptions, and exceeded limits.
        let of_data = code.len() == 5 && (code.starts_with("22") || code.starts_with("54"));
        match database.kind() {
            ErrorKind::UniqueViolation => Self::Conflict(message),
            _ if code == SQLITE_TRIGGER => Self::Conflict(message),
            _ if of_data || code == SQLITE_TOO_BIG => Self::Data(message),
            _ => Self::Unavailable(message),
        }
    }
}
