//! Statements as Postgres takes them: rows as `unnest` of one array a column, several as one CTE.

use sqlx::{Arguments, error::BoxDynError, postgres::PgArguments};

use super::{Cell, Kind, Rows, Sql};

/// Every statement here is meant to walk an index. Left to itself, the planner would keep a plan
/// that it made while a table was empty, and scan a backlog of millions with it.
macro_rules! begin {
    ($mode:literal) => {
        concat!(
            "BEGIN ISOLATION LEVEL ",
            $mode,
            "; ",
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; ",
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; ",
            "SET LOCAL jit = off; SET LOCAL statement_timeout = '60s'; ",
            // A node that freezes with locks in hand must not hold up the others.
            "SET LOCAL idle_in_transaction_session_timeout = '5s'",
        )
    };
}
pub const BEGIN_READ: &str = begin!("REPEATABLE READ READ ONLY");
pub const BEGIN_WRITE: &str = begin!("READ COMMITTED");

/// Joins writes that touch different rows into one statement.
pub fn join(writes: Vec<Sql<'_>>) -> Sql<'_> {
    let mut joined = Sql::default();
    for (index, write) in writes.into_iter().enumerate() {
        let start = format!("{} w{index} AS (", if index == 0 { "WITH" } else { "," });
        joined = joined.then(super::sql!(start)).then(write).then(super::sql!(")"));
    }
    joined.then(super::sql!("SELECT"))
}

pub fn render(sql: &Sql<'_>) -> Result<(String, PgArguments), BoxDynError> {
    let template = sql.text.replace("NOW_MS", "(extract(epoch FROM now()) * 1000)::bigint");
    super::statement::render(
        &template,
        &sql.parameters,
        |cell, number, arguments: &mut PgArguments, text| {
            if let Cell::Ids(ids) = cell {
                arguments.add(ids)?;
                *text = format!("{}= ANY(${number})", text.trim_end_matches("IN "));
            } else if let Cell::Rows(rows) = cell {
                add_columns(rows, arguments)?;
                // In the select list, unlike in FROM, they run in step with no copy of each array.
                let columns = rows
                    .columns
                    .iter()
                    .zip(number..)
                    .map(|((name, _), n)| format!("unnest(${n}) AS {name}"));
                *text += &format!("(SELECT {}) AS r", Vec::from_iter(columns).join(", "));
            }
            Ok(())
        },
    )
}

fn add_columns(rows: &Rows<'_>, arguments: &mut PgArguments) -> Result<(), BoxDynError> {
    for (index, (_, kind)) in rows.columns.iter().enumerate() {
        let cells = rows.cells.iter().skip(index).step_by(rows.columns.len());
        macro_rules! column {
            ($pattern:pat => $value:expr) => {{
                let values = cells.map(|cell| if let $pattern = cell { $value } else { None });
                arguments.add(values.collect::<Vec<_>>())?
            }};
        }
        match kind {
            Kind::Int => column!(Cell::Int(value) => *value),
            Kind::Bool => column!(Cell::Bool(value) => Some(*value)),
            Kind::Text | Kind::LongText => column!(Cell::Text(value) => value.as_deref()),
            Kind::Bytes => column!(Cell::Bytes(value) => *value),
        }
    }
    Ok(())
}
