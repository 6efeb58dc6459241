//! Describes a channel, and checks the description.

use std::{collections::HashSet, sync::Arc};

use serde::Serialize;

use super::{
    Channel, Context, DeadLetterStore, Destination, Format, Processor, StepError,
    pipeline::{Definition, Extract, Redact},
};

const MAX_NAME_BYTES: usize = 100;

/// A channel, queue or host that cannot work as described.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

impl From<String> for BuildError {
    fn from(why: String) -> Self {
        Self(why)
    }
}

/// Made by [`Channel::builder`]. Processors run in the order they are added.
#[must_use]
pub struct ChannelBuilder(Definition);

impl ChannelBuilder {
    pub(crate) fn new(name: &str) -> Self {
        Self(Definition {
            name: name.into(),
            format: Format::default(),
            key: None,
            redact: None,
            decoder: None,
            processors: Vec::new(),
            destinations: Vec::new(),
            dead_letters: None,
            replaying: Default::default(),
        })
    }

    /// How a server reads the bodies pushed to this channel. JSON by default.
    pub fn format(mut self, format: Format) -> Self {
        self.0.format = format;
        self
    }

    /// The business key to look messages up by. If it fails, the message has no key.
    pub fn key<F>(self, key: F) -> Self
    where
        F: Fn(&Context) -> Result<String, StepError> + Send + Sync + 'static,
    {
        self.key_from(key)
    }

    pub(crate) fn key_from(mut self, key: impl Extract) -> Self {
        self.0.key = Some(Box::new(key));
        self
    }

    pub(crate) fn redact(mut self, redact: Option<Arc<dyn Redact>>) -> Self {
        self.0.redact = redact;
        self
    }

    pub(crate) fn decoder(mut self, decoder: Option<Processor>) -> Self {
        self.0.decoder = decoder;
        self
    }

    /// Adds any processor; see [`Processor`] for async ones.
    pub fn processor(mut self, processor: Processor) -> Self {
        self.0.processors.push(processor);
        self
    }

    /// Adds a [`Processor::filter`].
    pub fn filter<F>(self, name: &str, keep: F) -> Self
    where
        F: Fn(&Context) -> Result<bool, StepError> + Send + Sync + 'static,
    {
        self.processor(Processor::filter(name, keep))
    }

    /// Adds a [`Processor::transform`].
    pub fn transform<F, T>(self, name: &str, transform: F) -> Self
    where
        F: Fn(&Context) -> Result<T, StepError> + Send + Sync + 'static,
        T: Serialize,
    {
        self.processor(Processor::transform(name, transform))
    }

    /// Adds a [`Processor::process`].
    pub fn process<F>(self, name: &str, process: F) -> Self
    where
        F: Fn(&mut Context) -> Result<(), StepError> + Send + Sync + 'static,
    {
        self.processor(Processor::process(name, process))
    }

    /// Adds a destination.
    pub fn destination(mut self, destination: Destination) -> Self {
        self.0.destinations.push(destination);
        self
    }

    /// Where [`Channel::execute`] keeps the messages that fail. A server uses its own database.
    pub fn dead_letters(mut self, store: impl DeadLetterStore) -> Self {
        self.0.dead_letters = Some(Box::new(store));
        self
    }

    /// Checks the names and settings, and makes the channel.
    pub fn build(self) -> Result<Channel, BuildError> {
        check(&self.0).map_err(|why| BuildError(format!("channel {:?}: {why}", self.0.name)))?;
        Ok(Channel(Arc::new(self.0)))
    }
}

fn check(channel: &Definition) -> Result<(), String> {
    check_name(&channel.name)?;
    if channel.destinations.is_empty() {
        return Err("it needs at least one destination".into());
    }
    check_names("processors", channel.processors.iter().map(Processor::name))?;
    check_names("destinations", channel.destinations.iter().map(Destination::name))?;
    for destination in &channel.destinations {
        check_names("processors", destination.processors.iter().map(Processor::name))?;
        let retry = &destination.retry;
        if destination.concurrency == 0 || retry.attempts == 0 || !(1.0..).contains(&retry.factor) {
            let name = destination.name();
            return Err(format!("{name}: concurrency, attempts and factor must be at least 1"));
        }
        if destination.rate.is_some_and(|rate| !(1e-6..).contains(&rate)) {
            return Err(format!("{}: rate must be more than 0", destination.name()));
        }
    }
    Ok(())
}

fn check_names<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    for name in names {
        check_name(name)?;
        if !seen.insert(name) {
            return Err(format!("two {what} are named {name:?}"));
        }
    }
    Ok(())
}

/// Names stand in URLs, logs and metrics as they are.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= MAX_NAME_BYTES && name.chars().all(allowed) {
        return Ok(());
    }
    Err(format!(
        "{name:?} is not a valid name: start with a letter or digit, then use up to \
         {MAX_NAME_BYTES} letters, digits, `-`, `_` or `.`"
    ))
}
