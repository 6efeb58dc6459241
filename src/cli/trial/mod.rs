//! Runs messages through a config with no server, no database and no network.

pub mod cases;
pub mod steps;

use std::{collections::HashMap, path::Path};

use hyper::{HeaderMap, Request};
use serde_json::value::RawValue;

use super::Failure;
use crate::{
    channel::{Channel, Content, Facts, Message, Name, PROCESSORS, Record, Rehearsed},
    config::{Config, Feed, Served, Steps},
    processors::lookup::ANSWERS,
    push::{Draft, Opened, Push, metadata},
};

pub fn load(file: &Path) -> Result<Config, Failure> {
    super::load(file, &Steps { offline: true, ..Steps::default() })
}

/// The channel of this name, or the only one that has a source.
pub fn channel<'a>(config: &'a Config, name: Option<&str>) -> Result<&'a Served, String> {
    let chosen =
        |it: &&Served| name.map_or(it.kind.is_some(), |name| it.hosted.channel.name() == name);
    if let [only] = config.channels.iter().filter(chosen).collect::<Vec<_>>()[..] {
        return Ok(only);
    }
    let names: Vec<_> = config.channels.iter().map(|it| it.hosted.channel.name()).collect();
    Err(format!("name one of the config's channels: {}", names.join(", ")))
}

/// A message, and what its sender would say about it.
pub struct Input {
    pub content: Content,
    pub event_type: Option<String>,
    pub headers: HeaderMap,
}

impl Input {
    pub fn draft(&self, url: String) -> Draft {
        let mut draft = Draft {
            url,
            headers: self.headers.clone(),
            body: self.content.bytes().clone(),
            id: uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes())
                .into_uuid()
                .to_string(),
            event_type: self.event_type.clone().unwrap_or("test".into()),
        };
        draft.set("content-type", self.content.content_type());
        draft
    }

    /// As the channel's source would have made it, where that can be imitated.
    pub async fn message(&self, served: &Served) -> Message {
        let name = &served.hosted.channel.0.name;
        self.through_source(name, &served.feed).await.unwrap_or_else(|| {
            let mut head = Request::new(()).into_parts().0;
            head.headers = self.headers.clone();
            let facts = Facts { event_type: self.event_type.clone(), ..Facts::default() };
            Message::on(name.clone(), self.content.clone(), metadata::of(&head, &facts, &[]))
        })
    }

    async fn through_source(&self, channel: &Name, feed: &Feed) -> Option<Message> {
        let Feed::Push(source) = feed else { return None };
        let mut draft = self.draft(format!("http://localhost/push/{channel}"));
        draft.set("host", "localhost");
        source.imitate(&mut draft).ok()?;
        let mut head = Request::post(draft.url).body(()).ok()?.into_parts().0;
        head.headers = draft.headers;
        let push = Push { head, body: draft.body, encoded: None };
        let item = match source.sender.open(&push).await.ok()? {
            Opened::Messages(mut items) => items.pop()?,
            Opened::Answered(item, _) => *item,
            Opened::Handshake(_) => return None,
        };
        Some(source.message(channel, &push.head, item).0.message)
    }
}

/// `answers` stand in for the lookups, by their names.
pub async fn run(
    channel: &Channel,
    message: Message,
    answers: HashMap<String, Box<RawValue>>,
) -> Rehearsed {
    let (record, start, options) = (Record::new(message), [PROCESSORS.into()], Default::default());
    ANSWERS.scope(answers, channel.rehearse(&record, &start, &options)).await
}

/// What expressions would see, on one line.
pub fn shown(content: &Content) -> String {
    let json = content.to_json().unwrap_or_else(|_| content.bytes().clone());
    String::from_utf8_lossy(&json).lines().map(str::trim).collect()
}
