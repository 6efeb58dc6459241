//! Amazon SQS, standard and FIFO, over its JSON protocol.

mod signer;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{Request, header};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Queue, QueueMessage, support};
use crate::{
    channel::{BuildError, StepError},
    net::{Endpoint, WebUrl, tls::Tls},
};

const LONG_POLL_SECONDS: u64 = 20;
const MAX_BATCH: usize = 10;
const MAX_ANSWER_BYTES: usize = 64 << 20;
const LONGEST_LEASE_SECONDS: u64 = 43_200;
const CALLS_AT_ONCE: usize = 8;

/// Where an [`Sqs`] queue is. Credentials come from the standard AWS chain.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SqsSettings {
    /// Such as `https://sqs.eu-west-1.amazonaws.com/123456789012/orders`. Requests go to its host.
    pub queue_url: String,
    /// By default the one in the URL, or else `AWS_REGION`.
    pub region: Option<String>,
    /// Used in place of the credential chain.
    pub keys: Option<AwsKeys>,
    /// The visibility timeout. 30 seconds by default.
    #[serde(deserialize_with = "support::span")]
    #[schemars(with = "Option<String>")]
    pub lease: Option<Duration>,
    /// Certificates of your own.
    pub tls: Tls,
}

/// An AWS access key.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct AwsKeys {
    /// Its id.
    pub access_key_id: String,
    /// Its secret.
    pub secret_access_key: String,
}

/// An Amazon SQS queue.
pub struct Sqs {
    endpoint: Endpoint,
    queue_url: String,
    signer: reqsign_core::Signer<reqsign_aws_v4::Credential>,
    lease: Duration,
    /// Whether the last receive gave messages of a FIFO queue, which hold back their groups.
    holds_groups: AtomicBool,
}

impl Sqs {
    /// Checks the settings. It connects when it is first used.
    pub fn new(
        SqsSettings { queue_url, region, keys, lease, tls }: SqsSettings,
    ) -> Result<Self, BuildError> {
        support::required(&[("queue_url", &queue_url)])?;
        let url = WebUrl::try_from(queue_url.clone())?;
        let mut labels = url.host().split('.').skip_while(|it| !matches!(*it, "sqs" | "sqs-fips"));
        let variable = |name| std::env::var(name).ok();
        let region = region
            .or(labels.nth(1).map(str::to_owned))
            .or_else(|| variable("AWS_REGION").or(variable("AWS_DEFAULT_REGION")))
            .unwrap_or("us-east-1".into());
        Ok(Self {
            endpoint: Endpoint::new(
                url,
                &tls,
                Duration::from_secs(LONG_POLL_SECONDS + 10),
                MAX_ANSWER_BYTES,
            )?,
            queue_url: queue_url.trim().to_owned(),
            holds_groups: false.into(),
            signer: signer::new(&region, keys),
            lease: support::lease_within(lease, 30, [1, LONGEST_LEASE_SECONDS])?,
        })
    }

    async fn call(&self, action: &str, mut body: Value) -> Result<Value, StepError> {
        body["QueueUrl"] = self.queue_url.clone().into();
        let body = body.to_string();
        let request = Request::post(self.endpoint.url.origin() + "/")
            .header(header::CONTENT_TYPE, "application/x-amz-json-1.0")
            .header("x-amz-target", format!("AmazonSQS.{action}"))
            .header("x-amz-content-sha256", hex::encode(Sha256::digest(&body)));
        let (mut head, ()) = request.body(())?.into_parts();
        let unsigned = |error| StepError::transient(format!("cannot get AWS credentials: {error}"));
        self.signer.sign(&mut head, None).await.map_err(unsigned)?;
        let answer = self.endpoint.call(Request::from_parts(head, body.into())).await?;
        let (status, body) = (answer.status(), serde_json::from_slice::<Value>(answer.body()));
        if status.is_success() {
            return body.map_err(|_| StepError::unknown("the answer is not JSON"));
        }
        let body = body.unwrap_or_default();
        let kind = body["__type"].as_str().and_then(|it| it.rsplit('#').next()).unwrap_or_default();
        // A wrong signature's message quotes the request, with its session token.
        let message =
            body["message"].as_str().or(body["Message"].as_str()).and_then(|it| it.lines().next());
        let said = format!("{kind} {}", message.unwrap_or_default());
        let passing = ["Throttl", "OverLimit", "ExpiredToken"].iter().any(|it| kind.contains(it));
        Err(if passing {
            StepError::transient(said)
        } else {
            StepError::of_status(status.as_u16(), &said)
        })
    }

    /// A batch call answers 200 even when entries fail. One whose receipt is stale comes again.
    async fn on_each(
        &self,
        action: &str,
        receipts: &[String],
        hide_for: Option<u64>,
    ) -> Result<(), StepError> {
        let entry = |(index, receipt): (usize, &String)| {
            let mut entry = json!({"Id": index.to_string(), "ReceiptHandle": receipt});
            hide_for.into_iter().for_each(|it| entry["VisibilityTimeout"] = it.into());
            entry
        };
        let batches =
            receipts.chunks(MAX_BATCH).map(|it| Value::from_iter(it.iter().enumerate().map(entry)));
        let calls: Vec<_> =
            batches.map(|entries| self.call(action, json!({"Entries": entries}))).collect();
        let answers: Vec<_> =
            stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
        let mut failed = answers.iter().filter_map(|it| it["Failed"].as_array()).flatten();
        match failed.find(|it| it["SenderFault"] != true) {
            Some(entry) => Err(StepError::transient(format!("{action} failed: {}", entry["Code"]))),
            None => Ok(()),
        }
    }
}

fn message(entry: &Value) -> Option<QueueMessage> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let attributes = entry["MessageAttributes"].as_object().into_iter().flatten();
    let attributes = attributes.filter_map(|(name, it)| {
        Some((name.clone(), text(&it["StringValue"]).or(text(&it["BinaryValue"]))?))
    });
    Some(QueueMessage {
        id: text(&entry["MessageId"]),
        receipt: text(&entry["ReceiptHandle"])?,
        attempt: entry["Attributes"]["ApproximateReceiveCount"]
            .as_str()
            .and_then(|it| it.parse().ok()),
        group: text(&entry["Attributes"]["MessageGroupId"]),
        attributes: attributes.collect(),
        ..QueueMessage::new(text(&entry["Body"])?)
    })
}

#[async_trait]
impl Queue for Sqs {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        // Some servers do not end a long poll when a group is freed.
        let wait = if self.holds_groups.load(Relaxed) { 1 } else { LONG_POLL_SECONDS };
        let wanted = json!({
            "MaxNumberOfMessages": max.min(MAX_BATCH),
            "WaitTimeSeconds": wait,
            "VisibilityTimeout": self.lease.as_secs(),
            "MessageSystemAttributeNames": ["ApproximateReceiveCount", "MessageGroupId"],
            "MessageAttributeNames": ["All"],
        });
        let answer = self.call("ReceiveMessage", wanted).await?;
        self.holds_groups
            .store(answer["Messages"][0]["Attributes"]["MessageGroupId"].is_string(), Relaxed);
        let messages: Option<_> =
            answer["Messages"].as_array().into_iter().flatten().map(message).collect();
        messages.ok_or_else(|| StepError::transient("the answer is not a list of messages"))
    }

    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        self.on_each("DeleteMessageBatch", receipts, None).await
    }

    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        let seconds = (delay.as_secs_f64().round() as u64).min(LONGEST_LEASE_SECONDS);
        self.on_each("ChangeMessageVisibilityBatch", &[receipt.into()], Some(seconds)).await
    }

    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError> {
        self.on_each("ChangeMessageVisibilityBatch", receipts, Some(self.lease.as_secs())).await
    }

    async fn push(&self, message: QueueMessage) -> Result<(), StepError> {
        let mut body = json!({"MessageBody": message.text()?});
        let fifo = self.queue_url.ends_with(".fifo");
        let group = message.group.or(fifo.then(|| "default".into()));
        let id = fifo.then(|| message.id.unwrap_or_else(|| format!("{:x}", fastrand::u128(..))));
        for (name, value) in [("MessageGroupId", group), ("MessageDeduplicationId", id)] {
            value.into_iter().for_each(|value| body[name] = value.into());
        }
        for (name, value) in message.attributes {
            body["MessageAttributes"][name] = json!({"DataType": "String", "StringValue": value});
        }
        let answer = self.call("SendMessage", body).await?;
        answer
            .get("MessageId")
            .map(drop)
            .ok_or_else(|| StepError::unknown("the answer holds no id"))
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.lease)
    }

    fn max_batch(&self) -> usize {
        MAX_BATCH
    }
}
