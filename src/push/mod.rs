//! Sources that senders push to: who may push, and what their request says.

mod http;
pub mod metadata;

pub use http::HttpSource;
