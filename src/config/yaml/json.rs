//! YAML as JSON, for settings that hold data.

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::{Node, Value};

/// Any value. Numbers keep their digits, and keys their order.
#[derive(Clone, schemars::JsonSchema)]
#[schemars(with = "serde_json::Value", inline)]
pub struct Json(pub Box<RawValue>);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "$json")]
        struct Text(String);
        RawValue::from_string(Text::deserialize(from)?.0).map(Self).map_err(de::Error::custom)
    }
}

impl Node {
    pub(super) fn to_json(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match &self.value {
            Value::Null => "null".into(),
            Value::Scalar(text, _, true) if ["true", "false"].contains(&&*text.to_lowercase()) => {
                text.to_lowercase()
            }
            Value::Scalar(text, _, true) if serde_json::from_str::<&RawValue>(text).is_ok() => {
                text.clone()
            }
            Value::Scalar(text, ..) => quoted(text),
            Value::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(Self::to_json)).join(","))
            }
            Value::Map(_) => {
                let entries = self
                    .entries()
                    .map(|(key, value)| format!("{}:{}", quoted(key), value.to_json()));
                format!("{{{}}}", Vec::from_iter(entries).join(","))
            }
        }
    }
}
