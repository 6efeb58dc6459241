//! A push as a sender's rules see it, and what they make of it.

use bytes::Bytes;
use hyper::{
    HeaderMap, Response,
    header::{self, AsHeaderName, HeaderName, HeaderValue},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use super::{Cause, Refusal};
use crate::channel::{Content, Facts, Format, intake::SenderId};

pub struct Push {
    pub head: Parts,
    /// After any Content-Encoding is undone.
    pub body: Bytes,
    /// As it came, if that differs. Some senders sign before they compress, and some after.
    pub encoded: Option<Bytes>,
}

impl Push {
    /// Unless it is missing, empty or not UTF-8.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        str::from_utf8(self.head.headers.get(name)?.as_bytes()).ok().filter(|it| !it.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.header(name).ok_or_else(|| Cause::NoHeader.because(format!("no {name} header")))
    }

    /// The attempt, from a header that counts the earlier ones.
    pub fn attempt_after(&self, name: &str) -> Option<u64> {
        self.header(name)?.parse::<u64>().ok()?.checked_add(1)
    }

    pub fn signed_bodies(&self) -> impl Iterator<Item = &[u8]> {
        self.encoded.as_deref().into_iter().chain([&*self.body])
    }

    pub fn content_type(&self) -> Option<&str> {
        self.head.headers.get(header::CONTENT_TYPE)?.to_str().ok().filter(|it| !it.is_empty())
    }

    /// Reads the body as JSON, whatever type it declares.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, String> {
        let content = Content::new(Format::Json, self.body.clone(), self.content_type());
        content.parse().map_err(|error| error.to_string())
    }

    /// The whole body as the message.
    pub fn whole(&self) -> Item {
        let content_type = self.content_type().map(str::to_owned);
        Item { body: Some(self.body.clone()), content_type, ..Item::default() }
    }

    /// The whole body, to become a dead letter that says why its envelope cannot be opened.
    pub fn unopened(&self, why: String) -> Item {
        let mut item = self.whole();
        item.facts.envelope_error = Some(crate::channel::text::excerpt(&why, 300));
        item
    }
}

/// One message of a push.
#[derive(Default)]
pub struct Item {
    /// `None` for an envelope with nothing in it.
    pub body: Option<Bytes>,
    pub content_type: Option<String>,
    /// What the sender's protocol says the body is. A channel's own `format` wins.
    pub format: Option<Format>,
    pub id: Option<SenderId>,
    pub facts: Facts,
}

impl Item {
    /// With an id that the sender gives to no other message.
    pub fn with_id(self, id: Option<&str>) -> Self {
        Self { id: id.map(SenderId::new), ..self }
    }

    /// Where the id is unique only among messages that agree on `scope`.
    pub fn within(self, scope: &[&[u8]]) -> Self {
        Self { id: self.id.map(|id| id.within(scope)), ..self }
    }

    pub fn with_type(mut self, event_type: Option<&str>) -> Self {
        self.facts.event_type = event_type.map(str::to_owned);
        self
    }

    pub fn with_attempt(mut self, attempt: Option<u64>) -> Self {
        self.facts.attempt = attempt;
        self
    }
}

pub enum Opened {
    /// To be stored together or not at all.
    Messages(Vec<Item>),
    /// For a sender that gives the answer a meaning of its own, once the message is stored.
    Answered(Box<Item>, Response<Bytes>),
    /// Nothing is stored.
    Handshake(Response<Bytes>),
}

impl From<Item> for Opened {
    fn from(item: Item) -> Self {
        Self::Messages(vec![item])
    }
}

/// A 200 with these headers and this body.
pub fn answer(headers: &[(&'static str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    headers.iter().for_each(|(name, value)| set(response.headers_mut(), name, value));
    response
}

pub fn json_answer(name: &str, value: &str) -> Response<Bytes> {
    answer(&[("content-type", "application/json")], serde_json::json!({name: value}).to_string())
}

pub(super) fn set(headers: &mut HeaderMap, name: &'static str, value: &str) {
    headers.extend(HeaderValue::try_from(value).map(|it| (HeaderName::from_static(name), it)));
}
