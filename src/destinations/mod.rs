//! The destinations that a config file can name.

pub mod channel;
pub mod file;
pub mod http;
pub mod log;
pub mod postgres;
pub mod queue;
