//! The `channels` section, and the channels that it describes.

use std::{collections::HashSet, num::NonZero, path::Path, sync::Arc};

use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    Served,
    sources::SourceKind,
    yaml::{At, Error},
};
use crate::{
    channel::{Channel, Destination, Format, InDoubt, Processor, RetryPolicy, check_name},
    destinations::{file, http, log},
    engine::Hosted,
    expr::{self, Decoder, Expression, Limits, Program, Redaction},
    net::WebUrl,
    processors::{Filter, Set, Target, Transform},
    push::Surroundings,
    setting::Span,
    store::lanes::Retention,
};

/// Steps written in Rust, which a config names with `rust:`.
#[derive(Clone, Default)]
pub struct Steps {
    pub processors: Vec<Processor>,
    pub destinations: Vec<Destination>,
}

#[derive(Deserialize)]
pub struct ChannelSettings {
    source: At<SourceKind>,
    format: Option<Format>,
    key: Option<Program>,
    dedupe: Option<Program>,
    #[serde(default)]
    redact: Vec<expr::Path>,
    retain: Option<Span>,
    keep_bodies: Option<bool>,
    #[serde(default)]
    processors: Vec<At<ProcessorSettings>>,
    destinations: IndexMap<String, At<DestinationSettings>>,
}

#[derive(Deserialize)]
struct ProcessorSettings {
    name: String,
    #[serde(rename = "$kind")]
    kind: ProcessorKind,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ProcessorKind {
    Filter(Program),
    Transform(Program),
    Set(IndexMap<String, Program>),
    SetMetadata(IndexMap<String, Program>),
    Rust(String),
}

#[derive(Deserialize)]
struct DestinationSettings {
    #[serde(rename = "$kind")]
    kind: DestinationKind,
    when: Option<Program>,
    #[serde(default)]
    processors: Vec<At<ProcessorSettings>>,
    timeout: Option<At<Span>>,
    #[serde(default)]
    retry: RetrySettings,
    concurrency: Option<NonZero<u32>>,
    rate: Option<At<f64>>,
    delay: Option<Span>,
    order_by: Option<Program>,
    in_doubt: Option<InDoubt>,
    replay_on_recovery: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum DestinationKind {
    Http(Box<http::Settings>),
    File(file::Settings),
    Log(log::Settings),
    Rust(String),
}

#[derive(Default, Deserialize)]
struct RetrySettings {
    attempts: Option<NonZero<u32>>,
    delay: Option<Span>,
    factor: Option<At<f64>>,
    max_delay: Option<Span>,
    on: Option<At<Vec<String>>>,
}

pub struct Assembler<'a> {
    pub folder: &'a Path,
    pub public_url: Option<&'a WebUrl>,
    pub limits: Limits,
    pub retention: Retention,
    pub secrets: &'a [String],
    pub steps: &'a Steps,
}

impl Assembler<'_> {
    pub fn channel(
        &self,
        name: &str,
        At(place, settings): At<ChannelSettings>,
    ) -> Result<Served, Error> {
        let redaction =
            (!settings.redact.is_empty()).then(|| Redaction::new(&settings.redact, self.limits));
        let redaction = redaction.transpose().map_err(|why| place.error(why))?.map(Arc::new);
        check_name(name).map_err(|why| place.error(why))?;
        let (At(at, source), public_url) = (settings.source, self.public_url);
        let around = Surroundings { channel: name, folder: self.folder, public_url };
        let mut source = source.build(&around).map_err(|why| at.error(why))?;
        source.format = settings.format;
        let decoder =
            source.caller.is_none().then(|| Processor::new("decode", Decoder(self.limits)));
        let mut channel = Channel::builder(name)
            .format(settings.format.unwrap_or_default())
            .decoder(decoder)
            .redact(redaction.clone().map(|it| it as _));
        if let Some(key) = settings.key {
            channel = channel.key_from(self.expression(key));
        }
        for processor in self.processors(settings.processors)? {
            channel = channel.processor(processor);
        }
        for (name, settings) in settings.destinations {
            channel = channel.destination(self.destination(&name, settings, &redaction)?);
        }
        let hosted = Hosted {
            channel: channel.build().map_err(|error| place.error(error))?,
            dedupe: settings.dedupe.map(|it| Box::new(self.expression(it)) as _),
            redaction,
            retention: Retention {
                retain: settings.retain.map_or(self.retention.retain, |it| it.0),
                keep_bodies: settings.keep_bodies.unwrap_or(self.retention.keep_bodies),
            },
        };
        Ok(Served { hosted, source })
    }

    fn expression(&self, program: Program) -> Expression {
        Expression::new(program, self.limits)
    }

    fn processors(&self, all: Vec<At<ProcessorSettings>>) -> Result<Vec<Processor>, Error> {
        let mut names = HashSet::new();
        let build = |At(place, ProcessorSettings { name, kind })| {
            check_name(&name).map_err(|why| place.error(why))?;
            if !names.insert(name.clone()) {
                return Err(place.error(format!("two processors are named {name:?}")));
            }
            let set = |target, values: IndexMap<_, _>| {
                let values =
                    values.into_iter().map(|(name, it)| (name, self.expression(it))).collect();
                Processor::new(&name, Set { target, values })
            };
            Ok(match kind {
                ProcessorKind::Filter(it) => Processor::new(&name, Filter(self.expression(it))),
                ProcessorKind::Transform(it) => {
                    Processor::new(&name, Transform(self.expression(it)))
                }
                ProcessorKind::Set(values) => set(Target::Properties, values),
                ProcessorKind::SetMetadata(values) => set(Target::Metadata, values),
                ProcessorKind::Rust(step) => {
                    let found = self.steps.processors.iter().find(|it| it.name() == step);
                    let mut processor =
                        found.cloned().ok_or_else(|| place.error(unregistered(&step)))?;
                    processor.name = name.into();
                    processor
                }
            })
        };
        all.into_iter().map(build).collect()
    }

    fn destination(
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
        let mut destination = match settings.kind {
            DestinationKind::Http(http) => {
                let around = http::Surroundings {
                    limits: self.limits,
                    timeout: timeout.unwrap_or(Destination::DEFAULT_TIMEOUT),
                    retry_on: settings.retry.on.as_ref().map(statuses).transpose()?,
                    secrets: self.secrets,
                    folder: self.folder,
                };
                Destination::from_deliver(
                    name,
                    http::Http::new(*http, around).map_err(|why| place.error(why))?,
                )
            }
            DestinationKind::File(it) if it.path.to_string_lossy().contains("{{") => {
                return Err(place.error("a file's path cannot hold a {{ expression }}"));
            }
            DestinationKind::File(it) => {
                Destination::from_deliver(name, file::File::new(self.folder.join(it.path)))
            }
            DestinationKind::Log(log::Settings {}) => {
                Destination::from_deliver(name, log::Log(redaction.clone()))
            }
            DestinationKind::Rust(step) => {
                let found = self.steps.destinations.iter().find(|it| it.name() == step);
                found.cloned().ok_or_else(|| place.error(unregistered(&step)))?
            }
        };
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

fn unregistered(step: &str) -> String {
    format!("this program has no step {step:?}; `rust:` names steps given to Server::builder()")
}
