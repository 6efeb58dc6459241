//! `slack`: a Slack app's events, which are JSON, and its commands and interactions, which are forms.

use async_trait::async_trait;
use hyper::header::HeaderName;
use serde_json::Value;

use crate::{
    channel::Format,
    push::{
        Draft, Item, Opened, Push, Refusal, SecretSettings, Sender, Source,
        request::{answer, json_answer},
        signed::Signed,
    },
    signature::{Scheme, Stamp},
};

pub fn source(settings: SecretSettings) -> Result<Source, String> {
    let scheme = Scheme {
        prefix: "v0=".into(),
        signed: "v0:{timestamp}:{body}".into(),
        stamp: Some(Stamp::Header(HeaderName::from_static("x-slack-request-timestamp"))),
        ..Scheme::in_header(HeaderName::from_static("x-slack-signature"))
    };
    Ok(Source { has_forms: true, ..Source::new(None, Slack(settings.signed(scheme)?)) })
}

struct Slack(Signed);

#[async_trait]
impl Sender for Slack {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let is_form = push.body.first().is_some_and(u8::is_ascii_alphabetic);
        let field = |wanted: &str| {
            let mut fields = form_urlencoded::parse(&push.body);
            fields.find(|(name, _)| name == wanted).map(|(_, value)| value)
        };
        if is_form && field("ssl_check").is_some_and(|it| it == "1") {
            return Ok(Opened::Handshake(answer(&[], "")));
        }
        self.0.verify(push, "")?;
        if is_form {
            let payload: Value =
                field("payload").and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
            let (id, command) = (field("trigger_id"), field("command"));
            let item = Item { format: Some(Format::Form), ..push.whole() }
                .with_id(id.as_deref().or(payload["trigger_id"].as_str()))
                .within(&[&push.body])
                .with_type(command.as_deref().or(payload["type"].as_str()));
            // Slack would show any body to the user.
            return Ok(Opened::Answered(item.into(), answer(&[], "")));
        }
        let body: Value = push.json().unwrap_or_default();
        if let Some(challenge) =
            body["challenge"].as_str().filter(|_| body["type"] == "url_verification")
        {
            return Ok(Opened::Handshake(json_answer("challenge", challenge)));
        }
        let item = push.whole().with_id(body["event_id"].as_str());
        let item = item.with_type(body["event"]["type"].as_str().or(body["type"].as_str()));
        Ok(item.with_attempt(push.attempt_after("x-slack-retry-num").or(Some(1))).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        self.0.imitate(draft);
        Ok(())
    }
}
