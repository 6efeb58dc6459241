//! A statement and its parameters, before it is put into either database's words.

use std::borrow::Cow;

use sqlx::error::BoxDynError;

use crate::channel::{MessageId, Name};

/// `sql!("… ? … ?", first, second)`. The text must hold nothing from outside.
macro_rules! sql {
    ($text:expr $(, $parameter:expr)* $(,)?) => {
        $crate::store::sql::Sql { text: $text.into(), parameters: vec![$($parameter.into()),*] }
    };
}
pub(crate) use sql;

#[derive(Default)]
pub struct Sql<'a> {
    pub text: Cow<'static, str>,
    pub parameters: Vec<Cell<'a>>,
}

impl Sql<'_> {
    pub fn then(mut self, more: Self) -> Self {
        *self.text.to_mut() += " ";
        *self.text.to_mut() += &more.text;
        self.parameters.extend(more.parameters);
        self
    }

    /// About how many bytes the parameters take.
    pub(super) fn size(&self) -> usize {
        self.parameters.iter().map(Cell::size).sum()
    }
}

pub enum Cell<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<&'a [u8]>),
    Ids(Vec<i64>),
    /// Stands where a table would, under the name `r`.
    Rows(Rows<'a>),
}

impl Cell<'_> {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Bytes(Some(bytes)) => bytes.len(),
            Self::Rows(rows) => rows.cells.iter().map(Self::size).sum(),
            _ => 8,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Int,
    Bool,
    Text,
    /// Text that would cost too much to escape.
    LongText,
    Bytes,
}

pub struct Rows<'a> {
    pub(super) columns: &'static [(&'static str, Kind)],
    pub(super) cells: Vec<Cell<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(columns: &'static [(&'static str, Kind)]) -> Self {
        Self { columns, cells: Vec::new() }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell<'a>>) {
        self.cells.extend(row);
        debug_assert_eq!(self.cells.len() % self.columns.len(), 0);
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub(super) fn names(&self) -> String {
        self.columns.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }

    pub fn insert_into(self, table: &str) -> Sql<'a> {
        // Without a WHERE, SQLite reads a following ON CONFLICT as a join.
        sql!(
            format!("INSERT INTO culvert.{table} ({}) SELECT * FROM ? WHERE TRUE", self.names()),
            self
        )
    }

    /// Where the first `keys` columns match a row, sets each other column to `value(column)`.
    fn upsert_into(self, table: &str, keys: usize, value: impl Fn(&str) -> String) -> Sql<'a> {
        let (keys, others) = self.columns.split_at(keys);
        let keys: Vec<_> = keys.iter().map(|(name, _)| *name).collect();
        let sets: Vec<_> =
            others.iter().map(|(name, _)| format!("{name} = {}", value(name))).collect();
        let update = format!("ON CONFLICT ({}) DO UPDATE SET {}", keys.join(", "), sets.join(", "));
        self.insert_into(table).then(sql!(update))
    }

    pub fn replace_into(self, table: &str, keys: usize) -> Sql<'a> {
        self.upsert_into(table, keys, |column| format!("excluded.{column}"))
    }

    pub fn add_into(self, table: &str, keys: usize) -> Sql<'a> {
        self.upsert_into(table, keys, |column| format!("{table}.{column} + excluded.{column}"))
    }

    pub fn delete_from(self, table: &str) -> Sql<'a> {
        sql!(
            format!("DELETE FROM culvert.{table} WHERE ({}) IN (SELECT * FROM ?)", self.names()),
            self
        )
    }
}

macro_rules! cells {
    ($($type:ty => |$value:ident| $cell:expr;)*) => {
        $(impl<'a> From<$type> for Cell<'a> {
            fn from($value: $type) -> Self {
                $cell
            }
        })*
    };
}

cells! {
    i64 => |value| Self::Int(Some(value));
    u32 => |value| Self::Int(Some(value.into()));
    usize => |value| Self::Int(Some(value.try_into().unwrap_or(i64::MAX)));
    Option<i64> => |value| Self::Int(value);
    MessageId => |value| Self::Int(Some(value.0));
    jiff::Timestamp => |value| Self::Int(Some(value.as_millisecond()));
    bool => |value| Self::Bool(value);
    &'a str => |value| Self::Text(Some(value.into()));
    &'a Name => |value| Self::Text(Some((**value).into()));
    String => |value| Self::Text(Some(value.into()));
    Option<&'a str> => |value| Self::Text(value.map(Cow::from));
    Option<String> => |value| Self::Text(value.map(Cow::from));
    Option<&'a [u8]> => |value| Self::Bytes(value);
    &[MessageId] => |value| Self::Ids(value.iter().map(|id| id.0).collect());
    Rows<'a> => |value| Self::Rows(value);
}

/// Numbers the parameters of `template` and binds them. `list` binds ids and rows, whose form differs
/// by database, and writes what stands for them; their first number is given.
pub(super) fn render<'a, A: sqlx::Arguments>(
    template: &str,
    parameters: &'a [Cell<'a>],
    list: impl Fn(&Cell<'_>, usize, &mut A, &mut String) -> Result<(), BoxDynError>,
) -> Result<(String, A), BoxDynError>
where
    bool: Bind<'a, A::Database>,
    Option<i64>: Bind<'a, A::Database>,
    Option<&'a str>: Bind<'a, A::Database>,
    Option<&'a [u8]>: Bind<'a, A::Database>,
{
    let (mut text, mut arguments, mut pieces) = (String::new(), A::default(), template.split('?'));
    for (cell, piece) in parameters.iter().zip(&mut pieces) {
        text += piece;
        let number = arguments.len() + 1;
        match cell {
            Cell::Int(value) => arguments.add(*value)?,
            Cell::Bool(value) => arguments.add(*value)?,
            Cell::Text(value) => arguments.add(value.as_deref())?,
            Cell::Bytes(value) => arguments.add(*value)?,
            Cell::Ids(_) | Cell::Rows(_) => {
                list(cell, number, &mut arguments, &mut text)?;
                continue;
            }
        }
        text += &format!("${number}");
    }
    text.extend(pieces);
    Ok((text, arguments))
}

pub(super) trait Bind<'q, D: sqlx::Database>: sqlx::Encode<'q, D> + sqlx::Type<D> {}

impl<'q, D: sqlx::Database, T: sqlx::Encode<'q, D> + sqlx::Type<D>> Bind<'q, D> for T {}
