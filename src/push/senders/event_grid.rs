//! `event_grid`: an Azure Event Grid subscription, in its own schema or as CloudEvents.

use async_trait::async_trait;
use hyper::Method;
use serde_json::Value;

use crate::{
    channel::Format,
    push::{
        Draft, Item, Opened, Push, Refusal, Sender, Source, TokenSettings,
        event::{self, Object},
        request::{answer, json_answer},
    },
};

const VALIDATION: &str = "Microsoft.EventGrid.SubscriptionValidationEvent";

pub fn source(settings: TokenSettings) -> Result<Source, String> {
    // The handshake needs the token too, since Event Grid drops the events that a wrong one loses.
    Ok(Source::new(settings.token()?, EventGrid).also_taking(&[Method::OPTIONS]))
}

struct EventGrid;

#[async_trait]
impl Sender for EventGrid {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        if push.head.method == Method::OPTIONS {
            return Ok(Opened::Handshake(event::consent(push)));
        }
        if push.header("aeg-event-type") == Some("SubscriptionDeletion") {
            return Ok(Opened::Handshake(answer(&[], "")));
        }
        let items = match push.header("ce-id") {
            Some(_) => vec![event::binary(push).unwrap_or_else(|why| push.unopened(why))],
            None => event::each(push, open_event),
        };
        if let [Item { body: Some(data), facts, .. }] = &items[..]
            && facts.event_type.as_deref() == Some(VALIDATION)
            && let Some(code) =
                serde_json::from_slice::<Value>(data).unwrap_or_default()["validationCode"].as_str()
        {
            return Ok(Opened::Handshake(json_answer("validationResponse", code)));
        }
        let attempt = push.attempt_after("aeg-delivery-count");
        Ok(Opened::Messages(items.into_iter().map(|it| it.with_attempt(attempt)).collect()))
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        event::imitate(draft);
        Ok(())
    }
}

fn open_event(mut event: Object) -> Result<Item, String> {
    if event.contains_key("specversion") {
        return event::structured(event);
    }
    let body = event.shift_remove("data").map(|it| it.get().to_owned().into());
    let item = Item { body, format: Some(Format::Json), ..Item::default() };
    event::described(item, event::attributes(event)?, ["topic", "eventType"])
}
