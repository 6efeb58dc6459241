//! The `limits` section.

use std::time::Duration;

use serde::Deserialize;

use crate::{
    expr,
    setting::{Size, Span},
};

/// Both databases stop at 1 GB a value.
const MAX_BYTES: usize = 512 << 20;
/// Values are walked by recursion.
const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Settings")]
pub struct Limits {
    pub body: usize,
    pub memory: usize,
    pub buffer: usize,
    pub connections: usize,
    pub read_timeout: Duration,
    pub expression: expr::Limits,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Limits")]
pub struct Settings {
    body: Option<Size>,
    depth: Option<usize>,
    memory: Option<Size>,
    buffer: Option<Size>,
    connections: Option<usize>,
    read_timeout: Option<Span>,
    expression_time: Option<Span>,
    expression_memory: Option<Size>,
}

impl Default for Limits {
    fn default() -> Self {
        Settings::default().or_defaults()
    }
}

impl Settings {
    fn or_defaults(self) -> Limits {
        let (body, expression) = (self.body.map_or(32 << 20, |it| it.0), expr::Limits::default());
        Limits {
            body,
            memory: self.memory.map_or(body.saturating_mul(4).max(256 << 20), |it| it.0),
            buffer: self.buffer.map_or(32 << 20, |it| it.0),
            connections: self.connections.unwrap_or(4096),
            read_timeout: self.read_timeout.map_or(Duration::from_secs(30), |it| it.0),
            expression: expr::Limits {
                depth: self.depth.unwrap_or(expression.depth),
                time: self.expression_time.map_or(expression.time, |it| it.0),
                memory: self.expression_memory.map_or(expression.memory, |it| it.0),
                ..expression
            },
        }
    }
}

impl TryFrom<Settings> for Limits {
    type Error = String;

    fn try_from(settings: Settings) -> Result<Self, String> {
        let limits = settings.or_defaults();
        let expression = limits.expression;
        let rules = [
            ((1..=MAX_BYTES).contains(&limits.body), "body must be between 1 byte and 512 MiB"),
            (
                (1..=MAX_BYTES).contains(&expression.memory),
                "expression_memory must be between 1 byte and 512 MiB",
            ),
            ((1..=MAX_DEPTH).contains(&expression.depth), "depth must be between 1 and 512"),
            (
                limits.memory / 2 >= limits.body.saturating_add(64 << 10),
                "memory must be at least 128 KiB more than twice limits.body",
            ),
            (limits.memory as u64 <= 1 << 40, "memory must be at most 1 TiB"),
            (limits.connections > 0, "connections must be at least 1"),
            (
                !limits.read_timeout.is_zero() && !expression.time.is_zero(),
                "read_timeout and expression_time must be more than 0",
            ),
        ];
        rules
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(limits), |(_, rule)| Err(format!("limits.{rule}")))
    }
}
