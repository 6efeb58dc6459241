//! Keys and certificates from one configured host, fetched at a bounded rate.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{Cause, Refusal};
use crate::net::{Endpoint, WebUrl, tls::Tls};

const FETCH_TIME: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 256 << 10;
const MAX_ENTRIES: usize = 32;
const FRESH_TIME: Duration = Duration::from_secs(3600);
/// While the host cannot be reached, what it last gave serves for this long.
const USABLE_TIME: Duration = Duration::from_secs(24 * 3600);
/// What was fetched this recently is not fetched again, whatever a request asks for.
const RECENT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub struct KeyCache<T> {
    pub endpoint: Endpoint,
    parse: fn(&[u8]) -> Result<T, String>,
    /// By path, oldest first.
    entries: Mutex<IndexMap<String, (Instant, Arc<T>)>>,
    /// Held during a fetch.
    last_failure: tokio::sync::Mutex<Option<(Instant, String)>>,
}

impl<T> KeyCache<T> {
    pub fn new(host: WebUrl, parse: fn(&[u8]) -> Result<T, String>) -> Result<Self, String> {
        let endpoint = Endpoint::new(host, &Tls::default(), FETCH_TIME, MAX_BYTES)?;
        Ok(Self { endpoint, parse, entries: Mutex::default(), last_failure: None.into() })
    }

    /// What is at `path`. It is fetched again if it is old, or if it no longer `serves`.
    pub async fn get(&self, path: &str, serves: impl Fn(&T) -> bool) -> Result<Arc<T>, Refusal> {
        let cached = |limit| {
            let (fetched, value) = self.entries.lock().get(path)?.clone();
            let age = fetched.elapsed();
            (age < RECENT || age < limit && serves(&value)).then_some(value)
        };
        if let Some(value) = cached(FRESH_TIME) {
            return Ok(value);
        }
        let fetch = async {
            let mut last_failure = self.last_failure.lock().await;
            match (cached(FRESH_TIME), &*last_failure) {
                (Some(value), _) => Ok(value),
                (_, Some((at, why))) if at.elapsed() < PAUSE_AFTER_FAILURE => Err(why.clone()),
                _ => self.fetch(path).await.inspect_err(|why| {
                    *last_failure = Some((Instant::now(), why.clone()));
                }),
            }
        };
        let fetched = tokio::time::timeout(FETCH_TIME + Duration::from_millis(100), fetch).await;
        fetched.unwrap_or_else(|_| Err("timed out".into())).or_else(|why| {
            let from = self.endpoint.url.host();
            cached(USABLE_TIME).ok_or_else(|| {
                Cause::FetchFailed.because(format!("cannot get the signing key from {from}: {why}"))
            })
        })
    }

    async fn fetch(&self, path: &str) -> Result<Arc<T>, String> {
        let body = self.endpoint.get(path).await.map_err(|error| error.to_string())?;
        let value = Arc::new((self.parse)(&body)?);
        let mut entries = self.entries.lock();
        if entries.shift_remove(path).is_none() && entries.len() >= MAX_ENTRIES {
            entries.shift_remove_index(0);
        }
        entries.insert(path.to_owned(), (Instant::now(), value.clone()));
        Ok(value)
    }
}
