//! NATS JetStream, with a durable pull consumer.

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_nats::{
    ConnectOptions, HeaderMap, HeaderName, HeaderValue, ServerAddr,
    connection::State,
    jetstream::{
        self,
        consumer::{AckPolicy, PullConsumer, pull},
        context::{PublishError, PublishErrorKind},
    },
};
use async_trait::async_trait;
use futures_util::StreamExt;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{Queue, QueueMessage, link::Link, support};
use crate::{
    channel::{BuildError, StepError},
    net::tls::Tls,
    setting::read_text,
};

const LONG_POLL: Duration = Duration::from_secs(5);
/// Half of the unacknowledged messages that a consumer allows by default.
const MAX_BATCH: usize = 500;

/// Where a [`Nats`] stream is. It must exist.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NatsSettings {
    /// `nats://user:password@host:4222`, `nats://token@host` or `tls://…`. Commas separate several.
    pub url: String,
    /// The stream's name.
    pub stream: String,
    /// The durable consumer to receive with. It is made if it is missing.
    pub consumer: String,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// The ack wait of a consumer that is made. 30 seconds by default.
    #[serde(deserialize_with = "support::span")]
    #[schemars(with = "Option<String>")]
    pub lease: Option<Duration>,
    /// Certificates of your own.
    pub tls: Tls,
}

/// A JetStream stream.
pub struct Nats {
    servers: Vec<ServerAddr>,
    options: Box<dyn Fn() -> Result<ConnectOptions, StepError> + Send + Sync>,
    stream: String,
    consumer: String,
    /// The consumer's own, once that is known.
    lease: Mutex<Duration>,
    link: Link<Session>,
}

struct Session {
    client: async_nats::Client,
    context: jetstream::Context,
    consumer: OnceCell<PullConsumer>,
    only_subject: OnceCell<String>,
}

impl Nats {
    /// Checks the settings. It connects when it is first used.
    pub fn new(settings: NatsSettings) -> Result<Self, BuildError> {
        let NatsSettings { url, stream, consumer, credentials, lease, tls } = settings;
        support::required(&[("url", &url)])?;
        let servers: Result<Vec<ServerAddr>, _> =
            url.split(',').map(|it| it.trim().parse()).collect();
        let servers = servers
            .ok()
            .filter(|_| url.split(',').all(|it| it.contains("://") || !it.contains('/')));
        let servers = servers.ok_or_else(|| "`url` is not like nats://host:4222".to_owned())?;
        let decoded = |it: &str| percent_decode_str(it).decode_utf8_lossy().into_owned();
        let login =
            servers.first().map(|it| (it.username().map(decoded), it.password().map(decoded)));
        // The client logs its addresses.
        let servers = servers.into_iter().map(|server| {
            let mut url = server.into_inner();
            url.set_password(None).and(url.set_username("")).ok();
            ServerAddr::from_url(url).map_err(|error| error.to_string())
        });
        let servers = servers.collect::<Result<_, _>>()?;
        let credentials = credentials.as_deref().map(read_text).transpose()?;
        let (secure, tls) = (tls.ca.is_some() || tls.certificate.is_some(), tls.config(true)?);
        let options = move || {
            // It is this queue that reconnects, so that an outage is seen and reported.
            let options = ConnectOptions::new()
                .name("culvert")
                .max_reconnects(1)
                .ping_interval(Duration::from_secs(10));
            let options = options.tls_client_config(tls.clone());
            let options = if secure { options.require_tls(true) } else { options.tls_optional() };
            Ok(match (&credentials, login.clone()) {
                (Some(file), _) => options.credentials(file)?,
                (_, Some((Some(user), Some(password)))) => {
                    options.user_and_password(user, password)
                }
                (_, Some((Some(token), None))) => options.token(token),
                _ => options,
            })
        };
        let lease = support::lease_within(lease, 30, [1, 86_400])?.into();
        Ok(Self {
            servers,
            options: Box::new(options),
            stream,
            consumer,
            lease,
            link: Link::default(),
        })
    }

    async fn session(&self) -> Result<Arc<Session>, StepError> {
        let connect = async {
            let client = (self.options)()?.connect(&self.servers[..]).await?;
            let context = jetstream::new(client.clone());
            Ok(Session {
                client,
                context,
                consumer: OnceCell::new(),
                only_subject: OnceCell::new(),
            })
        };
        self.link.get(|it| it.client.connection_state() == State::Connected, connect).await
    }

    async fn pull(&self, session: &Session, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        let was_ready = session.consumer.initialized();
        let consumer = session.consumer.get_or_try_init(|| self.find_consumer(session)).await?;
        let limit =
            usize::try_from(consumer.cached_info().config.max_batch).ok().filter(|it| *it > 0);
        let mut batch = consumer
            .fetch()
            .max_messages(max.min(limit.unwrap_or(max)))
            .messages()
            .await?
            .collect::<Vec<_>>()
            .await;
        if batch.is_empty() && was_ready {
            // A request for more would wait until it had them all.
            batch = consumer
                .batch()
                .max_messages(1)
                .expires(LONG_POLL)
                .messages()
                .await?
                .collect()
                .await;
        }
        match batch.first() {
            Some(Err(error)) => Err(StepError::transient(error)),
            _ => Ok(batch.into_iter().flatten().filter_map(message).collect()),
        }
    }

    async fn find_consumer(&self, session: &Session) -> Result<PullConsumer, StepError> {
        let (durable_name, ack_wait) = (Some(self.consumer.clone()), *self.lease.lock());
        let config = pull::Config { durable_name, ack_wait, ..Default::default() };
        let consumer = session
            .context
            .get_stream(&self.stream)
            .await?
            .get_or_create_consumer(&self.consumer, config)
            .await?;
        let config = &consumer.cached_info().config;
        if config.ack_policy != AckPolicy::Explicit {
            return Err(StepError::permanent(
                "the consumer's ack policy must be explicit, or messages could be lost",
            ));
        }
        *self.lease.lock() = config.ack_wait;
        Ok(consumer)
    }

    async fn only_subject(&self, session: &Session) -> Result<String, StepError> {
        let stream =
            session.context.get_stream(&self.stream).await.map_err(StepError::transient)?;
        match &stream.cached_info().config.subjects[..] {
            [only] if !only.contains(['*', '>']) => Ok(only.clone()),
            _ => {
                Err(StepError::permanent("the stream has several subjects; name one as `subject`"))
            }
        }
    }

    async fn answer(&self, receipts: &[String], answer: String) -> Result<(), StepError> {
        let (session, answer) = (self.session().await?, bytes::Bytes::from(answer));
        for receipt in receipts {
            session.client.publish(receipt.clone(), answer.clone()).await?;
        }
        Ok(session.client.flush().await?)
    }
}

fn message(delivery: jetstream::Message) -> Option<QueueMessage> {
    let info = delivery.info().ok()?;
    let headers = delivery.headers.iter().flat_map(HeaderMap::iter);
    let joined =
        |all: &[HeaderValue]| all.iter().map(HeaderValue::as_str).collect::<Vec<_>>().join(", ");
    let mut message = QueueMessage {
        id: Some(format!("{}:{}", info.stream, info.stream_sequence)),
        // A stream that is made again numbers from 1.
        era: info.published.unix_timestamp_nanos() as i64,
        attempt: info.delivered.try_into().ok(),
        attributes: headers.map(|(name, values)| (name.to_string(), joined(values))).collect(),
        route: Some(delivery.subject.to_string()),
        receipt: delivery.reply.as_ref()?.to_string(),
        ..QueueMessage::new(delivery.payload.clone())
    };
    message.content_type = message.attributes.remove("Content-Type");
    Some(message)
}

fn unpublished(error: PublishError) -> StepError {
    match error.kind() {
        PublishErrorKind::MaxPayloadExceeded => StepError::rejected(error),
        PublishErrorKind::TimedOut | PublishErrorKind::BrokenPipe => StepError::unknown(error),
        // A stream is also not found while its server starts.
        _ => StepError::transient(error),
    }
}

#[async_trait]
impl Queue for Nats {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        let session = self.session().await?;
        let messages = self.pull(&session, max).await;
        if messages.is_err() {
            self.link.forget(&session).await;
        }
        messages
    }

    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        self.answer(receipts, "+ACK".into()).await
    }

    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        self.answer(&[receipt.into()], format!(r#"-NAK {{"delay":{}}}"#, delay.as_nanos())).await
    }

    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError> {
        self.answer(receipts, "+WPI".into()).await
    }

    async fn push(&self, message: QueueMessage) -> Result<(), StepError> {
        let session = self.session().await?;
        let subject = match message.route {
            Some(subject) => subject,
            None => {
                session.only_subject.get_or_try_init(|| self.only_subject(&session)).await?.clone()
            }
        };
        if subject.split('.').any(str::is_empty) || subject.len() > 1024 {
            return Err(StepError::permanent(
                "the subject has an empty part, or is longer than 1 KiB",
            ));
        }
        let stream = Some(self.stream.clone()).filter(|it| !it.is_empty());
        let own = [
            ("Nats-Msg-Id", message.id),
            ("Content-Type", message.content_type),
            ("Nats-Expected-Stream", stream),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let mut headers = HeaderMap::new();
        for (name, value) in message.attributes.into_iter().chain(own) {
            let name = name.parse::<HeaderName>().map_err(StepError::permanent)?;
            headers.insert(name, value.parse::<HeaderValue>().map_err(StepError::permanent)?);
        }
        let sent = session.context.publish_with_headers(subject, headers, message.body).await;
        sent.map_err(unpublished)?.await.map(drop).map_err(unpublished)
    }

    fn lease(&self) -> Option<Duration> {
        Some(*self.lease.lock())
    }

    fn max_batch(&self) -> usize {
        MAX_BATCH
    }
}
