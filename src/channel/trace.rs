//! W3C trace context, which passes from a message's sender to its destinations and into the logs.

use serde::Deserialize;

use super::Message;

const MAX_STATE_BYTES: usize = 512;

#[derive(Default, Deserialize)]
pub struct Trace {
    #[serde(default)]
    traceparent: String,
    tracestate: Option<String>,
}

impl Trace {
    /// From the sender's headers, or a queue's attributes, if it is well formed.
    pub fn of(message: &Message) -> Option<Self> {
        let metadata =
            Some(message.metadata()).filter(|it| it.as_json().contains("traceparent"))?;
        let found = ["attributes", "headers"]
            .into_iter()
            .filter_map(|name| metadata.get::<Self>(name).ok()?);
        found.into_iter().find(|trace| {
            let is_hex =
                trace.traceparent.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f' | b'-'));
            is_hex && trace.traceparent.split('-').map(str::len).eq([2, 32, 16, 2])
        })
    }

    pub fn id_in(message: &Message) -> Option<String> {
        Self::of(message)?.traceparent.split('-').nth(1).map(str::to_owned)
    }

    /// Names and values.
    pub fn fields(self) -> impl Iterator<Item = (&'static str, String)> {
        let fits = |it: &String| {
            (1..=MAX_STATE_BYTES).contains(&it.len()) && !it.contains(char::is_control)
        };
        let state = self.tracestate.filter(fits).map(|it| ("tracestate", it));
        [("traceparent", self.traceparent)].into_iter().chain(state)
    }
}
