//! RabbitMQ, over AMQP 0-9-1.

mod connection;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use lapin::{
    BasicProperties, Channel, Confirmation, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicNackOptions, BasicPublishOptions},
    types::{AMQPValue, FieldTable, ShortString},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Queue, QueueMessage, link::Link, support};
use crate::{
    channel::{BuildError, StepError},
    net::tls::Tls,
};
use connection::{Role, Server};

const DEFAULT_PREFETCH: u16 = 500;
const LONG_POLL: Duration = Duration::from_secs(30);
/// Well within the half hour for which the server waits for an acknowledgement.
const LONGEST_DELAY: Duration = Duration::from_secs(600);
const MAX_NAME_BYTES: usize = 255;
const PERSISTENT: u8 = 2;

/// Where a [`RabbitMq`] queue is. It must exist.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RabbitMqSettings {
    /// `amqp://user:password@host:5672/vhost`, or `amqps://…`.
    pub url: String,
    /// The queue's name.
    pub queue: String,
    /// The exchange to push to, in place of the queue itself.
    pub exchange: String,
    /// How many messages may be out unacknowledged. 500 by default.
    pub prefetch: Option<std::num::NonZero<u16>>,
    /// Certificates of your own.
    pub tls: Tls,
}

/// A RabbitMQ queue.
pub struct RabbitMq {
    server: Arc<Server>,
    queue: String,
    exchange: String,
    prefetch: u16,
    consuming: Link<Subscription>,
    /// The last that was made. Receipts of earlier ones are void, since their messages were requeued.
    current: Mutex<Option<Arc<Subscription>>>,
    publishing: Link<Channel>,
}

struct Subscription {
    number: u64,
    channel: Channel,
    /// `None` once the server has ended it.
    deliveries: tokio::sync::Mutex<Option<Consumer>>,
    /// The tags that were received and are not settled.
    open: Mutex<std::collections::BTreeSet<u64>>,
}

impl RabbitMq {
    /// Checks the settings. It connects when it is first used.
    pub fn new(settings: RabbitMqSettings) -> Result<Self, BuildError> {
        let RabbitMqSettings { url, queue, exchange, prefetch, tls } = settings;
        support::required(&[("url", &url), ("queue", &format!("{queue}{exchange}"))])?;
        if queue.len().max(exchange.len()) > MAX_NAME_BYTES {
            return Err("a name cannot be longer than 255 bytes".to_owned().into());
        }
        Ok(Self {
            server: Server::shared(&url, tls.pems()?)?,
            queue,
            exchange,
            prefetch: prefetch.map_or(DEFAULT_PREFETCH, u16::from),
            consuming: Link::default(),
            current: None.into(),
            publishing: Link::default(),
        })
    }

    async fn subscribe(&self) -> Result<Subscription, StepError> {
        let channel = self.server.channel(Role::Consuming).await?;
        channel.basic_qos(self.prefetch, Default::default()).await?;
        let consumer = channel.basic_consume(
            short(&self.queue)?,
            "".into(),
            Default::default(),
            Default::default(),
        );
        let deliveries = Some(consumer.await?).into();
        Ok(Subscription { number: fastrand::u64(..), channel, deliveries, open: Mutex::default() })
    }

    fn tags(&self, receipts: &[String]) -> Option<(Arc<Subscription>, Vec<u64>)> {
        let current = self.current.lock().clone()?;
        let prefix = format!("{} ", current.number);
        let tags =
            receipts.iter().filter_map(|it| it.strip_prefix(&prefix)?.parse().ok()).collect();
        Some((current, tags))
    }
}

fn short(text: &str) -> Result<ShortString, StepError> {
    let too_long = || StepError::permanent("a routing key or name cannot be longer than 255 bytes");
    (text.len() <= MAX_NAME_BYTES).then(|| text.into()).ok_or_else(too_long)
}

fn json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::LongString(it) => String::from_utf8_lossy(it.as_bytes()).into(),
        AMQPValue::FieldArray(it) => it.as_slice().iter().map(json).collect(),
        AMQPValue::FieldTable(it) => {
            it.inner().iter().map(|(name, it)| (name.as_str(), json(it))).collect()
        }
        // Any other serializes as a map from its type to its value.
        other => serde_json::json!(other)
            .as_object()
            .and_then(|it| it.values().next().cloned())
            .unwrap_or_default(),
    }
}

fn text(value: &AMQPValue) -> String {
    match json(value) {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn message(delivery: Delivery, subscription: u64) -> QueueMessage {
    let properties = &delivery.properties;
    let headers = properties.headers().iter().flat_map(FieldTable::inner);
    let named = [
        ("correlation_id", properties.correlation_id()),
        ("reply_to", properties.reply_to()),
        ("type", properties.kind()),
    ];
    let named = named
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value.as_ref()?.to_string())));
    let compression = properties
        .content_encoding()
        .as_ref()
        .filter(|it| matches!(it.as_str(), "gzip" | "deflate" | "br" | "zstd"));
    let mut message = QueueMessage {
        id: properties.message_id().as_ref().map(ToString::to_string),
        content_type: properties.content_type().as_ref().map(ToString::to_string),
        attributes: named
            .chain(headers.map(|(name, value)| (name.to_string(), text(value))))
            .collect(),
        unreadable: compression.map(|it| format!("the body is compressed with {it}")),
        route: Some(delivery.routing_key.to_string()),
        receipt: format!("{subscription} {}", delivery.delivery_tag),
        ..QueueMessage::new(delivery.data)
    };
    let earlier = message.attributes.get("x-delivery-count").and_then(|it| it.parse::<u32>().ok());
    message.attempt =
        earlier.map(|it| it.saturating_add(1)).or((!delivery.redelivered).then_some(1));
    message
}

#[async_trait]
impl Queue for RabbitMq {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        let alive = |it: &Subscription| {
            it.channel.status().connected()
                && it.deliveries.try_lock().map_or(true, |it| it.is_some())
        };
        let subscription = self.consuming.get(alive, self.subscribe()).await?;
        let is_new = self
            .current
            .lock()
            .replace(subscription.clone())
            .is_none_or(|it| it.number != subscription.number);
        let mut deliveries = subscription.deliveries.lock().await;
        let Some(consumer) = &mut *deliveries else { return Ok(Vec::new()) };
        // A short first wait tells the caller soon that the server is there.
        let wait = if is_new { Duration::from_millis(200) } else { LONG_POLL };
        let first = match tokio::time::timeout(wait, consumer.next()).await {
            Err(_) => return Ok(Vec::new()),
            Ok(Some(Ok(first))) => first,
            Ok(end) => {
                *deliveries = None;
                let why = end
                    .and_then(Result::err)
                    .map_or("the server ended the subscription".into(), |it| it.to_string());
                return Err(StepError::transient(why));
            }
        };
        let ready = std::iter::from_fn(|| consumer.next().now_or_never()??.ok());
        let all: Vec<_> = [first].into_iter().chain(ready).take(max.max(1)).collect();
        subscription.open.lock().extend(all.iter().map(|it| it.delivery_tag));
        Ok(all.into_iter().map(|it| message(it, subscription.number)).collect())
    }

    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        let Some((subscription, mut tags)) = self.tags(receipts) else { return Ok(()) };
        let first_open = {
            let mut open = subscription.open.lock();
            // A tag that is settled twice closes the channel.
            tags.retain(|tag| open.remove(tag));
            open.first().copied().unwrap_or(u64::MAX)
        };
        // One frame settles all that came before the first that is still open.
        let (before, after): (Vec<_>, Vec<_>) = tags.into_iter().partition(|tag| *tag < first_open);
        let acks = before
            .into_iter()
            .max()
            .map(|tag| (tag, true))
            .into_iter()
            .chain(after.into_iter().map(|tag| (tag, false)));
        let acks = acks.map(|(tag, multiple)| {
            subscription.channel.basic_ack(tag, BasicAckOptions { multiple })
        });
        futures_util::future::try_join_all(acks.collect::<Vec<_>>()).await?;
        Ok(())
    }

    /// The server would hand it out again at once, so the delay passes here, within the prefetch limit.
    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        let Some((subscription, tags)) = self.tags(&[receipt.into()]) else { return Ok(()) };
        let Some(&tag) = tags.first() else { return Ok(()) };
        let subscription = Arc::downgrade(&subscription);
        let requeue = async move {
            let subscription = subscription.upgrade()?;
            let options = BasicNackOptions { requeue: true, multiple: false };
            // It stays open until the frame is out, or an `ack` of later ones could cover it.
            let sent = subscription.channel.basic_nack(tag, options).await;
            subscription.open.lock().remove(&tag);
            sent.ok()
        };
        if delay.is_zero() {
            requeue.await;
        } else {
            tokio::spawn(tokio::time::sleep(delay.min(LONGEST_DELAY)).then(|()| requeue));
        }
        Ok(())
    }

    async fn extend(&self, _: &mut [String]) -> Result<(), StepError> {
        Ok(())
    }

    async fn push(&self, message: QueueMessage) -> Result<(), StepError> {
        let mut headers = FieldTable::default();
        for (name, value) in &message.attributes {
            headers.insert(short(name)?, AMQPValue::LongString(value.as_str().into()));
        }
        let mut properties =
            BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers);
        if let Some(id) = &message.id {
            properties = properties.with_message_id(short(id)?);
        }
        if let Some(content_type) = &message.content_type {
            properties = properties.with_content_type(short(content_type)?);
        }
        let route = short(message.route.as_deref().unwrap_or(&self.queue))?;
        let open = async {
            let channel = self.server.channel(Role::Publishing).await?;
            channel.confirm_select(Default::default()).await?;
            Ok(channel)
        };
        let channel = self.publishing.get(|it| it.status().connected(), open).await?;
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let sent = channel.basic_publish(
            short(&self.exchange)?,
            route,
            options,
            &message.body,
            properties,
        );
        match sent.await.map_err(StepError::unknown)?.await.map_err(StepError::unknown)? {
            Confirmation::Ack(None) => Ok(()),
            Confirmation::Ack(Some(_)) => Err(StepError::rejected("the message reaches no queue")),
            _ => Err(StepError::transient("the server did not take the message")),
        }
    }

    fn lease(&self) -> Option<Duration> {
        None
    }

    /// Half, so that the server sends more while these are handled.
    fn max_batch(&self) -> usize {
        usize::from(self.prefetch).div_ceil(2)
    }
}
