//! Message ids: 41 bits of milliseconds, 10 bits for the node, and a 12-bit sequence.

use std::{
    fmt,
    str::FromStr,
    sync::LazyLock,
    sync::atomic::{AtomicI64, Ordering},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// 2025-01-01T00:00:00Z.
const EPOCH_MILLIS: i64 = 1_735_689_600_000;
const TIME_SHIFT: u32 = 22;
/// Servers number their nodes below 512, so ids with this bit never meet theirs.
const LOCAL_BIT: i64 = 1 << 21;

/// Identifies a message. Ids sort by the time they were made, and are strings in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct MessageId(pub(crate) i64);

impl MessageId {
    /// The lowest id that can be made at `time`.
    pub(crate) fn first_at(time: Timestamp) -> Self {
        Self((time.as_millisecond() - EPOCH_MILLIS).clamp(0, (1 << 41) - 1) << TIME_SHIFT)
    }

    /// Whether this id was made more than two seconds after `other`.
    pub(crate) fn is_much_later_than(self, other: Self) -> bool {
        (self.0 - other.0) >> TIME_SHIFT > 2000
    }

    /// An id for a message made outside a server.
    pub(crate) fn local(now: Timestamp) -> Self {
        static NEXT: LazyLock<AtomicI64> = LazyLock::new(|| fastrand::i64(0..LOCAL_BIT / 2).into());
        let sequence = NEXT.fetch_add(1, Ordering::Relaxed) % LOCAL_BIT;
        Self(Self::first_at(now).0 | LOCAL_BIT | sequence)
    }

    /// The next id of node `slot`: later than `self`, even if the clock has gone back.
    pub(crate) fn next(self, slot: i64, now: Timestamp) -> Self {
        const SEQUENCE: i64 = (1 << 12) - 1;
        let following = match self.0 & SEQUENCE {
            SEQUENCE => self.0 - SEQUENCE + (1 << TIME_SHIFT),
            _ => self.0 + 1,
        };
        Self(following.max(Self::first_at(now).0 | slot << 12))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for MessageId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().parse();
        number.map(Self).map_err(|_| format!("{text:?} is not an id; ids are made of digits"))
    }
}

impl From<MessageId> for String {
    fn from(id: MessageId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for MessageId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(all(test, feature = "server"))]
mod tests {
    use super::*;

    #[test]
    fn ids_rise_and_keep_their_node_when_the_clock_stands_still_or_goes_back() {
        let now = Timestamp::now();
        let mut last = MessageId(0).next(7, now);
        for time in std::iter::repeat_n(now, 10_000).chain([Timestamp::UNIX_EPOCH]) {
            let next = last.next(7, time);
            assert!(next > last);
            assert_eq!(next.0 >> 12 & 1023, 7);
            last = next;
        }
    }
}
