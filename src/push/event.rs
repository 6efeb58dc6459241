//! CloudEvents 1.0 over HTTP, which `cloudevents` and `event_grid` both carry.

use base64::Engine;
use bytes::Bytes;
use hyper::Response;
use indexmap::IndexMap;
use serde_json::{Map, Value, value::RawValue};

use super::{Draft, Item, Push, request::answer};
use crate::{channel::Format, signature::BASE64};

pub type Object = IndexMap<String, Box<RawValue>>;

/// Consents to the sender's OPTIONS request.
pub fn consent(push: &Push) -> Response<Bytes> {
    let origin = push.header("webhook-request-origin").unwrap_or("*");
    answer(
        &[("webhook-allowed-origin", origin), ("webhook-allowed-rate", "*"), ("allow", "POST")],
        "",
    )
}

/// Opens each event of a body that holds one, or an array. One that cannot be opened stands alone.
pub fn each(push: &Push, open: fn(Object) -> Result<Item, String>) -> Vec<Item> {
    let whole: Box<RawValue> = match push.json() {
        Ok(whole) => whole,
        Err(why) => return vec![push.unopened(format!("this is not an event: {why}"))],
    };
    let events: Vec<&RawValue> = serde_json::from_str(whole.get()).unwrap_or(vec![&whole]);
    let item = |event: &RawValue| {
        let object =
            serde_json::from_str(event.get()).map_err(|_| "an event must be an object".into());
        object.and_then(open).unwrap_or_else(|why| {
            let body = Some(event.get().to_owned().into());
            Item { body, content_type: None, ..push.unopened(why) }
        })
    };
    // One more than the limit, so that the batch is refused.
    events.into_iter().take(super::MAX_BATCH + 1).map(item).collect()
}

/// An event in the JSON format.
pub fn structured(mut event: Object) -> Result<Item, String> {
    let (data, encoded) = (event.shift_remove("data"), event.shift_remove("data_base64"));
    let attributes = attributes(event)?;
    let declared = attributes.get("datacontenttype").and_then(Value::as_str);
    let is_json = declared.is_none_or(|it| it.to_lowercase().contains("json"));
    let text = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).ok();
    let present = |raw: &RawValue| raw.get() != "null";
    let (body, format) = match (data, encoded.filter(|it| present(it))) {
        (Some(data), Some(_)) if present(&data) => {
            return Err("the event has both `data` and `data_base64`".into());
        }
        (_, Some(encoded)) => {
            let bytes = text(&encoded).and_then(|it| BASE64.decode(it).ok());
            (Some(bytes.ok_or("the event's `data_base64` is not base64")?.into()), None)
        }
        (Some(data), None) => match text(&data).filter(|_| !is_json) {
            Some(text) => (Some(text.into()), None),
            None => (Some(data.get().to_owned().into()), Some(Format::Json)),
        },
        (None, None) => (None, None),
    };
    let content_type = declared.map(str::to_owned);
    described(
        Item { body, content_type, format, ..Item::default() },
        attributes,
        ["source", "type"],
    )
}

/// An event whose attributes are headers, and whose data is the body.
pub fn binary(push: &Push) -> Result<Item, String> {
    let mut attributes = Map::new();
    for name in push.head.headers.keys() {
        let Some((name, value)) = name.as_str().strip_prefix("ce-").zip(push.header(name)) else {
            continue;
        };
        let quoted = value.starts_with('"').then(|| serde_json::from_str::<String>(value).ok());
        let value = quoted.flatten().unwrap_or_else(|| value.to_owned());
        let decoded = percent_encoding::percent_decode_str(&value).decode_utf8();
        attributes
            .insert(name.into(), decoded.map_err(|_| format!("ce-{name} is not UTF-8"))?.into());
    }
    let body = Some(push.body.clone()).filter(|it| !it.is_empty());
    described(Item { body, ..push.whole() }, attributes, ["source", "type"])
}

/// Leaves out those that are null, which means unset.
pub fn attributes(event: Object) -> Result<Map<String, Value>, String> {
    let set = event.into_iter().filter(|(_, value)| value.get() != "null");
    let read = set.map(|(name, value)| serde_json::from_str(value.get()).map(|it| (name, it)));
    read.collect::<Result<_, _>>().map_err(|error| format!("an attribute cannot be read: {error}"))
}

/// Producers choose ids, and some reuse them, so a duplicate must have the same content too.
pub fn described(
    item: Item,
    mut attributes: Map<String, Value>,
    [source, event_type]: [&str; 2],
) -> Result<Item, String> {
    let mut take = |name| match attributes.remove(name) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        _ => Err(format!("the event has no `{name}`")),
    };
    let (id, event_type) = (take("id")?, take(event_type)?);
    let of = |name| attributes.get(name).and_then(Value::as_str).unwrap_or_default().as_bytes();
    let body = item.body.clone().unwrap_or_default();
    let item = item.with_id(Some(&id)).with_type(Some(&event_type));
    let mut item = item.within(&[of(source), of("subject"), event_type.as_bytes(), &body]);
    item.facts.attributes = attributes;
    Ok(item)
}

pub fn imitate(draft: &mut Draft) {
    draft.set("ce-specversion", "1.0");
    draft.set("ce-source", "culvert");
    draft.put_id_in("ce-id");
    draft.put_type_in("ce-type");
}
