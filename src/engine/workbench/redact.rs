//! Shows messages only as their channel's `redact` allows.

use crate::{
    channel::{Content, Fields, Format, Mask, Record},
    engine::Engine,
};

impl Engine {
    /// The record as it may be shown.
    pub async fn redacted(&self, mut record: Record) -> Record {
        if let Some(route) = self.routes.get(record.message.channel()) {
            return match &route.redaction {
                Some(redaction) => redaction.record(record).await,
                None => record,
            };
        }
        // Its channel's paths are not known here, so if it had any, no content is shown.
        if self.needs_reveal(&record) {
            record.body_discarded = true;
            record.mask_texts(&Mask::Everything);
            record.message.metadata = Fields::default();
            (record.key, record.edit) = (None, None);
            record.parts.values_mut().for_each(|part| part.context = None);
            record.message.content = Content::new(Format::Text, "", None);
        }
        record
    }

    /// The values of a record that may not be shown.
    pub async fn mask_of(&self, record: &Record) -> Mask {
        match self.routes.get(record.message.channel()).map(|route| route.redaction.clone()) {
            Some(Some(redaction)) => redaction.mask_of(record).await,
            None if self.needs_reveal(record) => Mask::Everything,
            _ => Mask::Nothing,
        }
    }

    /// Whether its bytes as they are may be given only on explicit request.
    pub fn needs_reveal(&self, record: &Record) -> bool {
        let channel = record.message.channel();
        match self.routes.get(channel) {
            Some(route) => route.redaction.is_some(),
            None => record.has_hidden_values() || self.redacted_elsewhere.lock().contains(channel),
        }
    }
}
