//! Runs messages through processors, delivers them to all destinations in parallel, and keeps
//! every failure as a dead letter that can be replayed.
//!
//! A [`Channel`] works alone, with no server and no database:
//!
//! ```
//! use culvert::{Channel, Destination, MemoryStore};
//! use serde_json::{Value, json};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let channel = Channel::builder("orders")
//!     .filter("paid-only", |cx| Ok(cx.content::<Value>()?["paid"] == true))
//!     .process("classify", |cx| cx.set_property("tier", "gold"))
//!     .destination(Destination::new("billing", async |cx| {
//!         println!("billing {}", cx.content::<Value>()?);
//!         Ok(())
//!     }))
//!     .dead_letters(MemoryStore::new())
//!     .build()?;
//!
//! let result = match channel.execute(&json!({"paid": true})).await {
//!     Ok(result) => result,
//!     Err(error) => channel.replay(error.into_message()).await?,
//! };
//! assert!(!result.is_dropped());
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `sql` | `SqlStore`: dead letters in SQLite or Postgres |
//! | `server` (default) | `Server`: the same channels behind a durable journal, with retries and a REST API |
//! | `ironmq`, `nats`, `rabbitmq`, `redis`, `sqs` (default) | That broker as a [`Queue`], for a [`QueueHost`] or the server |

// The smaller builds leave out the callers of some shared internals; the full build checks for dead code.
#![cfg_attr(not(all(feature = "server", feature = "redis")), allow(dead_code, unused_imports))]

mod channel;
mod pull;
mod queues;
#[cfg(feature = "sql")]
mod store;

#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod call;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
mod config;
#[cfg(feature = "server")]
mod destinations;
#[cfg(feature = "server")]
mod engine;
#[cfg(feature = "server")]
mod expr;
#[cfg(feature = "net")]
mod net;
#[cfg(feature = "server")]
mod processors;
#[cfg(feature = "server")]
mod push;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "net")]
mod setting;
#[cfg(feature = "server")]
mod signature;

/// For implementing [`Process`], [`Deliver`], [`DeadLetterStore`], [`Handler`] and [`Queue`].
pub use async_trait::async_trait;
pub use channel::*;
#[cfg(feature = "net")]
pub use net::tls::Tls;
pub use pull::*;
pub use queues::*;
#[cfg(feature = "sql")]
pub use store::{DbError, SqlStore};
#[cfg(feature = "server")]
pub use {
    config::ConfigError,
    push::HttpSource,
    server::{BoundServer, Server, ServerBuilder, ServerError},
};

#[cfg(all(doctest, feature = "redis"))]
#[doc = include_str!("../docs/queues.md")]
struct QueuesPage;
