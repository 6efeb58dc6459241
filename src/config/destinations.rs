//! The kinds of destination, and the settings that all of them take.

use std::{num::NonZero, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    channels::{Assembler, unregistered},
    processors::ProcessorSettings,
    queues::{self, Broker},
    yaml::{At, Error},
};
use crate::{
    channel::{Destination, InDoubt, Processor, RetryPolicy, check_name},
    destinations::{channel, file, http, log, postgres, queue::ToQueue},
    expr::{Program, Redaction, Template},
    processors::Filter,
    queues::MemoryQueue,
    setting::Span,
};

#[derive(Deserialize, JsonSchema)]
pub struct DestinationSettings {
    #[serde(rename = "$kind")]
    kind: DestinationKind,
    /// jq: skips this destination unless true.
    when: Option<Program>,
    #[serde(default)]
    processors: Vec<At<ProcessorSettings>>,
    /// For one whole exchange. `15s` by default.
    timeout: Option<At<Span>>,
    #[serde(default)]
    retry: RetrySettings,
    /// Sends under way at once, on each node. 64 by default.
    concurrency: Option<NonZero<u32>>,
    /// Sends a second, over all nodes.
    rate: Option<At<f64>>,
    /// How long after its arrival a message is first sent.
    delay: Option<Span>,
    /// jq: messages with the same key go one at a time, in order.
    order_by: Option<Program>,
    in_doubt: Option<InDoubt>,
    /// Replays what ran out of attempts, once messages get through again.
    replay_on_recovery: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum DestinationKind {
    Http(Box<http::Settings>),
    File(file::Settings),
    Log(log::Settings),
    /// Hands the message on to the channel of this name.
    Channel(channel::Settings),
    Postgres(postgres::Settings),
    Ironmq(queues::IronMq),
    Sqs(Grouped),
    Rabbitmq(Routed),
    Nats(Addressed),
    Redis(queues::Redis),
    /// A step that your own program supplies.
    Rust(String),
}

#[derive(Deserialize, JsonSchema)]
struct Grouped {
    #[serde(rename = "$kind")]
    broker: queues::Sqs,
    /// A template for the message group. On a FIFO queue, all are in one by default.
    group: Option<Template>,
}

#[derive(Deserialize, JsonSchema)]
struct Routed {
    #[serde(rename = "$kind")]
    broker: queues::RabbitMq,
    /// A template. By default the queue's name.
    routing_key: Option<Template>,
}

#[derive(Deserialize, JsonSchema)]
struct Addressed {
    #[serde(rename = "$kind")]
    broker: queues::Nats,
    /// A template. By default the stream's only subject.
    subject: Option<Template>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct RetrySettings {
    attempts: Option<NonZero<u32>>,
    delay: Option<Span>,
    factor: Option<At<f64>>,
    max_delay: Option<Span>,
    /// The HTTP statuses to retry, such as 429 or 5xx.
    #[schemars(with = "Option<crate::setting::Texts>")]
    on: Option<At<Vec<String>>>,
}

impl DestinationSettings {
    pub fn hands_on_to(&self) -> Option<&str> {
        if let DestinationKind::Channel(it) = &self.kind { Some(it.name()) } else { None }
    }
}

impl Assembler<'_> {
    pub fn destination(
        &self,
        name: &str,
        At(place, settings): At<DestinationSettings>,
        redaction: &Option<Arc<Redaction>>,
    ) -> Result<Destination, Error> {
        check_name(name).map_err(|why| place.error(why))?;
        let timeout = match settings.timeout {
            Some(At(place, Span(timeout))) if timeout.is_zero() => {
                return Err(place.error("timeout must be more than 0"));
            }
            timeout => timeout.map(|At(_, Span(timeout))| timeout),
        };
        if let Some(At(place, _)) = settings.rate.as_ref().filter(|it| it.1 <= 0.0) {
            return Err(place.error("rate must be more than 0; leave it out for no limit"));
        }
        if let Some(At(place, _)) = settings.retry.factor.as_ref().filter(|it| it.1 < 1.0) {
            return Err(place.error("factor must be at least 1"));
        }
        let retry_on = settings.retry.on.as_ref().map(statuses).transpose()?;
        let within = timeout.unwrap_or(Destination::DEFAULT_TIMEOUT);
        let mut destination = self
            .target(settings.kind, within, retry_on, redaction)
            .map_err(|why| place.error(why))?;
        let when = settings.when.map(|it| Processor::new("when", Filter(self.expression(it))));
        destination
            .processors
            .splice(..0, when.into_iter().chain(self.processors(settings.processors)?));
        destination.name = name.into();
        destination.timeout = timeout.unwrap_or(destination.timeout);
        destination.retry = settings.retry.over(&destination.retry);
        destination.concurrency =
            settings.concurrency.map_or(destination.concurrency, |it| it.get() as usize);
        destination.rate = settings.rate.map(|it| it.1).or(destination.rate);
        destination.delay = settings.delay.map_or(destination.delay, |it| it.0);
        destination.in_doubt = settings.in_doubt.unwrap_or(destination.in_doubt);
        destination.replay_on_recovery =
            settings.replay_on_recovery.unwrap_or(destination.replay_on_recovery);
        if let Some(order_by) = settings.order_by {
            destination.order_by = Some(Arc::new(self.expression(order_by)));
        }
        Ok(destination)
    }

    fn target(
        &self,
        kind: DestinationKind,
        timeout: Duration,
        retry_on: Option<Vec<u16>>,
        redaction: &Option<Arc<Redaction>>,
    ) -> Result<Destination, String> {
        let (limits, offline) = (self.limits, self.steps.offline);
        Ok(match kind {
            DestinationKind::Http(mut settings) => {
                if offline {
                    settings.tls = Default::default();
                }
                let around = http::Surroundings {
                    limits,
                    timeout,
                    retry_on,
                    secrets: self.secrets,
                    folder: self.folder,
                };
                Destination::from_deliver("", http::Http::new(*settings, around)?)
            }
            DestinationKind::File(it) if it.path.to_string_lossy().contains("{{") => {
                return Err("a file's path cannot hold a {{ expression }}".into());
            }
            DestinationKind::File(it) => {
                Destination::from_deliver("", file::File::new(self.folder.join(it.path)))
            }
            DestinationKind::Log(log::Settings {}) => {
                Destination::from_deliver("", log::Log(redaction.clone()))
            }
            DestinationKind::Channel(it) => {
                let (format, intake) =
                    (self.formats.get(it.name()).copied().flatten(), self.steps.intake.clone());
                Destination::from_deliver(
                    "",
                    channel::ToChannel { name: it.name().into(), format, limits, intake },
                )
            }
            DestinationKind::Postgres(mut settings) => {
                if offline {
                    settings.url = "postgres://".into();
                }
                Destination::from_deliver("", postgres::ToPostgres::new(settings, limits, timeout)?)
            }
            DestinationKind::Ironmq(it) => self.queue(it, None, None)?,
            DestinationKind::Sqs(it) => self.queue(it.broker, None, it.group)?,
            DestinationKind::Rabbitmq(it) => self.queue(it.broker, it.routing_key, None)?,
            DestinationKind::Nats(it) => self.queue(it.broker, it.subject, None)?,
            DestinationKind::Redis(it) => self.queue(it, None, None)?,
            DestinationKind::Rust(step) => self
                .steps
                .destinations
                .iter()
                .find(|it| it.name() == step)
                .cloned()
                .ok_or_else(|| unregistered(&step))?,
        })
    }

    fn queue(
        &self,
        broker: impl Broker,
        route: Option<Template>,
        group: Option<Template>,
    ) -> Result<Destination, String> {
        let queue = if self.steps.offline {
            Arc::new(MemoryQueue::new())
        } else {
            broker.open(self.folder, false)?
        };
        let [route, group] = [route, group].map(|it| it.map(|it| it.with_limits(self.limits)));
        Ok(Destination::from_deliver("", ToQueue { queue, route, group }))
    }
}

impl RetrySettings {
    fn over(&self, base: &RetryPolicy) -> RetryPolicy {
        let delay = self.delay.map_or(base.delay, |it| it.0);
        RetryPolicy {
            attempts: self.attempts.map_or(base.attempts, NonZero::get),
            delay,
            factor: self.factor.as_ref().map_or(base.factor, |it| it.1),
            max_delay: self.max_delay.map_or(base.max_delay.max(delay), |it| it.0),
        }
    }
}

/// Reads statuses such as `429` and classes such as `5xx`.
fn statuses(At(place, patterns): &At<Vec<String>>) -> Result<Vec<u16>, Error> {
    let mut statuses = Vec::new();
    for pattern in patterns {
        let bound = |digit| pattern.to_lowercase().replace('x', digit).parse::<u16>().ok();
        match bound("0").zip(bound("9")) {
            Some((low, high)) if low >= 300 && high < 600 => statuses.extend(low..=high),
            _ => {
                return Err(place.error(format!(
                    "{pattern:?} is not a failing status such as 429, or a class such as 5xx"
                )));
            }
        }
    }
    Ok(statuses)
}
