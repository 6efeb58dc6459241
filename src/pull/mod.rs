//! Consumers of queues: one loop, which feeds either handlers written in Rust or the journal.

mod consumer;
mod handlers;
mod host;
#[cfg(feature = "server")]
mod journal;
mod leases;
mod polling;

pub use consumer::{Consumer, ConsumerError, ConsumerStage};
pub use handlers::Handler;
pub use host::{QueueHost, RunningHost};
#[cfg(feature = "server")]
pub(crate) use {
    journal::{Health, Outage, Puller},
    polling::Polling,
};
