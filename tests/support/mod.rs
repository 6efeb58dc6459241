//! Real parts for tests and benchmarks: the binary, Postgres, and receivers on loopback.

#![allow(dead_code, unused_imports, unused_macros, reason = "each suite uses its own share")]

mod brokers;
pub mod browser;
mod cable;
mod client;
mod configs;
mod ironmq;
mod postgres;
mod process;
mod signing;
mod sink;

use std::time::Duration;

pub use brokers::{Broker, Kind, fill};
pub use cable::{Cable, Fault};
pub use client::{Client, Reply};
pub use configs::*;
pub use ironmq::IronMock;
pub use postgres::{Postgres, free_port, unprivileged};
pub use process::{ADMIN_TOKEN, Culvert, Site, Store};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use signing::*;
pub use sink::{Answer, Received, Sink};

/// Only ever reached by a test that is failing.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// A number from the environment, to make a run shorter or longer.
pub fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Asks until there is an answer, for state in another process that sends no event.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let ask = async {
        loop {
            if let Some(value) = check().await {
                return value;
            }
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    };
    tokio::time::timeout(DEADLINE, ask)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Makes two tests of each `async fn name(store: Store)`.
macro_rules! on_both_stores {
    ($($(#[$on_sqlite:meta])* $test:ident),* $(,)?) => {
        $(mod $test {
            #[tokio::test(flavor = "multi_thread")]
            $(#[$on_sqlite])*
            async fn sqlite() {
                super::$test(crate::support::Store::Sqlite).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres"]
            async fn postgres() {
                super::$test(crate::support::Store::Postgres).await;
            }
        })*
    };
}
pub(crate) use on_both_stores;

/// A program of `tests/sdk`, such as `node` or `.venv/bin/python`, with none of the caller's settings.
pub fn sdk_command(program: &str) -> tokio::process::Command {
    let folder = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk"));
    let program = if program.contains('/') { folder.join(program) } else { program.into() };
    let mut command = tokio::process::Command::new(program);
    command
        .current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .kill_on_drop(true);
    command
}
