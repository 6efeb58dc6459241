//! Reads the API's replies in place, so that payloads keep their digits and their order.

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// Whatever is missing reads as null.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a RawValue);

impl<'a> Json<'a> {
    pub fn entries(self) -> impl Iterator<Item = (String, Self)> {
        let entries: IndexMap<String, &RawValue> =
            serde_json::from_str(self.0.get()).unwrap_or_default();
        entries.into_iter().map(|(key, value)| (key, Self(value)))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        serde_json::from_str::<Vec<&RawValue>>(self.0.get())
            .unwrap_or_default()
            .into_iter()
            .map(Self)
    }

    pub fn find(self, key: &str) -> Option<Self> {
        self.entries().find_map(|(other, value)| (other == key).then_some(value))
    }

    pub fn get(self, key: &str) -> Self {
        self.find(key).unwrap_or(Self(RawValue::NULL))
    }

    /// A string as it is, null as nothing, and anything else as JSON.
    pub fn text(self, key: &str) -> String {
        let json = self.get(key).0.get();
        serde_json::from_str::<Option<String>>(json)
            .map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
    }

    pub fn number(self, key: &str) -> u64 {
        serde_json::from_str::<f64>(self.get(key).0.get()).unwrap_or_default() as u64
    }

    /// The value as one line of JSON.
    pub fn line(self) -> String {
        self.0.get().replace(['\r', '\n'], "").replace('\t', " ")
    }

    /// A time, as its distance from now.
    pub fn age(self, key: &str) -> String {
        let Ok(time) = self.text(key).parse::<jiff::Timestamp>() else { return String::new() };
        let age = jiff::Timestamp::now().duration_since(time).as_secs();
        if age < 0 {
            format!("in {}", span(age.unsigned_abs()))
        } else {
            format!("{} ago", span(age.unsigned_abs()))
        }
    }
}

/// In its largest unit.
pub fn span(seconds: u64) -> String {
    let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m")]
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}
