//! `cloudevents`: CloudEvents 1.0 in binary, structured or batch mode.

use async_trait::async_trait;
use hyper::Method;

use crate::push::{Draft, Opened, Push, Refusal, Sender, Source, TokenSettings, event};

pub fn source(settings: TokenSettings) -> Result<Source, String> {
    let source = Source::new(settings.token()?, CloudEvents).also_taking(&[Method::OPTIONS]);
    // The specification's handshake carries no credentials.
    Ok(Source { open_handshake: true, ..source })
}

struct CloudEvents;

#[async_trait]
impl Sender for CloudEvents {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        if push.head.method == Method::OPTIONS {
            return Ok(Opened::Handshake(event::consent(push)));
        }
        let declared = push.content_type().unwrap_or_default().to_lowercase();
        // With no ce-id it cannot be binary, whatever its type says.
        if declared.starts_with("application/cloudevents") || push.header("ce-id").is_none() {
            return Ok(Opened::Messages(event::each(push, event::structured)));
        }
        Ok(event::binary(push).unwrap_or_else(|why| push.unopened(why)).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        event::imitate(draft);
        Ok(())
    }
}
