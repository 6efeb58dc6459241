//! How a step says that it failed.

use std::{fmt, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;

use super::{Receipt, text};

const MAX_MESSAGE_BYTES: usize = 1024;

/// The failure of a processor or destination, which says whether trying again could help.
///
/// Any error converts with `?`. From a processor such an error is [permanent](Self::permanent),
/// since the same input would fail again; from a destination it is [unknown](Self::unknown).
#[derive(Clone, Debug)]
pub struct StepError(pub(crate) Box<Details>);

#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub class: Class,
    pub message: String,
    pub retry_after: Option<Duration>,
    pub receipt: Receipt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// The step cannot work on this message.
    Permanent,
    /// The receiver said no.
    Rejected,
    Transient,
    Unknown,
    Unclassified,
}

impl StepError {
    fn new(class: Class, message: impl fmt::Display) -> Self {
        let message = text::excerpt(&message.to_string(), MAX_MESSAGE_BYTES);
        Self(Box::new(Details { class, message, retry_after: None, receipt: Receipt::default() }))
    }

    /// The step cannot work on this message, and trying again would not help.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(Class::Permanent, message)
    }

    /// The receiver refused the message, and trying again would not help.
    pub fn rejected(message: impl fmt::Display) -> Self {
        Self::new(Class::Rejected, message)
    }

    /// Nothing took effect, and trying again could help.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(Class::Transient, message)
    }

    /// The receiver may have acted, and trying again could help.
    pub fn unknown(message: impl fmt::Display) -> Self {
        Self::new(Class::Unknown, message)
    }

    /// A failing HTTP status, which is retried if it usually passes.
    pub(crate) fn of_status(status: u16, said: &str) -> Self {
        let message = format!("HTTP {status}: {said}");
        let class = if Self::is_passing(status) { Class::Transient } else { Class::Rejected };
        Self::new(class, message.trim_end_matches([' ', ':']))
            .with_receipt(Receipt::http(status, said))
    }

    pub(crate) fn is_passing(status: u16) -> bool {
        matches!(status, 408 | 425 | 429 | 500..)
    }

    /// Asks not to be tried again sooner than `delay`.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Keeps what the receiver answered with the attempt.
    pub fn with_receipt(mut self, receipt: Receipt) -> Self {
        self.0.receipt = receipt;
        self
    }

    /// Says which part of the step failed.
    pub(crate) fn about(mut self, part: &str) -> Self {
        self.0.message = format!("{part}: {}", self.0.message);
        self
    }

    /// Besides the unknown: server errors that do not say the request was turned away.
    pub(crate) fn may_have_taken_effect(&self) -> bool {
        self.0.class == Class::Unknown
            || matches!(self.0.receipt.http_status, Some(500 | 502 | 504 | 520 | 524))
    }

    /// Settles the class of an error that came through `?`.
    pub(crate) fn or_class(mut self, class: Class) -> Self {
        if self.0.class == Class::Unclassified {
            self.0.class = class;
        }
        self
    }
}

impl fmt::Display for StepError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl<E: std::error::Error + 'static> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::new(Class::Unclassified, text::with_sources(&error))
    }
}

impl From<StepError> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: StepError) -> Self {
        error.0.message.into()
    }
}

impl From<StepError> for Box<dyn std::error::Error> {
    fn from(error: StepError) -> Self {
        error.0.message.into()
    }
}

/// Runs a step so that a panic or a hang fails this message only.
pub(crate) async fn contain<T>(
    timeout: Duration,
    step: impl Future<Output = Result<T, StepError>>,
) -> Result<T, StepError> {
    match tokio::time::timeout(timeout, AssertUnwindSafe(step).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => {
            let owned = panic.downcast_ref::<String>().map(String::as_str);
            let message = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(StepError::permanent(format!("panicked: {message}")))
        }
        Err(_) => Err(StepError::unknown(format!("timed out after {timeout:?}"))),
    }
}
