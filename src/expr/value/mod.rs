//! JSON values as expressions see them: metered, with numbers' digits and keys' order kept.

mod access;
mod arithmetic;
mod containers;
mod order;
pub mod read;
mod text;
mod unread;
pub mod write;

use std::sync::Arc;

pub use containers::{Array, Object};
pub use jaq_json::Num;
pub use text::Text;

pub type Error = jaq_core::Error<Value>;
pub type Outcome = Result<Value, Error>;

/// Longer integers keep their digits but calculate as floats, since big arithmetic is quadratic.
const MAX_INTEGER_DIGITS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Num(Num),
    Str(Text),
    Arr(Arc<Array>),
    Obj(Arc<Object>),
}

impl Value {
    /// A number from its literal, which it writes again digit for digit.
    fn number(literal: &str) -> Self {
        let integer = literal.len() <= MAX_INTEGER_DIGITS
            && literal != "-0"
            && !literal.contains(['.', 'e', 'E']);
        let exact = integer.then(|| Num::from_str_radix(literal, 10)).flatten();
        Self::Num(exact.unwrap_or_else(|| Num::Dec(Arc::new(literal.to_owned()))))
    }

    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Str(Text::copy(text.as_ref()))
    }

    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let mut object = Object::default();
        for (key, value) in entries {
            object.insert(Text::copy(key.as_bytes()), value);
        }
        object.into()
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Num(_) => "number",
            Self::Str(_) => "string",
            Self::Arr(_) => "array",
            Self::Obj(_) => "object",
        }
    }

    /// At least the levels of nesting inside.
    fn depth(&self) -> usize {
        match self {
            Self::Arr(array) => array.depth(),
            Self::Obj(object) => object.depth(),
            _ => 0,
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<isize> for Value {
    fn from(value: isize) -> Self {
        Self::Num(Num::Int(value))
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Num(Num::from_integral(value))
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Num(Num::Float(value))
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        Self::text(value)
    }
}

impl From<Array> for Value {
    fn from(value: Array) -> Self {
        Self::Arr(Arc::new(value))
    }
}

impl From<Object> for Value {
    fn from(value: Object) -> Self {
        Self::Obj(Arc::new(value))
    }
}

impl From<jaq_core::val::Range<Self>> for Value {
    fn from(range: jaq_core::val::Range<Self>) -> Self {
        let bounds = [("start", range.start), ("end", range.end)];
        Self::object(bounds.map(|(name, bound)| (name, bound.unwrap_or_default())))
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        let mut array = Array::default();
        items.into_iter().for_each(|item| array.push(item));
        array.into()
    }
}
