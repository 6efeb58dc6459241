//! Reads settings types from the tree. The type decides what a scalar is, so `token: 0123` stays text.
//!
//! Every struct refuses unknown keys. A field renamed to `$kind` takes the keys that are not
//! other fields', as an enum or a struct: that is how "the kind is the key" sits beside common settings.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor, value::MapAccessDeserializer};

use super::{Error, Node, Place, Value};

const KIND: &str = "$kind";

pub fn read<T: DeserializeOwned>(node: &Node) -> Result<T, Error> {
    Reader::new(node).seed(std::marker::PhantomData)
}

#[derive(Clone)]
struct Reader {
    node: Node,
    /// For an enum, the other keys that could have been meant.
    siblings: &'static [&'static str],
}

impl Reader {
    fn new(node: &Node) -> Self {
        Self { node: node.clone(), siblings: &[] }
    }

    fn text(place: Place, text: &str) -> Self {
        Self::new(&Node { place, value: Value::Scalar(text.to_owned(), None, false) })
    }

    /// Reads this node, and gives an error its place. An error that quotes a value which came from
    /// a variable quotes the variable instead.
    fn seed<'de, S: de::DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let place = self.node.place;
        let filled = match &self.node.value {
            Value::Scalar(text, Some(written), _) if !text.is_empty() => {
                Some((format!("{text:?}"), format!("{written:?}")))
            }
            _ => None,
        };
        seed.deserialize(self).map_err(|error| Error {
            place: error.place.or(Some(place)),
            message: filled
                .iter()
                .fold(error.message, |message, (text, written)| message.replace(text, written)),
        })
    }

    fn scalar(&self, expected: &str) -> Result<&str, Error> {
        self.node.text().ok_or_else(|| self.mismatch(expected))
    }

    fn mismatch(&self, expected: &str) -> Error {
        de::Error::custom(match &self.node.value {
            Value::Null => format!("expected {expected}, but there is no value"),
            Value::Scalar(..) => format!("expected {expected}, but this is a single value"),
            Value::List(_) => format!(
                "expected {expected}, but this is a list; text that starts with `[` needs quotes"
            ),
            Value::Map(_) => format!(
                "expected {expected}, but this is a map; text that starts with `{{` or holds `: ` needs quotes"
            ),
        })
    }

    fn number<T: std::str::FromStr>(&self, expected: &str) -> Result<T, Error> {
        let text = self.scalar(expected)?;
        text.trim()
            .replace('_', "")
            .parse()
            .map_err(|_| de::Error::custom(format!("expected {expected}, not {text:?}")))
    }

    fn entries(self) -> Result<Vec<(Node, Node)>, Error> {
        match self.node.value {
            Value::Null => Ok(Vec::new()),
            Value::Map(entries) => Ok(entries),
            _ => Err(self.mismatch("keys with values")),
        }
    }
}

fn unknown(what: &str, key: &Node, valid: &[&str]) -> Error {
    let name = key.text().unwrap_or_default();
    let valid: Vec<_> = valid.iter().copied().filter(|it| *it != KIND).collect();
    let closeness = |it: &&str| strsim::jaro_winkler(&name.to_lowercase(), &it.to_lowercase());
    let nearest =
        valid.iter().copied().max_by(|left, right| closeness(left).total_cmp(&closeness(right)));
    key.place.error(match nearest {
        Some(nearest) if closeness(&nearest) > 0.8 => {
            format!("unknown {what} {name:?}; did you mean `{nearest}`?")
        }
        Some(_) => format!("unknown {what} {name:?}; valid here: {}", valid.join(", ")),
        None => format!("unknown {what} {name:?}; this takes no settings"),
    })
}

struct Children(std::vec::IntoIter<Reader>);

impl<'de> de::SeqAccess<'de> for Children {
    type Error = Error;

    fn next_element_seed<S: de::DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|child| child.seed(seed)).transpose()
    }
}

/// Keys and values in turn.
impl<'de> de::MapAccess<'de> for Children {
    type Error = Error;

    fn next_key_seed<S: de::DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: de::DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_key_seed(seed)?.ok_or_else(|| de::Error::custom("a key has no value"))
    }
}

fn children(readers: impl IntoIterator<Item = Reader>) -> Children {
    Children(Vec::from_iter(readers).into_iter())
}

macro_rules! integers {
    ($($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.visit_u64(self.number("a whole number, 0 or more")?)
        })*
    };
}

impl<'de> Deserializer<'de> for Reader {
    type Error = Error;

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 char bytes byte_buf unit unit_struct tuple ignored_any
    }
    integers! { deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Scalar(text, ..) => visitor.visit_string(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scalar("true or false")? {
            text if ["true", "yes", "on"].contains(&&*text.trim().to_lowercase()) => {
                visitor.visit_bool(true)
            }
            text if ["false", "no", "off"].contains(&&*text.trim().to_lowercase()) => {
                visitor.visit_bool(false)
            }
            text => Err(de::Error::custom(format!("expected true or false, not {text:?}"))),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.number("a number")?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.scalar("text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    /// A key with nothing after it is not the same as no key: `when:` alone must not pass everything.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let text = match (name, &self.node.value) {
            ("$json", _) => self.node.to_json(),
            // Braces that came from a variable, as in a secret, start no expression.
            ("$template", Value::Scalar(text, Some(written), _)) if !written.contains("{{") => {
                text.replace("{{", r#"{{ "{{" }}"#)
            }
            _ => return visitor.visit_newtype_struct(self),
        };
        visitor.visit_newtype_struct(Self::text(self.node.place, &text))
    }

    /// Only [`At`](super::At).
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let place = self.node.place;
        let entry = |name, number: usize| {
            (Self::text(place, name).node, Self::text(place, &number.to_string()).node)
        };
        let value = Value::Map(vec![entry("line", place.line), entry("column", place.column)]);
        visitor.visit_seq(children([Self::new(&Node { place, value }), self]))
    }

    /// A single value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(match &self.node.value {
            Value::Null => children([]),
            Value::Scalar(..) => children([self]),
            Value::List(items) => children(items.iter().map(Self::new)),
            Value::Map(_) => {
                return Err(de::Error::custom("expected a list; start each item with `- `"));
            }
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(children(
            self.entries()?.iter().flat_map(|(key, value)| [Self::new(key), Self::new(value)]),
        ))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let (place, siblings) = (self.node.place, self.siblings);
        let mut entries = self.entries()?;
        // Keys that start with `x-` are a place for anchors.
        entries.retain(|(key, _)| !key.text().is_some_and(|key| key.starts_with("x-")));
        let (known, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(key, _)| {
            key.text().is_some_and(|key| key != KIND && fields.contains(&key))
        });
        let mut readers: Vec<_> =
            known.iter().flat_map(|(key, value)| [Self::new(key), Self::new(value)]).collect();
        if fields.contains(&KIND) {
            let kind = Self { node: Node { place, value: Value::Map(others) }, siblings: fields };
            readers.extend([Self::text(place, KIND), kind]);
        } else if let Some((key, _)) = others.first() {
            return Err(unknown("key", key, &[fields, siblings].concat()));
        }
        visitor.visit_map(children(readers))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let (place, siblings) = (self.node.place, self.siblings);
        let (what, entries) = match self.node.text() {
            Some(_) => ("value", vec![(self.node, Node { place, value: Value::Null })]),
            None => ("key", self.entries()?),
        };
        let mut chosen = Vec::new();
        for (key, value) in &entries {
            let name = key.text().unwrap_or_default().trim();
            let variant = variants.iter().find(|variant| variant.eq_ignore_ascii_case(name));
            let variant =
                variant.ok_or_else(|| unknown(what, key, &[variants, siblings].concat()))?;
            chosen.extend([Self::text(key.place, variant), Self::new(value)]);
        }
        match &entries[..] {
            [] => Err(place.error(format!("expected one of: {}", variants.join(", ")))),
            [_] => visitor.visit_enum(MapAccessDeserializer::new(children(chosen))),
            [_, (second, _), ..] => Err(second
                .place
                .error(format!("only one of these may stand here: {}", variants.join(", ")))),
        }
    }
}
