//! What people did to a message.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{MessageId, Name, text, time};

const MAX_REASON_BYTES: usize = 500;

/// What was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventAction {
    /// Its dead deliveries were tried again.
    Replay,
    /// It got new content.
    Edit,
    /// It was finished, and was run again.
    Resend,
    /// It went to the trash.
    Clear,
    /// It came back from the trash.
    Restore,
    /// Its redacted fields were downloaded or exported.
    Reveal,
    /// It came from another store.
    Import,
}

/// One thing that was done to a message on request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Event {
    /// When.
    #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// What.
    pub action: EventAction,
    /// Why, in the words of whoever asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The job that did it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub job: Option<MessageId>,
    /// For a resend, the destinations that were finished and are tried again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "server", schema(value_type = Vec<String>))]
    pub destinations: Vec<Name>,
}

impl Event {
    pub(crate) fn new(action: EventAction, reason: Option<&str>, job: Option<MessageId>) -> Self {
        let reason = reason.map(|reason| text::excerpt(reason, MAX_REASON_BYTES));
        Self { at: time::now(), action, reason, job, destinations: Vec::new() }
    }
}
