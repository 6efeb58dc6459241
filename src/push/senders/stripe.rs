//! `stripe`: a Stripe webhook endpoint. Its key is the whole `whsec_…` text, not decoded.

use async_trait::async_trait;
use hyper::header::HeaderName;
use serde::Deserialize;

use crate::{
    push::{Draft, Opened, Push, Refusal, SecretSettings, Sender, Source, signed::Signed},
    signature::{Scheme, Stamp},
};

pub fn source(settings: SecretSettings) -> Result<Source, String> {
    let is_api_key = |it: &str| ["sk_", "rk_", "pk_"].iter().any(|prefix| it.starts_with(prefix));
    if settings.secret.as_ref().is_some_and(|it| it.iter().any(is_api_key)) {
        return Err(
            "this is an API key; give the endpoint's signing secret, which starts with whsec_"
                .into(),
        );
    }
    let scheme = Scheme {
        prefix: "v1=".into(),
        signed: "{timestamp}.{body}".into(),
        stamp: Some(Stamp::Item("t=".into())),
        ..Scheme::in_header(HeaderName::from_static("stripe-signature"))
    };
    Ok(Source::new(None, Stripe(settings.signed(scheme)?)))
}

#[derive(Default, Deserialize)]
struct Event {
    id: Option<String>,
    r#type: Option<String>,
}

struct Stripe(Signed);

#[async_trait]
impl Sender for Stripe {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        self.0.verify(push, "")?;
        let event: Event = push.json().unwrap_or_default();
        Ok(push.whole().with_id(event.id.as_deref()).with_type(event.r#type.as_deref()).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        self.0.imitate(draft);
        Ok(())
    }
}
