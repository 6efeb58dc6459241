//! For `culvert send`: a request in the making.

use bytes::Bytes;
use hyper::HeaderMap;

use super::request::set;

/// A request that is being made to look like a sender's.
pub struct Draft {
    /// Where it will be sent.
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub id: String,
    pub event_type: String,
}

impl Draft {
    pub fn set(&mut self, name: &'static str, value: &str) {
        set(&mut self.headers, name, value);
    }

    pub fn put_id_in(&mut self, name: &'static str) {
        set(&mut self.headers, name, &self.id);
    }

    pub fn put_type_in(&mut self, name: &'static str) {
        set(&mut self.headers, name, &self.event_type);
    }
}
