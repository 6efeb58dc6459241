//! Wall-clock time, at the millisecond precision that the stores keep.

use std::time::Duration;

use jiff::Timestamp;

pub fn now() -> Timestamp {
    from_millis(Timestamp::now().as_millisecond())
}

pub fn from_millis(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}

pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

pub fn after(start: Timestamp, delay: Duration) -> Timestamp {
    from_millis(start.as_millisecond().saturating_add(millis(delay)))
}
