//! What a sender or queue says about a message, under the same names for all of them.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Fields;

/// The start of a message's metadata.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Facts {
    /// Why the content is a whole request or queue entry, and not the message inside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub envelope_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    /// From 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u64>,
    /// What the producer attached.
    #[serde(skip_serializing_if = "Map::is_empty", serialize_with = "without_credentials")]
    pub attributes: Map<String, Value>,
    /// What the carrier added, such as a topic.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub envelope: Map<String, Value>,
}

/// By fewer names than headers are, since attributes are mostly the producer's own data.
fn without_credentials<S: serde::Serializer>(
    attributes: &Map<String, Value>,
    to: S,
) -> Result<S::Ok, S::Error> {
    const ENDINGS: [&str; 8] = [
        "authorization",
        "apikey",
        "cookie",
        "credentials",
        "password",
        "secret",
        "signature",
        "token",
    ];
    let masked = Value::from(super::mask::PLACEHOLDER);
    to.collect_map(attributes.iter().map(|(name, value)| {
        let plain = name.to_lowercase().replace(['-', '_'], "");
        (name, if ENDINGS.iter().any(|it| plain.ends_with(it)) { &masked } else { value })
    }))
}

impl Facts {
    pub fn note(&mut self, name: &str, value: Option<impl Into<Value>>) {
        self.envelope.extend(value.map(|value| (name.to_owned(), value.into())));
    }

    pub fn envelope_error_in(metadata: &Fields) -> Option<String> {
        let first = metadata.as_json().starts_with(r#"{"envelope_error":"#);
        first.then(|| metadata.get("envelope_error").ok()).flatten()?
    }
}
