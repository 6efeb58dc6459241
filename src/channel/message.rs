//! What a channel receives.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Content, Fields, MessageId, Name, StepError, time};

/// An id, content and metadata.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub(crate) id: MessageId,
    /// Random, so that idempotency keys differ between installations that make the same id.
    #[serde(with = "super::digits")]
    pub(crate) nonce: i64,
    pub(crate) channel: Name,
    pub(crate) received_at: Timestamp,
    pub(crate) content: Content,
    pub(crate) metadata: Fields,
}

impl Message {
    /// A message with a new id and no metadata.
    pub fn new(content: Content) -> Self {
        Self::on(Name::default(), content, Fields::default())
    }

    pub(crate) fn on(channel: Name, content: Content, metadata: Fields) -> Self {
        let received_at = time::now();
        let (id, nonce) = (MessageId::local(received_at), fastrand::i64(..));
        Self { id, nonce, channel, received_at, content, metadata }
    }

    /// Adds one entry of metadata.
    pub fn with_metadata(mut self, name: &str, value: impl Serialize) -> Result<Self, StepError> {
        self.metadata.set(name, value)?;
        Ok(self)
    }

    /// The message's id.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// The channel that took the message; empty until one has.
    pub fn channel(&self) -> &str {
        &self.channel
    }

    /// When the message was made or received.
    pub fn received_at(&self) -> Timestamp {
        self.received_at
    }

    /// The message's bytes and their type.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// What is known about the message besides its content, such as `headers`.
    pub fn metadata(&self) -> &Fields {
        &self.metadata
    }

    /// About how many bytes of memory it takes to work on this.
    pub(crate) fn size(&self) -> usize {
        const OVERHEAD: usize = 512;
        OVERHEAD + self.metadata.as_json().len() + self.content.bytes().len()
    }
}

/// What [`Channel::execute`](super::Channel::execute) takes: a [`Message`], a [`Content`], or a
/// reference to anything that serializes to JSON.
pub trait IntoMessage {
    /// Makes the message.
    fn into_message(self) -> Result<Message, StepError>;
}

impl IntoMessage for Message {
    fn into_message(self) -> Result<Message, StepError> {
        Ok(self)
    }
}

impl IntoMessage for Content {
    fn into_message(self) -> Result<Message, StepError> {
        Ok(Message::new(self))
    }
}

impl<T: Serialize + ?Sized> IntoMessage for &T {
    fn into_message(self) -> Result<Message, StepError> {
        Content::json(self).map(Message::new)
    }
}
