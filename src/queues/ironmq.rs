//! IronMQ's REST API, version 3.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{Method, Request, header};
use percent_encoding::utf8_percent_encode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Queue, QueueMessage, support};
use crate::{
    channel::{BuildError, Mask, StepError, text::IN_URLS},
    net::{Endpoint, tls::Tls},
};

const LONG_POLL_SECONDS: u64 = 30;
const MAX_BATCH: usize = 100;
const MAX_ANSWER_BYTES: usize = 192 << 20;
/// For what takes one call a message.
const CALLS_AT_ONCE: usize = 8;

/// Where an [`IronMq`] queue is.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IronMqSettings {
    /// The scheme and host, such as `https://mq-aws-us-east-1-1.iron.io`.
    pub url: String,
    /// The project's id.
    pub project: String,
    /// The queue's name.
    pub queue: String,
    /// The project's token.
    pub token: String,
    /// How long a message is reserved. 60 seconds by default, and at least 30.
    #[serde(deserialize_with = "support::span")]
    #[schemars(with = "Option<String>")]
    pub lease: Option<Duration>,
    /// Certificates of your own.
    pub tls: Tls,
}

/// An IronMQ pull queue.
pub struct IronMq {
    endpoint: Endpoint,
    path: String,
    token: String,
    lease: Duration,
}

impl IronMq {
    /// Checks the settings. It connects when it is first used.
    pub fn new(settings: IronMqSettings) -> Result<Self, BuildError> {
        let IronMqSettings { url, project, queue, token, lease, tls } = settings;
        support::required(&[
            ("url", &url),
            ("project", &project),
            ("queue", &queue),
            ("token", &token),
        ])?;
        let [project, queue] = [&project, &queue].map(|it| utf8_percent_encode(it.trim(), IN_URLS));
        let timeout = Duration::from_secs(LONG_POLL_SECONDS + 10);
        Ok(Self {
            endpoint: Endpoint::new(url.try_into()?, &tls, timeout, MAX_ANSWER_BYTES)?,
            path: format!("/3/projects/{project}/queues/{queue}"),
            token: token.trim().to_owned(),
            lease: support::lease_within(lease, 60, [30, 86_400])?,
        })
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value, StepError> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.path))
            .header(header::AUTHORIZATION, format!("OAuth {}", self.token))
            .header(header::CONTENT_TYPE, "application/json");
        let answer = self.endpoint.call(request.body(body.to_string().into())?).await?;
        let (status, body) = (answer.status(), serde_json::from_slice::<Value>(answer.body()));
        match body {
            Ok(body) if status.is_success() => Ok(body),
            Err(_) if status.is_success() => Err(StepError::unknown("the answer is not JSON")),
            body => {
                let said = Mask::new([&*self.token], 1)
                    .apply(body.unwrap_or_default()["msg"].as_str().unwrap_or_default());
                Err(StepError::of_status(status.as_u16(), &said))
            }
        }
    }

    /// Gives nothing if the reservation has ended, in which case the message comes again.
    async fn on_message(
        &self,
        method: Method,
        receipt: &str,
        action: &str,
        mut body: Value,
    ) -> Result<Option<Value>, StepError> {
        let (id, reservation) = parts(receipt);
        body["reservation_id"] = reservation.into();
        let path = format!("/messages/{}{action}", utf8_percent_encode(id, IN_URLS));
        match self.call(method, &path, body).await {
            Err(error) if is_stale(&error) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

/// A message's id and its reservation's.
fn parts(receipt: &str) -> (&str, &str) {
    receipt.split_once(' ').unwrap_or_default()
}

fn is_stale(error: &StepError) -> bool {
    matches!(error.0.receipt.http_status, Some(403 | 404))
}

fn message(entry: &Value) -> Option<QueueMessage> {
    // An id is a number or a string, by the server's version.
    let id = entry["id"]
        .as_u64()
        .map(|it| it.to_string())
        .or(entry["id"].as_str().map(str::to_owned))?;
    Some(QueueMessage {
        receipt: format!("{id} {}", entry["reservation_id"].as_str()?),
        id: Some(id),
        attempt: entry["reserved_count"].as_u64().and_then(|it| it.try_into().ok()),
        ..QueueMessage::new(entry["body"].as_str()?.to_owned())
    })
}

#[async_trait]
impl Queue for IronMq {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        let wanted = json!({"n": max.min(MAX_BATCH), "timeout": self.lease.as_secs(), "wait": LONG_POLL_SECONDS});
        let answer = self.call(Method::POST, "/reservations", wanted).await?;
        let messages =
            answer["messages"].as_array().and_then(|all| all.iter().map(message).collect());
        messages
            .ok_or_else(|| StepError::transient("the answer is not a list of reserved messages"))
    }

    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        // No chunk is empty: without ids, this call would clear the queue.
        for chunk in receipts.chunks(MAX_BATCH) {
            let ids = chunk
                .iter()
                .map(|it| parts(it))
                .map(|(id, it)| json!({"id": id, "reservation_id": it}));
            match self
                .call(Method::DELETE, "/messages", json!({"ids": Value::from_iter(ids)}))
                .await
            {
                // One reservation that has ended may have failed them all.
                Err(error) if is_stale(&error) => {
                    let deletes: Vec<_> = chunk
                        .iter()
                        .map(|it| self.on_message(Method::DELETE, it, "", json!({})))
                        .collect();
                    stream::iter(deletes)
                        .buffer_unordered(CALLS_AT_ONCE)
                        .try_collect::<Vec<_>>()
                        .await?;
                }
                answer => drop(answer?),
            }
        }
        Ok(())
    }

    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        let delay = json!({"delay": delay.as_secs_f64().round().min(604_800.0) as u64});
        self.on_message(Method::POST, receipt, "/release", delay).await.map(drop)
    }

    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError> {
        let touch = async |receipt: &mut String| {
            let timeout = json!({"timeout": self.lease.as_secs()});
            let answer = self.on_message(Method::POST, receipt, "/touch", timeout).await?;
            if let Some(renewed) = answer.unwrap_or_default()["reservation_id"].as_str() {
                *receipt = format!("{} {renewed}", parts(receipt).0);
            }
            Ok(())
        };
        // All are finished even if one fails, since an abandoned touch would lose its new receipt.
        let touches: Vec<_> = receipts
            .iter_mut()
            .map(|it| Box::pin(touch(it)) as futures_util::future::BoxFuture<_>)
            .collect();
        stream::iter(touches)
            .buffer_unordered(CALLS_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }

    async fn push(&self, message: QueueMessage) -> Result<(), StepError> {
        let answer = self
            .call(Method::POST, "/messages", json!({"messages": [{"body": message.text()?}]}))
            .await?;
        answer["ids"].get(0).map(drop).ok_or_else(|| StepError::unknown("the answer holds no id"))
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.lease)
    }

    fn max_batch(&self) -> usize {
        MAX_BATCH
    }
}
