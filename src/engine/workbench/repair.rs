//! New content for a message: given whole, or made by a jq patch.

use bytes::Bytes;

use crate::{
    channel::{Content, Format, Record, StepError},
    engine::Engine,
    expr::Expression,
};

#[derive(Clone, Debug)]
pub enum Repair {
    /// JSON, in which masked values stand for the true ones.
    Content(Bytes),
    /// Runs on the original or its latest edit.
    Patch(Expression),
}

impl Engine {
    /// The content to run in place of the record's own.
    pub(super) async fn repaired(
        &self,
        record: &Record,
        repair: &Repair,
    ) -> Result<Content, String> {
        let mut start = record.start();
        let redaction =
            self.routes.get(record.message.channel()).and_then(|route| route.redaction.clone());
        let mask = self.mask_of(record).await;
        let json = match (repair, redaction) {
            (Repair::Patch(patch), _) => patch
                .transform(&mut start)
                .await
                .and_then(|()| unless_a_slip(start.message.content)),
            (Repair::Content(json), Some(redaction)) => {
                redaction
                    .unmask(
                        Content::new(Format::Json, json.clone(), None),
                        &start.message.content,
                        &mask,
                    )
                    .await
            }
            (Repair::Content(json), None) => Ok(Content::new(Format::Json, json.clone(), None)),
        };
        let original = &record.message.content;
        let edit = json.and_then(|json| original.rewritten(json.to_json()?));
        edit.map_err(|error| mask.apply(&error.to_string()))
    }
}

/// `==` for `=`, or a mistyped path, would otherwise be delivered in place of every letter.
fn unless_a_slip(patched: Content) -> Result<Content, StepError> {
    match &patched.to_json()?[..] {
        b"true" | b"false" | b"null" => Err(StepError::permanent(format!(
            "the patch gives {} for the whole message; to change a field, write it like .region = \"eu\"",
            patched.lossy_text(),
        ))),
        _ => Ok(patched),
    }
}
