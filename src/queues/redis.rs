//! Redis Streams, with a consumer group.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, FromRedisValue, TlsCertificates,
    aio::MultiplexedConnection, cmd,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Queue, QueueMessage, link::Link, support};
use crate::{
    channel::{BuildError, StepError},
    net::tls::{self, Pems, Tls},
};

/// Redis hands nothing out again by itself, so this is also how often ended leases are looked for.
const LONG_POLL: Duration = Duration::from_secs(1);
const ANSWER_TIME: Duration = Duration::from_secs(10);
const MAX_BATCH: usize = 500;
/// Shared by all, since Redis never forgets a consumer's name and checks no ownership.
const CONSUMER: &str = "culvert";

/// An id, and its fields with their values unless it was deleted.
type Entry = (String, Option<Vec<(Vec<u8>, Vec<u8>)>>);

/// Where a [`Redis`] stream is.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RedisSettings {
    /// `redis://user:password@host:6379/0`, or `rediss://…`.
    pub url: String,
    /// The stream's key.
    pub stream: String,
    /// The consumer group to receive with. If it is missing, it is made at the stream's start.
    pub group: String,
    /// The field that holds the message. `body` by default. An entry without it reads as a JSON object.
    pub field: Option<String>,
    /// How long an entry may be pending before it is received again. 30 seconds by default.
    #[serde(deserialize_with = "support::span")]
    #[schemars(with = "Option<String>")]
    pub lease: Option<Duration>,
    /// Certificates of your own.
    pub tls: Tls,
}

/// A Redis stream.
pub struct Redis {
    client: Client,
    stream: String,
    group: String,
    field: String,
    lease: Duration,
    next_claim: Mutex<Instant>,
    /// Apart, since a read holds up its connection while it waits.
    reading: Link<MultiplexedConnection>,
    writing: Link<MultiplexedConnection>,
}

impl Redis {
    /// Checks the settings. It connects when it is first used.
    pub fn new(
        RedisSettings { url, stream, group, field, lease, tls }: RedisSettings,
    ) -> Result<Self, BuildError> {
        support::required(&[("url", &url), ("stream", &stream)])?;
        tls::install_provider();
        let client = match tls.pems()? {
            Pems { ca: None, identity: None } => Client::open(url.trim()),
            Pems { ca, identity } => {
                let client_tls = identity.map(|(pem, key)| ClientTlsConfig {
                    client_cert: pem.into(),
                    client_key: key.into(),
                });
                Client::build_with_tls(
                    url.trim(),
                    TlsCertificates { client_tls, root_cert: ca.map(Into::into) },
                )
            }
        };
        Ok(Self {
            client: client.map_err(|_| {
                "`url` is not like redis://host:6379, or rediss://… for `tls`".to_owned()
            })?,
            stream,
            group,
            field: field.unwrap_or("body".into()),
            lease: support::lease_within(lease, 30, [1, 86_400])?,
            next_claim: Instant::now().into(),
            reading: Link::default(),
            writing: Link::default(),
        })
    }

    async fn run<T: FromRedisValue>(
        &self,
        link: &Link<MultiplexedConnection>,
        command: &Cmd,
    ) -> Result<T, StepError> {
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(ANSWER_TIME))
            .set_connection_timeout(None);
        let connect =
            async { Ok(self.client.get_multiplexed_async_connection_with_config(&config).await?) };
        let connection = link.get(|_| true, connect).await?;
        let error = match command.query_async(&mut MultiplexedConnection::clone(&connection)).await
        {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        if error.code().is_none_or(|code| code == "READONLY") {
            link.forget(&connection).await;
        }
        let said = error
            .code()
            .zip(error.detail())
            .map_or(error.to_string(), |(code, it)| format!("{code} {it}"));
        Err(match error.code() {
            None => StepError::unknown(said),
            Some("WRONGTYPE" | "NOPERM") => StepError::rejected(said),
            Some(_) => StepError::transient(said),
        })
    }

    fn in_group(&self, name: &str) -> Cmd {
        cmd(name).arg(&self.stream).arg(&self.group).clone()
    }

    /// The entries whose leases have ended, with their attempts.
    async fn claim(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        let idle = self.lease.as_millis() as u64;
        let mut pending = self.in_group("XPENDING");
        pending.arg("IDLE").arg(idle).arg("-").arg("+").arg(max);
        let pending: Vec<(String, String, u64, u32)> = self.run(&self.reading, &pending).await?;
        if pending.len() < max {
            *self.next_claim.lock() = Instant::now() + LONG_POLL / 2;
        }
        let counts: BTreeMap<_, _> =
            pending.into_iter().map(|(id, _, _, count)| (id, count)).collect();
        if counts.is_empty() {
            return Ok(Vec::new());
        }
        let mut claim = self.in_group("XCLAIM");
        claim.arg(CONSUMER).arg(idle).arg(counts.keys().collect::<Vec<_>>());
        let entries: Vec<Option<Entry>> = self.run(&self.reading, &claim).await?;
        let messages = entries.into_iter().flatten().filter_map(|entry| {
            let attempt = counts.get(&entry.0).map(|it| it.saturating_add(1));
            self.message(entry, attempt)
        });
        Ok(messages.collect())
    }

    async fn read(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        if *self.next_claim.lock() <= Instant::now() {
            let claimed = self.claim(max).await?;
            if !claimed.is_empty() {
                return Ok(claimed);
            }
        }
        let mut read = cmd("XREADGROUP");
        read.arg("GROUP").arg(&self.group).arg(CONSUMER).arg("COUNT").arg(max);
        read.arg("BLOCK")
            .arg(LONG_POLL.as_millis() as u64)
            .arg("STREAMS")
            .arg(&self.stream)
            .arg(">");
        let streams: Vec<Option<(String, Vec<Option<Entry>>)>> =
            self.run(&self.reading, &read).await?;
        let entries = streams.into_iter().flatten().flat_map(|(_, entries)| entries).flatten();
        Ok(entries.filter_map(|entry| self.message(entry, Some(1))).collect())
    }

    fn message(&self, (id, fields): Entry, attempt: Option<u32>) -> Option<QueueMessage> {
        let mut fields = fields?;
        let mut message =
            QueueMessage { id: Some(id.clone()), receipt: id, attempt, ..QueueMessage::default() };
        if let Some(at) = fields.iter().position(|(name, _)| name == self.field.as_bytes()) {
            message.body = fields.remove(at).1.into();
            let lossy = |it: &[u8]| String::from_utf8_lossy(it).into_owned();
            message.attributes =
                fields.iter().map(|(name, value)| (lossy(name), lossy(value))).collect();
            message.content_type = message.attributes.remove("content_type");
            return Some(message);
        }
        let texts = fields
            .iter()
            .map(|(name, value)| str::from_utf8(name).ok().zip(str::from_utf8(value).ok()));
        let object: Option<indexmap::IndexMap<_, _>> = texts.collect();
        let json = match object.filter(|it| it.len() == fields.len()) {
            Some(object) => serde_json::to_vec(&object),
            None => {
                let field = &self.field;
                message.unreadable = Some(format!(
                    "the entry has no `{field}`, and repeats a field or is not text; these are its fields in base64"
                ));
                serde_json::to_vec(&Vec::from_iter(
                    fields.iter().map(|(name, it)| [name, it].map(|it| BASE64_STANDARD.encode(it))),
                ))
            }
        };
        Some(QueueMessage { body: json.ok()?.into(), ..message })
    }

    /// Makes these entries' leases end after `time`, which cannot be more than a whole lease.
    async fn hide(&self, ids: &[String], time: Duration) -> Result<(), StepError> {
        let (mut claim, idle) = (self.in_group("XCLAIM"), self.lease.saturating_sub(time));
        claim.arg(CONSUMER).arg(0).arg(ids).arg("IDLE").arg(idle.as_millis() as u64).arg("JUSTID");
        self.run(&self.writing, &claim).await
    }
}

#[async_trait]
impl Queue for Redis {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        support::required(&[("group", &self.group)])?;
        match self.read(max).await {
            Err(error) if error.0.message.starts_with("NOGROUP") => {
                let mut create = cmd("XGROUP");
                create.arg("CREATE").arg(&self.stream).arg(&self.group).arg(0).arg("MKSTREAM");
                match self.run::<()>(&self.reading, &create).await {
                    Err(error) if !error.0.message.starts_with("BUSYGROUP") => Err(error),
                    _ => self.read(max).await,
                }
            }
            messages => messages,
        }
    }

    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        self.run(&self.writing, self.in_group("XACK").arg(receipts)).await
    }

    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        self.hide(&[receipt.into()], delay).await
    }

    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError> {
        self.hide(receipts, self.lease).await
    }

    async fn push(&self, message: QueueMessage) -> Result<(), StepError> {
        let mut add = cmd("XADD");
        add.arg(&self.stream).arg("*").arg(&self.field).arg(&message.body[..]);
        let own = [("content_type", message.content_type), ("idempotency_key", message.id)];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        own.chain(message.attributes).for_each(|field| _ = add.arg(field));
        self.run(&self.writing, &add).await
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.lease)
    }

    fn max_batch(&self) -> usize {
        MAX_BATCH
    }
}
