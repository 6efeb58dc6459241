//! YAML as a tree that remembers its lines, with `${VARIABLES}` filled in after parsing, so that a
//! secret may hold any character and every error can say where it is.

mod deserialize;
mod json;
mod parse;
mod problems;
mod variables;

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, de};

pub use json::Json;
pub use parse::parse;
pub use problems::every_problem;
pub use variables::{Environment, Filled, Unset};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    place: Place,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Null,
    /// The text, how it was written if variables changed it, and whether it had no quotes.
    Scalar(String, Option<String>, bool),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub place: Option<Place>,
    pub message: String,
}

impl Place {
    pub fn error(self, message: impl fmt::Display) -> Error {
        Error { place: Some(self), message: message.to_string() }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { place: None, message: message.to_string() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("`{field}` is missing"))
    }
}

/// A setting with its place in the file.
#[derive(Debug, Deserialize)]
#[serde(rename = "$at")]
pub struct At<T>(pub Place, pub T);

impl<T: JsonSchema> JsonSchema for At<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl Node {
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Value::Map(entries) = &self.value { &entries[..] } else { &[] };
        entries.iter().filter_map(|(key, value)| Some((key.text()?, value)))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Tells whether a setting has changed.
    pub fn fingerprint(node: Option<&Self>) -> i64 {
        crate::channel::text::fingerprint(node.map(Self::to_json).unwrap_or_default().as_bytes())
    }

    pub fn read<T: de::DeserializeOwned>(&self) -> Result<T, Error> {
        deserialize::read(self)
    }

    fn text(&self) -> Option<&str> {
        if let Value::Scalar(text, ..) = &self.value { Some(text) } else { None }
    }
}
