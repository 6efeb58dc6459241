//! `pubsub`: a Google Pub/Sub push subscription, wrapped or unwrapped.

use async_trait::async_trait;
use base64::Engine;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    push::{
        Draft, GoogleSettings, Item, Opened, Push, Refusal, Sender, Source, Surroundings,
        google::Oidc,
    },
    signature::BASE64,
};

pub fn source(settings: GoogleSettings, around: &Surroundings) -> Result<Source, String> {
    let (token, oidc) = settings.proofs(around)?;
    Ok(Source::new(token, PubSub(oidc)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wrapper {
    message: Message,
    subscription: Option<String>,
    delivery_attempt: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    data: Option<String>,
    attributes: Option<Map<String, Value>>,
    message_id: Option<String>,
    /// Both spellings arrive together, so this cannot be an alias.
    #[serde(rename = "message_id")]
    same_id: Option<String>,
    publish_time: Option<String>,
    ordering_key: Option<String>,
}

struct PubSub(Oidc);

#[async_trait]
impl Sender for PubSub {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        self.0.verify(push).await?;
        let header = |name: &str| push.header(format!("x-goog-pubsub-{name}"));
        let wrapper = header("message-id").is_none().then(|| push.json::<Wrapper>().ok()).flatten();
        let has_id = |it: &Wrapper| it.message.message_id.is_some() || it.message.same_id.is_some();
        let Some(Wrapper { message, subscription, delivery_attempt }) = wrapper.filter(has_id)
        else {
            let item =
                Item { body: Some(push.body.clone()).filter(|it| !it.is_empty()), ..push.whole() };
            let facts = ["message-id", "subscription-name", "publish-time", "ordering-key"];
            return Ok(described(item, facts.map(header)));
        };
        let mut item = match message
            .data
            .filter(|it| !it.is_empty())
            .map(|it| BASE64.decode(it))
            .transpose()
        {
            Ok(body) => Item { body: body.map(Into::into), ..Item::default() },
            Err(_) => push.unopened("the message's `data` is not base64".into()),
        };
        item.facts.attributes = message.attributes.unwrap_or_default();
        let id = message.message_id.or(message.same_id);
        let facts = [&id, &subscription, &message.publish_time, &message.ordering_key];
        Ok(described(item.with_attempt(delivery_attempt), facts.map(Option::as_deref)))
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        let message = json!({"data": BASE64.encode(&draft.body), "messageId": draft.id});
        draft.body = json!({"message": message, "subscription": "culvert"}).to_string().into();
        draft.set("content-type", "application/json");
        self.0.imitate(draft)
    }
}

fn described(mut item: Item, [id, subscription, time, ordering_key]: [Option<&str>; 4]) -> Opened {
    item.facts.note("subscription", subscription);
    item.facts.note("publish_time", time);
    item.facts.note("ordering_key", ordering_key);
    // An id is unique only within its topic, and an emulator's start again from 1.
    let body = item.body.clone().unwrap_or_default();
    item.with_id(id).within(&[subscription.unwrap_or_default().as_bytes(), &body]).into()
}
