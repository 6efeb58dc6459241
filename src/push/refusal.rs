//! Why pushes were turned away. The operator is told; the caller is not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::channel::{text, time};

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_DETAIL_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RefusalCause)]
pub enum Cause {
    NoHeader,
    WrongToken,
    MalformedProof,
    WrongSignature,
    StaleTimestamp,
    WrongClaim,
    TopicNotAllowed,
    UrlNotAllowed,
    /// A key, certificate or confirmation could not be fetched.
    FetchFailed,
    TooLarge,
    BadRequest,
    Unavailable,
}

impl Cause {
    /// `detail` must hold no secret and no signature.
    pub fn because(self, detail: impl AsRef<str>) -> Refusal {
        Refusal { cause: self, detail: text::excerpt(detail.as_ref(), MAX_DETAIL_BYTES) }
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub cause: Cause,
    pub detail: String,
}

/// The pushes that one node refused for one cause since it started.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Refusals)]
pub struct Tally {
    pub cause: Cause,
    /// Of the latest.
    pub detail: String,
    pub count: u64,
    #[schema(value_type = String, format = DateTime)]
    pub first_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last_at: Timestamp,
}

/// One channel's, with when each cause was last logged.
#[derive(Default)]
pub struct Refusals(Mutex<BTreeMap<Cause, (Tally, Option<Instant>)>>);

impl Refusals {
    pub fn note(&self, channel: &str, Refusal { cause, detail }: Refusal) {
        let (now, mut all) = (time::now(), self.0.lock());
        let first = Tally { cause, detail: String::new(), count: 0, first_at: now, last_at: now };
        let (tally, logged) = all.entry(cause).or_insert((first, None));
        (tally.count, tally.last_at, tally.detail) = (tally.count + 1, now, detail);
        if logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            let (cause, detail, total) = (cause.name(), &tally.detail, tally.count);
            tracing::warn!(channel, cause, detail, total, "refused a push");
        }
    }

    /// The latest first.
    pub fn tallies(&self) -> Vec<Tally> {
        let mut all: Vec<_> = self.0.lock().values().map(|(tally, _)| tally.clone()).collect();
        all.sort_by_key(|tally| std::cmp::Reverse(tally.last_at));
        all
    }
}
