//! Named JSON values: a message's metadata, or the properties that steps share.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::StepError;

/// A JSON object, kept as text so that numbers keep their digits and cloning costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(Option<Arc<str>>);

impl Fields {
    /// Takes the text of a JSON object that this crate wrote.
    pub(crate) fn from_json(object: &str) -> Self {
        Self(Some(object.into()))
    }

    /// The object as JSON text.
    pub fn as_json(&self) -> &str {
        self.0.as_deref().unwrap_or("{}")
    }

    /// The value under `name`, if there is one.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StepError> {
        let value = self.entries()?.get(name).map(|value| serde_json::from_str(value.get()));
        value.transpose().map_err(|error| StepError::permanent(format!("{name}: {error}")))
    }

    /// Sets the value under `name`.
    pub fn set(&mut self, name: &str, value: impl Serialize) -> Result<(), StepError> {
        let value = serde_json::value::to_raw_value(&value).map_err(StepError::permanent)?;
        let mut entries = self.entries()?;
        entries.insert(name.to_owned(), &value);
        self.0 = Some(serde_json::to_string(&entries)?.into());
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &str) -> Result<(), StepError> {
        let mut entries = self.entries()?;
        if entries.shift_remove(name).is_some() {
            self.0 = Some(serde_json::to_string(&entries)?.into());
        }
        Ok(())
    }

    fn entries(&self) -> Result<IndexMap<String, &RawValue>, StepError> {
        serde_json::from_str(self.as_json()).map_err(StepError::permanent)
    }
}

impl Serialize for Fields {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = IndexMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        let json = serde_json::to_string(&entries).map_err(serde::de::Error::custom)?;
        Ok(Self(Some(json.into())))
    }
}
