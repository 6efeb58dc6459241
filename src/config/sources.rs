//! The kinds of source.

use schemars::JsonSchema;
use serde::Deserialize;

use super::queues::{self, Broker};
use crate::{
    channel::Format,
    pull::{Polling, Puller},
    push::{
        GoogleSettings, HttpSource, SecretSettings, Source, Surroundings, TokenSettings, senders::*,
    },
    setting::Span,
};

pub enum Feed {
    Push(Source),
    Pull(Puller),
    None,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Http(HttpSource),
    Hmac(hmac::Settings),
    Jwt(jwt::Settings),
    IronmqPush(TokenSettings),
    Pubsub(GoogleSettings),
    CloudTasks(GoogleSettings),
    Sns(sns::Settings),
    EventGrid(TokenSettings),
    Cloudevents(TokenSettings),
    Qstash(qstash::Settings),
    StandardWebhooks(SecretSettings),
    Github(SecretSettings),
    Gitlab(gitlab::Settings),
    Stripe(SecretSettings),
    Slack(SecretSettings),
    Shopify(SecretSettings),
    Twilio(twilio::Settings),
    Ironmq(Pulled<queues::IronMq>),
    Sqs(Pulled<queues::Sqs>),
    Rabbitmq(Pulled<queues::RabbitMq>),
    Nats(Pulled<queues::Nats>),
    Redis(Pulled<queues::Redis>),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Pulled{B}")]
pub struct Pulled<B> {
    #[serde(rename = "$kind")]
    broker: B,
    /// The first pause after a receive that gives nothing and does not wait. `1s` by default.
    poll_interval: Option<Span>,
    /// The most messages to receive at a time. By default as many as the broker allows.
    batch_size: Option<std::num::NonZero<u32>>,
}

impl<B: Broker> Pulled<B> {
    fn feed(self, around: &Surroundings, format: Option<Format>) -> Result<Feed, String> {
        let mut polling = Polling::default();
        polling.interval = self.poll_interval.map_or(polling.interval, |it| it.0);
        polling.batch_size = self.batch_size.map_or(polling.batch_size, |it| it.get() as usize);
        if polling.interval.is_zero() {
            return Err("poll_interval must be more than 0".into());
        }
        let queue = self.broker.open(around.folder, true)?;
        Ok(Feed::Pull(Puller { queue, polling, format: format.unwrap_or_default() }))
    }
}

impl SourceKind {
    pub fn build(self, around: &Surroundings, format: Option<Format>) -> Result<Feed, String> {
        let mut source = match self {
            Self::Http(it) => http::source(it),
            Self::Hmac(it) => hmac::source(it, around),
            Self::Jwt(it) => jwt::source(it, around),
            Self::IronmqPush(it) => ironmq::source(it),
            Self::Pubsub(it) => pubsub::source(it, around),
            Self::CloudTasks(it) => cloud_tasks::source(it, around),
            Self::Sns(it) => sns::source(it),
            Self::EventGrid(it) => event_grid::source(it),
            Self::Cloudevents(it) => cloudevents::source(it),
            Self::Qstash(it) => qstash::source(it, around),
            Self::StandardWebhooks(it) => standard_webhooks::source(it),
            Self::Github(it) => github::source(it),
            Self::Gitlab(it) => gitlab::source(it),
            Self::Stripe(it) => stripe::source(it),
            Self::Slack(it) => slack::source(it),
            Self::Shopify(it) => shopify::source(it),
            Self::Twilio(it) => twilio::source(it, around),
            Self::Ironmq(it) => return it.feed(around, format),
            Self::Sqs(it) => return it.feed(around, format),
            Self::Rabbitmq(it) => return it.feed(around, format),
            Self::Nats(it) => return it.feed(around, format),
            Self::Redis(it) => return it.feed(around, format),
        }?;
        source.format = format;
        Ok(Feed::Push(source))
    }
}
