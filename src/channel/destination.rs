//! Where messages go.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    Attempt, Content, Context, DeliveryStatus, Failure, FailureKind, Name, Processor, RetryPolicy,
    Stage, StepError,
    delivery::{Retries, Work},
    error::{Class, contain},
    pipeline::Extract,
    text, time,
};

const MAX_RESPONSE_BYTES: usize = 2048;

/// What a receiver answered.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub(crate) http_status: Option<u16>,
    pub(crate) response: Option<String>,
    pub(crate) url: Option<String>,
    pub(crate) headers_digest: Option<u16>,
}

/// What a destination would send, for a rehearsal. It must hold no secret.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preview {
    /// Such as `POST`.
    pub method: Option<String>,
    /// Where it would go.
    pub url: Option<String>,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// What it would send, if that is not the message's content.
    pub content: Option<Content>,
    pub(crate) headers_digest: Option<u16>,
}

impl Receipt {
    /// An HTTP answer. The first 2 KiB of `response` are kept.
    pub fn http(status: u16, response: &str) -> Self {
        let response = (!response.is_empty()).then(|| text::excerpt(response, MAX_RESPONSE_BYTES));
        Self { http_status: Some(status), response, ..Self::default() }
    }
}

/// What follows a send that may or may not have taken effect, such as one that timed out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum InDoubt {
    /// Send again, under the same idempotency key.
    #[default]
    Retry,
    /// Make a dead letter, for a person to decide. A server stores its intent before each send.
    Hold,
}

/// The work of a [`Destination`]. It need not be idempotent.
#[async_trait]
pub trait Deliver: Send + Sync + 'static {
    /// Sends the message, and succeeds only once the receiver has it.
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError>;

    /// Says what `deliver` would send, or why it could not, and sends nothing.
    async fn preview(&self, _cx: &Context) -> Result<Preview, StepError> {
        Ok(Preview::default())
    }
}

/// A named receiver, with its own processors, timeout and retries.
#[derive(Clone)]
pub struct Destination {
    pub(crate) name: Name,
    pub(crate) processors: Vec<Processor>,
    pub(crate) retry: RetryPolicy,
    pub(crate) timeout: Duration,
    pub(crate) concurrency: usize,
    pub(crate) rate: Option<f64>,
    pub(crate) delay: Duration,
    pub(crate) in_doubt: InDoubt,
    pub(crate) replay_on_recovery: bool,
    pub(crate) order_by: Option<Arc<dyn Extract>>,
    target: Arc<dyn Deliver>,
}

impl Destination {
    pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

    /// A destination from a closure such as `async move |cx| …`, which is cloned for each send.
    pub fn new<F, Fut>(name: &str, send: F) -> Self
    where
        F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), StepError>> + Send + 'static,
    {
        Self::from_deliver(name, Closure(send))
    }

    /// A destination from a closure that does not wait.
    pub fn sync<F>(name: &str, send: F) -> Self
    where
        F: Fn(&Context) -> Result<(), StepError> + Send + Sync + 'static,
    {
        let send = Arc::new(send);
        Self::new(name, async move |cx| send(&cx))
    }

    /// A destination from any [`Deliver`].
    pub fn from_deliver(name: &str, target: impl Deliver) -> Self {
        Self {
            name: name.into(),
            processors: Vec::new(),
            retry: RetryPolicy::default(),
            timeout: Self::DEFAULT_TIMEOUT,
            concurrency: 64,
            rate: None,
            delay: Duration::ZERO,
            in_doubt: InDoubt::default(),
            replay_on_recovery: false,
            order_by: None,
            target: Arc::new(target),
        }
    }

    /// Adds a processor that works on this destination's copy of the context. A drop there skips
    /// only this destination, and an error fails only this one.
    pub fn with_processor(mut self, processor: Processor) -> Self {
        self.processors.push(processor);
        self
    }

    /// How long one send may take. 15 seconds by default.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How a server retries. [`Channel::execute`](super::Channel::execute) makes one attempt.
    pub fn with_retry(mut self, retry: RetryPolicy) -> Self {
        self.retry = retry;
        self
    }

    /// How many sends a server has under way at once. 64 by default.
    pub fn with_concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// The most sends a second, over all of a server's nodes.
    pub fn with_rate(mut self, per_second: f64) -> Self {
        self.rate = Some(per_second);
        self
    }

    /// How long after a message's arrival a server first sends it.
    pub fn with_delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// What follows a send whose outcome is unknown.
    pub fn with_in_doubt(mut self, in_doubt: InDoubt) -> Self {
        self.in_doubt = in_doubt;
        self
    }

    /// Has a server replay the letters that ran out of attempts here once a message gets through
    /// again, at most three times each.
    pub fn with_replay_on_recovery(mut self) -> Self {
        self.replay_on_recovery = true;
        self
    }

    /// Has a server deliver messages with the same key one at a time, in the order it accepted
    /// them. `key` sees the original message; one for which it fails waits for no other.
    pub fn with_order_by<F>(mut self, key: F) -> Self
    where
        F: Fn(&Context) -> Result<String, StepError> + Send + Sync + 'static,
    {
        self.order_by = Some(Arc::new(key));
        self
    }

    /// The destination's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs this destination's processors unless they have run, and says whether to send.
    pub(crate) async fn prepare(&self, work: &mut Work, retries: Retries) -> bool {
        if !work.delivery.progress.prepared {
            let ready = work.process(&self.processors, &self.retry, retries).await;
            work.delivery.progress.prepared = ready;
        }
        work.delivery.progress.prepared
    }

    /// Stands in for [`send`](Self::send) in a rehearsal. Unless that fails, the work stays pending.
    pub(crate) async fn preview(&self, work: &mut Work) -> Option<Preview> {
        work.context.target = Some((self.name.clone(), work.delivery.progress.key_generation));
        let preview =
            contain(self.timeout, async { self.target.preview(&work.context).await }).await;
        let step = (Stage::Destination, &self.name);
        preview
            .map_err(|error| work.fail(step, error, time::now(), &self.retry, Retries::None))
            .ok()
    }

    /// Makes one attempt with a prepared context.
    pub(crate) async fn send(&self, work: &mut Work, retries: Retries) {
        let progress = work.delivery.progress;
        work.context.target = Some((self.name.clone(), progress.key_generation));
        let started = time::now();
        match contain(self.timeout, async { self.target.deliver(&work.context).await }).await {
            Ok(receipt) => {
                work.delivery.status = DeliveryStatus::Delivered;
                work.delivery.failure = None;
                work.delivery.attempts.push(Attempt::since(started, receipt, None));
            }
            Err(error) => {
                let mut error = error.or_class(Class::Unknown);
                // The receiver is probably still working on the earlier send with this key.
                if progress.in_doubt && error.0.receipt.http_status == Some(409) {
                    error.0.class = Class::Unknown;
                }
                let held = self.in_doubt == InDoubt::Hold && error.may_have_taken_effect();
                let held = held
                    .then(|| Failure::imposed(&self.name, FailureKind::InDoubt, &error.0.message));
                work.fail((Stage::Destination, &self.name), error, started, &self.retry, retries);
                if let Some(failure) = held {
                    work.bury(failure);
                }
            }
        }
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Destination").field(&self.name).finish()
    }
}

struct Closure<F>(F);

#[async_trait]
impl<F, Fut> Deliver for Closure<F>
where
    F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<(), StepError>> + Send + 'static,
{
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        self.0.clone()(cx.clone()).await.map(|()| Receipt::default())
    }
}
