//! The id that its sender gave a message, and the one number that stands for it in the index.
//!
//! Each random id dirties a page of that index, so it is kept as small as it can be.

use std::ops::RangeInclusive;

use crate::channel::text::fingerprint;

/// These bits of a hash tell channels and scopes apart. The rest depend on the id alone, so that a
/// search finds it in all of them.
const SCOPED_BITS: i64 = (1 << 36) - 1;

pub struct Sender {
    pub id: String,
    pub scope: i64,
    /// No two stored messages have the same.
    pub hash: i64,
}

impl Sender {
    pub fn new(channel: &str, scope: i64, id: String) -> Self {
        let scoped = fingerprint(format!("{channel} {scope} {id}").as_bytes());
        Self { hash: hashes_of(&id).start() | scoped & SCOPED_BITS, id, scope }
    }

    /// Leaves its hash to the message that has it. A search still finds this one, but a copy does not.
    pub fn step_aside(&mut self) {
        self.hash = fastrand::i64(hashes_of(&self.id));
    }
}

/// Every hash that a message with this id can have.
pub fn hashes_of(id: &str) -> RangeInclusive<i64> {
    let hash = fingerprint(id.as_bytes());
    hash & !SCOPED_BITS..=hash | SCOPED_BITS
}
