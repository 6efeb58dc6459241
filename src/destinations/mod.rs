//! The destinations that a config file can name.

pub mod file;
pub mod http;
pub mod log;
