//! The `channels` section, and the channels that it describes.

use std::{collections::HashMap, path::Path, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destinations::DestinationSettings,
    processors::ProcessorSettings,
    sources::{Feed, SourceKind},
    yaml::{At, Error, Node},
};
use crate::{
    channel::{Channel, Destination, Format, Processor, check_name},
    destinations::channel::IntakeSlot,
    engine::Hosted,
    expr::{self, Decoder, Expression, Limits, Program, Redaction},
    net::WebUrl,
    push::Surroundings,
    setting::Span,
    store::lanes::Retention,
};

/// What a config takes from the program that reads it.
#[derive(Clone, Default)]
pub struct Steps {
    /// Written in Rust, and named with `rust:`.
    pub processors: Vec<Processor>,
    pub destinations: Vec<Destination>,
    /// The names and formats of channels written in Rust.
    pub channels: Vec<(String, Format)>,
    pub intake: IntakeSlot,
    /// Nothing will be sent, so no variable, certificate or broker's address is needed.
    pub offline: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct ChannelSettings {
    /// A channel that only gets messages handed on, or alerts, needs none.
    pub source: Option<At<SourceKind>>,
    pub format: Option<Format>,
    /// jq: the business key to look messages up by.
    key: Option<Program>,
    /// jq: the id that marks a second copy, in place of the source's.
    dedupe: Option<Program>,
    /// jq paths to mask.
    #[serde(default)]
    #[schemars(with = "crate::setting::Texts")]
    pub redact: Vec<expr::Path>,
    /// How long finished messages are kept.
    retain: Option<Span>,
    keep_bodies: Option<bool>,
    #[serde(default)]
    processors: Vec<At<ProcessorSettings>>,
    pub destinations: IndexMap<String, At<DestinationSettings>>,
}

/// A channel with the source that feeds it.
pub struct Served {
    pub hosted: Hosted,
    pub feed: Feed,
    /// The source's kind, as the config names it.
    pub kind: Option<String>,
    /// Of the settings that make the feed.
    pub feed_fingerprint: [i64; 2],
    pub hands_on_to: Vec<String>,
}

impl Served {
    /// Whether its sender's protocol has forms, and the channel leaves the format to that.
    pub fn takes_forms(&self) -> bool {
        matches!(&self.feed, Feed::Push(source) if source.format.is_none() && source.has_forms)
    }
}

pub struct Assembler<'a> {
    pub folder: &'a Path,
    pub public_url: Option<&'a WebUrl>,
    pub limits: Limits,
    pub retention: Retention,
    pub secrets: &'a [String],
    pub steps: &'a Steps,
    /// Of every channel, where it names one.
    pub formats: HashMap<String, Option<Format>>,
}

impl Assembler<'_> {
    pub fn channel(
        &self,
        name: &str,
        At(place, settings): At<ChannelSettings>,
        node: &Node,
    ) -> Result<Served, Error> {
        check_name(name).map_err(|why| place.error(why))?;
        let around =
            Surroundings { channel: name, folder: self.folder, public_url: self.public_url };
        let feed = match settings
            .source
            .map(|At(at, it)| it.build(&around, settings.format).map_err(|why| at.error(why)))
        {
            Some(Err(_)) if self.steps.offline => Feed::None,
            feed => feed.transpose()?.unwrap_or(Feed::None),
        };
        let checked_at_intake = matches!(&feed, Feed::Push(source) if source.caller.is_some());
        let redaction =
            (!settings.redact.is_empty()).then(|| Redaction::new(&settings.redact, self.limits));
        let redaction = redaction.transpose().map_err(|why| place.error(why))?.map(Arc::new);
        let mut channel = Channel::builder(name)
            .format(settings.format.unwrap_or_default())
            .decoder(
                (!checked_at_intake || self.steps.offline)
                    .then(|| Processor::new("decode", Decoder(self.limits))),
            )
            .redact(redaction.clone().map(|it| it as _));
        if let Some(key) = settings.key {
            channel = channel.key_from(self.expression(key));
        }
        for processor in self.processors(settings.processors)? {
            channel = channel.processor(processor);
        }
        let hands_on_to = settings
            .destinations
            .values()
            .filter_map(|it| it.1.hands_on_to())
            .map(str::to_owned)
            .collect();
        for (name, settings) in settings.destinations {
            channel = channel.destination(self.destination(&name, settings, &redaction)?);
        }
        let destinations = node.get("destinations").into_iter().flat_map(Node::entries);
        let hosted = Hosted {
            channel: channel.build().map_err(|error| place.error(error))?,
            dedupe: settings.dedupe.map(|it| Box::new(self.expression(it)) as _),
            redaction,
            retention: Retention {
                retain: settings.retain.map_or(self.retention.retain, |it| it.0),
                keep_bodies: settings.keep_bodies.unwrap_or(self.retention.keep_bodies),
            },
            fingerprints: destinations.map(|(_, it)| Node::fingerprint(Some(it))).collect(),
        };
        let kind = node
            .get("source")
            .and_then(|it| it.entries().next())
            .map(|(kind, _)| kind.to_lowercase());
        let feed_fingerprint = ["source", "format"].map(|key| Node::fingerprint(node.get(key)));
        Ok(Served { hosted, feed, kind, feed_fingerprint, hands_on_to })
    }

    pub fn expression(&self, program: Program) -> Expression {
        Expression::new(program, self.limits)
    }
}

pub fn unregistered(step: &str) -> String {
    format!("this program has no step {step:?}; `rust:` names steps given to Server::builder()")
}
