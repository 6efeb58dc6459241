//! One way to talk to both databases.
//!
//! Statements are written for Postgres, with `?` for each parameter, `IN ?` for a list of ids and
//! `NOW_MS` for the database's clock. Rows go in as one table-valued parameter, so a statement's
//! text does not depend on their number.

mod error;
mod postgres;
mod session;
mod sqlite;
mod statement;

pub use error::DbError;
pub use session::{Fetched, Pool, Session, Target};
pub(crate) use statement::{Cell, Kind, Rows, Sql, sql};

/// The name that serde gives a variant, which is how enums are stored.
pub fn label(variant: impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(label)) => label,
        _ => String::new(),
    }
}

/// The variant with this [`label`].
pub fn from_label<T: serde::de::DeserializeOwned>(label: &str) -> Result<T, DbError> {
    let label = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(label);
    T::deserialize(label).map_err(DbError::unreadable)
}
