//! The state of one message at one destination, and how a step's result changes it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Context, Flow, Name, Processor, Receipt, RetryPolicy, StepError, mask::Mask,
    record::PROCESSORS, retry::Next, time,
};

/// Where a delivery stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    /// Under way, or waiting for its next attempt.
    #[default]
    Pending,
    /// The destination took the message.
    Delivered,
    /// A filter kept the message from the destination.
    Skipped,
    /// Failed for good; only a replay tries again.
    Dead,
    /// Was dead, and someone gave up on it.
    Cleared,
}

/// The kind of step at which a message failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The content could not be read.
    Decode,
    /// A processor, of the channel or of one destination.
    Processor,
    /// A destination.
    Destination,
}

/// Why a failure is final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The step cannot work on this message.
    Error,
    /// The receiver refused it.
    Rejected,
    /// Every allowed attempt met a passing fault.
    Exhausted,
    /// The receiver may have acted, and the destination is set to hold such messages.
    InDoubt,
    /// The process died again and again while it worked on this message alone.
    Crashed,
}

/// A step's failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The kind of step.
    pub stage: Stage,
    /// The name of the processor or destination.
    pub step: Name,
    /// Why it is final; `None` while the step will be tried again.
    pub kind: Option<FailureKind>,
    /// What the step said.
    pub error: String,
    /// When.
    pub at: Timestamp,
}

impl Failure {
    /// A final failure that no step reported. `step` is a destination, or empty for the processors.
    pub(crate) fn imposed(step: &Name, kind: FailureKind, error: &str) -> Self {
        let (stage, step) = match &**step {
            PROCESSORS => (Stage::Processor, "processors".into()),
            _ => (Stage::Destination, step.clone()),
        };
        Self { stage, step, kind: Some(kind), error: error.into(), at: time::now() }
    }
}

/// One try at a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// When it began.
    #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// How long it took.
    pub duration_ms: u64,
    /// The receiver's HTTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
    /// The start of the receiver's answer, if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<String>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Where it was sent, with secrets masked, if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Tells whether the configured headers have changed since, and nothing about them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers_digest: Option<u16>,
}

impl Attempt {
    pub(crate) fn since(at: Timestamp, receipt: Receipt, error: Option<String>) -> Self {
        let elapsed = time::now().as_millisecond() - at.as_millisecond();
        let Receipt { http_status, response, url, headers_digest } = receipt;
        Self {
            at,
            duration_ms: elapsed.try_into().unwrap_or(0),
            http_status,
            response,
            error,
            url,
            headers_digest,
        }
    }
}

/// One message at one destination.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delivery {
    /// Where it stands.
    pub status: DeliveryStatus,
    /// The filter that skipped it.
    pub filter: Option<Name>,
    /// Its latest failure, unless it has since succeeded.
    pub failure: Option<Failure>,
    /// Its attempts, oldest first.
    pub attempts: Vec<Attempt>,
    /// Its copy of the context. Stores keep this only until the delivery is finished.
    pub context: Option<Context>,
    /// The cause that a store counts its failure under.
    #[serde(skip)]
    pub(crate) cause: Option<String>,
    pub(crate) progress: Progress,
}

impl Delivery {
    pub(crate) fn mask(&mut self, mask: &Mask) {
        let attempts =
            self.attempts.iter_mut().flat_map(|it| [&mut it.response, &mut it.error, &mut it.url]);
        let texts =
            attempts.flatten().chain(self.failure.as_mut().map(|failure| &mut failure.error));
        texts.for_each(|text| *text = mask.apply(text));
    }
}

/// What the next attempt needs to know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    pub tries: u32,
    /// Milliseconds since 1970 before which it is not tried.
    pub due_at: i64,
    /// The part of that wait which was asked for, and which the end of an outage does not cut short.
    pub not_before: i64,
    pub key_generation: u32,
    /// Whether a send under the current idempotency key may have taken effect.
    pub in_doubt: bool,
    /// Whether the context has been through the destination's own processors.
    pub prepared: bool,
    /// How often it was replayed because its destination had recovered.
    pub recoveries: u32,
}

impl Progress {
    /// What a run passes on to its deliveries. After a crash, any of them may already have been sent.
    pub fn handed_down(self) -> Self {
        Self { in_doubt: self.in_doubt, key_generation: self.key_generation, ..Self::default() }
    }
}

/// Whether a passing failure is tried again later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retries {
    Scheduled,
    None,
}

/// A delivery in hand. Its `attempts` are only those made since it was taken up.
#[derive(Debug)]
pub(crate) struct Work {
    pub context: Context,
    pub delivery: Delivery,
}

impl Work {
    pub fn new(context: Context, progress: Progress) -> Self {
        Self { context, delivery: Delivery { progress, ..Delivery::default() } }
    }

    pub fn into_delivery(mut self) -> Delivery {
        self.context.view = None;
        if !self.context.hidden.is_nothing() {
            self.delivery.mask(&self.context.hidden);
        }
        Delivery { context: Some(self.context), ..self.delivery }
    }

    pub fn bury(&mut self, failure: Failure) {
        self.delivery.status = DeliveryStatus::Dead;
        self.delivery.failure = Some(failure);
    }

    /// Runs `processors` in order, and says whether the message goes on.
    pub async fn process(
        &mut self,
        processors: &[Processor],
        policy: &RetryPolicy,
        retries: Retries,
    ) -> bool {
        if processors.is_empty() {
            return true;
        }
        let input = (retries == Retries::Scheduled).then(|| self.context.clone());
        let started = time::now();
        for processor in processors {
            match processor.run(&mut self.context).await {
                Ok(Flow::Keep) => continue,
                Ok(Flow::Drop) => {
                    self.delivery.status = DeliveryStatus::Skipped;
                    self.delivery.filter = Some(processor.name.clone());
                }
                Err(error) => {
                    self.fail((Stage::Processor, &processor.name), error, started, policy, retries);
                    if let (DeliveryStatus::Pending, Some(input)) = (self.delivery.status, input) {
                        // The retry starts again at the first processor.
                        self.context = input;
                    }
                }
            }
            return false;
        }
        true
    }

    /// Records a failed attempt, and either schedules the next or ends the delivery.
    pub fn fail(
        &mut self,
        (stage, step): (Stage, &Name),
        error: StepError,
        started: Timestamp,
        policy: &RetryPolicy,
        retries: Retries,
    ) {
        let (delivery, at) = (&mut self.delivery, time::now());
        let progress = &mut delivery.progress;
        progress.tries = progress.tries.saturating_add(1);
        progress.in_doubt |= stage == Stage::Destination && error.may_have_taken_effect();
        let tries = if retries == Retries::None { u32::MAX } else { progress.tries };
        let kind = match policy.decide(&error, tries, fastrand::f64()) {
            Next::RetryIn(delay) => {
                progress.due_at = time::after(at, delay).as_millisecond();
                let asked = error.0.retry_after.unwrap_or_default().min(delay);
                progress.not_before = time::after(at, asked).as_millisecond();
                None
            }
            Next::Dead(kind) => {
                delivery.status = DeliveryStatus::Dead;
                Some(kind)
            }
        };
        let message = error.0.message;
        delivery.attempts.push(Attempt::since(started, error.0.receipt, Some(message.clone())));
        delivery.failure = Some(Failure { stage, step: step.clone(), kind, error: message, at });
    }
}
