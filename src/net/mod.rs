//! Outgoing HTTP, and TLS in both directions.

mod client;
mod connect;
mod endpoint;
pub mod tls;

pub use client::Client;
pub use connect::Connector;
pub use endpoint::{Endpoint, WebUrl};
