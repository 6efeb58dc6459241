//! Log lines on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::{
    EnvFilter,
    filter::{LevelFilter, Targets},
    prelude::*,
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    let filter =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // At their finest level, libraries write out what they send, passwords too.
    let ceiling = Targets::new().with_default(LevelFilter::DEBUG);
    let colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .log_internal_errors(false);
    match format {
        Format::Text => lines.with_ansi(colour).with_target(false).finish().with(ceiling).init(),
        Format::Json => lines.json().flatten_event(true).finish().with(ceiling).init(),
    }
}
