//! Steps that filter, transform or annotate a message.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Serialize;

use super::{
    Context, Name, StepError,
    error::{Class, contain},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

/// Whether a message goes on after a processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// On to the next step.
    Keep,
    /// The message ends here, successfully.
    Drop,
}

impl Flow {
    pub(crate) fn keep_if(keep: bool) -> Self {
        if keep { Self::Keep } else { Self::Drop }
    }
}

/// The work of a [`Processor`]. It must be idempotent: replay and crash recovery run it again.
#[async_trait]
pub trait Process: Send + Sync + 'static {
    /// Looks at the context, and may change it.
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError>;
}

/// A named step, of a channel or of one destination.
///
/// The `_async` constructors take closures such as `async move |cx| …`, which are cloned for each
/// call; capture clients and pools that are cheap to clone.
#[derive(Clone)]
pub struct Processor {
    pub(crate) name: Name,
    step: Arc<dyn Process>,
    timeout: Duration,
}

impl Processor {
    /// A processor from any [`Process`].
    pub fn new(name: &str, step: impl Process) -> Self {
        Self { name: name.into(), step: Arc::new(step), timeout: DEFAULT_TIMEOUT }
    }

    /// Keeps the messages for which `keep` gives true.
    pub fn filter<F>(name: &str, keep: F) -> Self
    where
        F: Fn(&Context) -> Result<bool, StepError> + Send + Sync + 'static,
    {
        Self::new(name, Immediate(move |cx: &mut Context| keep(cx).map(Flow::keep_if)))
    }

    /// Replaces the content with what `transform` gives.
    pub fn transform<F, T>(name: &str, transform: F) -> Self
    where
        F: Fn(&Context) -> Result<T, StepError> + Send + Sync + 'static,
        T: Serialize,
    {
        Self::process(name, move |cx| cx.set_content(&transform(cx)?))
    }

    /// Does anything to the context.
    pub fn process<F>(name: &str, process: F) -> Self
    where
        F: Fn(&mut Context) -> Result<(), StepError> + Send + Sync + 'static,
    {
        Self::new(name, Immediate(move |cx: &mut Context| process(cx).map(|()| Flow::Keep)))
    }

    /// [`filter`](Self::filter) with an async closure.
    pub fn filter_async<F, Fut>(name: &str, keep: F) -> Self
    where
        F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<bool, StepError>> + Send + 'static,
    {
        Self::new(name, Awaited { call: keep, apply: |_, keep| Ok(Flow::keep_if(keep)) })
    }

    /// [`transform`](Self::transform) with an async closure.
    pub fn transform_async<F, Fut, T>(name: &str, transform: F) -> Self
    where
        F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<T, StepError>> + Send + 'static,
        T: Serialize + 'static,
    {
        let apply = |cx: &mut Context, value: T| cx.set_content(&value).map(|()| Flow::Keep);
        Self::new(name, Awaited { call: transform, apply })
    }

    /// [`process`](Self::process) with an async closure, which gives the context back.
    pub fn process_async<F, Fut>(name: &str, process: F) -> Self
    where
        F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Context, StepError>> + Send + 'static,
    {
        let apply = |cx: &mut Context, changed: Context| {
            *cx = changed;
            Ok(Flow::Keep)
        };
        Self::new(name, Awaited { call: process, apply })
    }

    /// How long the step may wait before it counts as a passing failure. One hour by default.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The name that failures and drops are reported under.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) async fn run(&self, cx: &mut Context) -> Result<Flow, StepError> {
        let result = contain(self.timeout, async { self.step.process(cx).await }).await;
        result.map_err(|error| error.or_class(Class::Permanent))
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Processor").field(&self.name).finish()
    }
}

struct Immediate<F>(F);

#[async_trait]
impl<F> Process for Immediate<F>
where
    F: Fn(&mut Context) -> Result<Flow, StepError> + Send + Sync + 'static,
{
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        (self.0)(cx)
    }
}

struct Awaited<F, T> {
    call: F,
    apply: fn(&mut Context, T) -> Result<Flow, StepError>,
}

#[async_trait]
impl<F, Fut, T: 'static> Process for Awaited<F, T>
where
    F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<T, StepError>> + Send + 'static,
{
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        let output = self.call.clone()(cx.clone()).await?;
        (self.apply)(cx, output)
    }
}
