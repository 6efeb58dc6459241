//! `shopify`: a Shopify webhook. Its newer deliveries have the same headers without `X-`.

use async_trait::async_trait;
use hyper::header::HeaderName;

use crate::{
    push::{Draft, Opened, Push, Refusal, SecretSettings, Sender, Source, signed::Signed},
    signature::{Encoding, Scheme},
};

const ID: &str = "x-shopify-webhook-id";
const TOPIC: &str = "x-shopify-topic";

pub fn source(settings: SecretSettings) -> Result<Source, String> {
    let header = HeaderName::from_static("x-shopify-hmac-sha256");
    let older =
        settings.signed(Scheme { encoding: Encoding::Base64, ..Scheme::in_header(header) })?;
    let mut newer = older.clone();
    newer.scheme.header = HeaderName::from_static("shopify-hmac-sha256");
    Ok(Source::new(None, Shopify { older, newer }))
}

struct Shopify {
    older: Signed,
    newer: Signed,
}

#[async_trait]
impl Sender for Shopify {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let is_newer = push.header(&self.newer.scheme.header).is_some();
        if is_newer { &self.newer } else { &self.older }.verify(push, "")?;
        let header = |name: &str| push.header(name).or(push.header(name.trim_start_matches("x-")));
        let mut item = push.whole().with_id(header(ID)).with_type(header(TOPIC));
        item.facts.note("shop", header("x-shopify-shop-domain"));
        Ok(item.into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        draft.put_id_in(ID);
        draft.put_type_in(TOPIC);
        self.older.imitate(draft);
        Ok(())
    }
}
