//! `log`: writes each message to the server's log.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;

use crate::{
    channel::{Context, Deliver, Receipt, StepError, Trace, text},
    expr::Redaction,
};

const MAX_CONTENT_BYTES: usize = 8 << 10;

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "LogDestination")]
pub struct Settings {}

pub struct Log(pub Option<Arc<Redaction>>);

#[async_trait]
impl Deliver for Log {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        let message = cx.message();
        let content = match &self.0 {
            Some(redaction) => &redaction.content(message.content(), &cx.hidden).await,
            None => message.content(),
        };
        let content = match content.text() {
            Ok(text) => text::excerpt(&text, MAX_CONTENT_BYTES),
            Err(_) => format!("({} bytes that are not text)", content.bytes().len()),
        };
        let destination = cx.target.as_ref().map(|(name, _)| &**name);
        let trace_id = Trace::id_in(message);
        // As a field, so that line breaks and terminal codes in it are escaped.
        tracing::info!(channel = message.channel(), destination, id = %message.id(), trace_id, content, "message");
        Ok(Receipt::default())
    }
}
