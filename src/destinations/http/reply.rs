//! What a receiver's answer means.

use std::time::{Duration, SystemTime};

use http_body_util::BodyExt;
use hyper::{
    HeaderMap,
    body::{Body, Incoming},
    header,
    http::response::Parts,
};
use tokio::time::{Instant, timeout_at};

use crate::channel::{Content, Format, Mask, Receipt, StepError, text};

/// A longer answer is not read to its end, and its connection is closed.
const MAX_READ_BYTES: usize = 64 << 10;
const MAX_READ_TIME: Duration = Duration::from_secs(2);
const QUOTED_BYTES: usize = 400;

pub struct Judge {
    pub retry_on: Option<Vec<u16>>,
    pub timeout: Duration,
}

impl Judge {
    /// The start of the body, and whether that is all of it.
    pub async fn read(&self, mut body: Incoming, started: Instant) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        // The status is the outcome, so a body that drips or breaks must not turn it into a timeout.
        let deadline = (Instant::now() + MAX_READ_TIME).min(started + self.timeout.mul_f64(0.9));
        while !body.is_end_stream() && bytes.len() < MAX_READ_BYTES {
            match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => bytes.extend(frame.into_data().unwrap_or_default()),
                end => return (bytes, matches!(end, Ok(None))),
            }
        }
        (bytes, body.is_end_stream())
    }

    pub fn decide(
        &self,
        head: &Parts,
        bytes: Vec<u8>,
        mask: impl FnOnce() -> Mask,
    ) -> Result<Receipt, StepError> {
        let status = head.status.as_u16();
        if head.status.is_success() {
            return Ok(Receipt::http(status, ""));
        }
        let content_type =
            head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        // Masked before it is cut, which could leave the start of a secret.
        let answer = mask().apply(&Content::new(Format::Text, bytes, content_type).lossy_text());
        let words: Vec<_> = answer.split_whitespace().take(QUOTED_BYTES).collect();
        let message = match text::excerpt(&words.join(" "), QUOTED_BYTES) {
            _ if head.status.is_redirection() => {
                format!("HTTP {status}: redirects are not followed; change the url")
            }
            quoted if quoted.is_empty() => format!("HTTP {status}"),
            quoted => format!("HTTP {status}: {quoted}"),
        };
        let retried = match &self.retry_on {
            Some(statuses) => statuses.contains(&status),
            None => StepError::is_passing(status),
        };
        let error =
            if retried { StepError::transient(message) } else { StepError::rejected(message) };
        let wait = retry_after(&head.headers).unwrap_or_default();
        Err(error.retry_after(wait).with_receipt(Receipt::http(status, &answer)))
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
