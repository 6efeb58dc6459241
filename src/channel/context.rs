//! What a step sees and may change.

use std::{any::Any, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{Content, Fields, Format, Message, Name, StepError, mask::Mask};

/// The content in parsed form, kept so that consecutive steps parse it once.
pub(crate) type View = Arc<dyn Any + Send + Sync>;

/// A message as the steps so far have left it, with the properties they share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    pub(crate) message: Message,
    pub(crate) properties: Fields,
    /// The format that the message arrived in.
    pub(crate) arrived_as: Format,
    /// Whether the content differs from the original, and so must be stored to be sent again.
    pub(crate) changed: bool,
    /// The message's redacted values, which no stored error or answer may quote.
    #[serde(default, skip_serializing_if = "Mask::is_nothing")]
    pub(crate) hidden: Mask,
    #[serde(skip)]
    pub(crate) view: Option<View>,
    /// The destination being sent to, and the generation of its idempotency key.
    #[serde(skip)]
    pub(crate) target: Option<(Name, u32)>,
    /// After this, another node may have taken the delivery over.
    #[serde(skip)]
    pub(crate) lease_ends: Option<tokio::time::Instant>,
}

impl Context {
    /// The context in which `message` meets its first processor.
    pub fn new(message: Message) -> Self {
        let arrived_as = message.content.format();
        let properties = Fields::default();
        Self {
            message,
            properties,
            arrived_as,
            changed: false,
            hidden: Mask::Nothing,
            view: None,
            target: None,
            lease_ends: None,
        }
    }

    /// For running an expression on content alone.
    pub(crate) fn of(content: &Content) -> Self {
        Self::new(Message::new(content.clone()))
    }

    /// The message, with the changes made so far.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Reads the content into a Rust type.
    pub fn content<T: DeserializeOwned>(&self) -> Result<T, StepError> {
        self.message.content.parse()
    }

    /// Replaces the content with `value` as JSON. In a message that arrived as text, a string stays text.
    pub fn set_content(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), StepError> {
        self.set_json(Content::json(value)?.bytes().clone());
        Ok(())
    }

    pub(crate) fn set_json(&mut self, json: Bytes) {
        self.set_raw_content(Content::replacement(self.arrived_as, json));
    }

    /// Replaces the content with any bytes.
    pub fn set_raw_content(&mut self, content: Content) {
        self.message.content = content;
        self.changed = true;
        self.view = None;
    }

    /// All properties.
    pub fn properties(&self) -> &Fields {
        &self.properties
    }

    /// A property that an earlier step set.
    pub fn property<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StepError> {
        self.properties.get(name)
    }

    /// Sets a property for later steps.
    pub fn set_property(&mut self, name: &str, value: impl Serialize) -> Result<(), StepError> {
        self.properties.set(name, value)
    }

    /// One entry of the message's metadata.
    pub fn metadata<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StepError> {
        self.message.metadata.get(name)
    }

    /// Sets one entry of the message's metadata.
    pub fn set_metadata(&mut self, name: &str, value: impl Serialize) -> Result<(), StepError> {
        self.message.metadata.set(name, value)
    }

    /// A UUID for this message at this destination, by which a receiver can drop a repeat.
    ///
    /// It stays the same across retries and crashes. A replay keeps it if an earlier outcome was
    /// unknown, and gets a new one after definite refusals, which receivers cache.
    pub fn idempotency_key(&self) -> String {
        let mut hash = Sha256::new();
        hash.update(self.message.id.0.to_be_bytes());
        hash.update(self.message.nonce.to_be_bytes());
        if let Some((destination, generation)) = &self.target {
            hash.update(generation.to_be_bytes());
            hash.update(destination.as_bytes());
        }
        let hash = hash.finalize();
        let key = uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash[index]));
        key.as_uuid().hyphenated().encode_lower(&mut [0; 36]).to_owned()
    }

    /// To call just before the first byte goes out, since the process may have been frozen meanwhile.
    pub(crate) fn check_lease(&self) -> Result<(), StepError> {
        match self.lease_ends {
            Some(end) if end <= tokio::time::Instant::now() => {
                Err(StepError::transient("the send could not start in time"))
            }
            _ => Ok(()),
        }
    }

    /// About how many bytes of memory this holds.
    pub(crate) fn size(&self) -> usize {
        self.message.size() + self.properties.as_json().len()
    }
}
