//! Shows messages only as their channel's `redact` allows.

use crate::{
    channel::{Content, Format, Mask, Record},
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
        if record.has_hidden_values() {
            record.body_discarded = true;
            (record.key, record.edit) = (None, None);
            record.parts.values_mut().for_each(|part| part.context = None);
            record.message.content = Content::new(Format::Text, "", None);
        }
        record
    }

    /// The values of a record that may not be shown.
    pub async fn mask_of(&self, record: &Record) -> Mask {
        match self.routes.get(record.message.channel()).map(|route| &route.redaction) {
            Some(Some(redaction)) => redaction.mask_of(record).await,
            None if record.has_hidden_values() => Mask::Everything,
            _ => Mask::Nothing,
        }
    }

    /// Whether its bytes as they are may be given only on explicit request.
    pub fn needs_reveal(&self, record: &Record) -> bool {
        let route = self.routes.get(record.message.channel());
        route.map_or_else(|| record.has_hidden_values(), |route| route.redaction.is_some())
    }
}
