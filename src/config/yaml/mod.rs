//! YAML as a tree that remembers its lines, with `${VARIABLES}` filled in after parsing, so that a
//! secret may hold any character and every error can say where it is.

mod deserialize;
mod parse;
mod variables;

use std::fmt;

use serde::{Deserialize, de};

pub use parse::parse;
pub use variables::{Environment, Filled};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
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
    /// The text, and how it was written if variables changed it.
    Scalar(String, Option<String>),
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

impl Node {
    pub fn read<T: de::DeserializeOwned>(&self) -> Result<T, Error> {
        deserialize::read(self)
    }

    fn text(&self) -> Option<&str> {
        if let Value::Scalar(text, _) = &self.value { Some(text) } else { None }
    }
}
