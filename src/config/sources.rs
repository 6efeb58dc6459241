//! The kinds of source.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::push::{
    GoogleSettings, HttpSource, SecretSettings, Source, Surroundings, TokenSettings, senders::*,
};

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
}

impl SourceKind {
    pub fn build(self, around: &Surroundings) -> Result<Source, String> {
        match self {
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
        }
    }
}
