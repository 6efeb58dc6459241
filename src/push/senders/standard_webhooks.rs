//! `standard_webhooks`: any sender of that specification, under its header names or Svix's.

use async_trait::async_trait;
use hyper::StatusCode;
use serde::Deserialize;

use crate::{
    push::{
        Draft, Opened, Push, Refusal, SecretSettings, Sender, Source, request::answer,
        signed::Signed,
    },
    signature::{Algorithm, Encoding, Keys, Scheme},
};

pub fn source(settings: SecretSettings) -> Result<Source, String> {
    let standard = settings.signed_with(Scheme::standard(), Keys::standard)?;
    let mut svix = standard.clone();
    svix.scheme = Scheme::standard_as(["svix-id", "svix-timestamp", "svix-signature"]);
    Ok(Source::new(None, StandardWebhooks { standard, svix }))
}

struct StandardWebhooks {
    standard: Signed,
    svix: Signed,
}

#[derive(Default, Deserialize)]
struct Event {
    r#type: Option<String>,
}

#[async_trait]
impl Sender for StandardWebhooks {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        if let Some((challenge, keys)) =
            push.header("webhook-challenge").zip(self.standard.keys.as_ref())
        {
            let keys = Keys::new(Algorithm::Sha256, keys.sign(&[b"wev-v1"]));
            let tags: Vec<_> = keys
                .sign(&[challenge.as_bytes()])
                .map(|tag| format!("v1,{}", Encoding::Base64.encode(tag.as_ref())))
                .collect();
            let mut response = answer(&[("webhook-challenge-response", &tags.join(" "))], "");
            *response.status_mut() = StatusCode::NO_CONTENT;
            return Ok(Opened::Handshake(response));
        }
        let signed = if push.header("svix-id").is_some() { &self.svix } else { &self.standard };
        signed.verify(push, "")?;
        let id = signed.scheme.id_header.as_ref().and_then(|name| push.header(name));
        let event: Event = push.json().unwrap_or_default();
        Ok(push.whole().with_id(id).with_type(event.r#type.as_deref()).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        self.standard.imitate(draft);
        Ok(())
    }
}
