//! What the brokers' settings share.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::{channel::BuildError, setting::Span};

pub fn span<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    Span::deserialize(from).map(|it| Some(it.0))
}

pub fn required(settings: &[(&str, &str)]) -> Result<(), BuildError> {
    let missing = settings.iter().find(|(_, value)| value.trim().is_empty());
    missing.map_or(Ok(()), |(name, _)| Err(format!("`{name}` is missing").into()))
}

pub fn lease_within(
    lease: Option<Duration>,
    default: u64,
    [least, most]: [u64; 2],
) -> Result<Duration, BuildError> {
    let seconds = lease.map_or(default, |it| it.as_secs());
    if (least..=most).contains(&seconds) {
        return Ok(Duration::from_secs(seconds));
    }
    Err(format!("`lease` must be between {least}s and {}h", most / 3600).into())
}
