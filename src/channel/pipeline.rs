//! A channel: processors in order, then every destination at once.

use std::{collections::HashSet, fmt, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    ChannelBuilder, Context, DeadLetterStore, DeliveryStatus, Destination, Format, MessageId, Name,
    Processor, RetryPolicy, Stage, StepError,
    delivery::{Retries, Work},
    error::{Class, contain},
    mask::Mask,
};

/// Reads one short text, such as a key, out of a message.
#[async_trait]
pub(crate) trait Extract: Send + Sync + 'static {
    async fn extract(&self, cx: &Context) -> Result<String, StepError>;
}

#[async_trait]
impl<F> Extract for F
where
    F: Fn(&Context) -> Result<String, StepError> + Send + Sync + 'static,
{
    async fn extract(&self, cx: &Context) -> Result<String, StepError> {
        self(cx)
    }
}

impl dyn Extract {
    /// A key that cannot be read is no reason to refuse a message: it then has none. Only a
    /// passing fault is an error, since the same message would have a key at another moment.
    pub async fn key(&self, cx: &Context) -> Result<Option<String>, StepError> {
        const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);
        match contain(TIMEOUT, async { self.extract(cx).await }).await {
            Ok(key) => Ok(Some(key)),
            Err(error) if matches!(error.0.class, Class::Transient | Class::Unknown) => Err(error),
            Err(_) => Ok(None),
        }
    }
}

/// Finds the values in a message that must not be shown.
#[async_trait]
pub(crate) trait Redact: Send + Sync + 'static {
    async fn hidden(&self, cx: &Context) -> Mask;
}

/// Runs messages through processors and delivers them to destinations. Clones share one channel.
#[derive(Clone)]
pub struct Channel(pub(crate) Arc<Definition>);

pub(crate) struct Definition {
    pub name: Name,
    pub format: Format,
    pub key: Option<Box<dyn Extract>>,
    pub redact: Option<Arc<dyn Redact>>,
    /// Checks content that its source stored unchecked.
    pub decoder: Option<Processor>,
    pub processors: Vec<Processor>,
    pub destinations: Vec<Destination>,
    pub dead_letters: Option<Box<dyn DeadLetterStore>>,
    /// The letters that [`Channel::replay`] is working on.
    pub replaying: Mutex<HashSet<MessageId>>,
}

impl Channel {
    /// Starts to describe a channel.
    pub fn builder(name: &str) -> ChannelBuilder {
        ChannelBuilder::new(name)
    }

    /// The channel's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The business key of a message.
    pub(crate) async fn key(&self, cx: &Context) -> Option<String> {
        self.0.key.as_ref()?.key(cx).await.ok()?
    }

    /// Runs the channel's own processors, and says whether the message goes on.
    pub(crate) async fn process(&self, work: &mut Work, retries: Retries) -> bool {
        self.note_hidden(&mut work.context).await;
        if let Some(decoder) = &self.0.decoder
            && let Err(error) = decoder.run(&mut work.context).await
        {
            let step = (Stage::Decode, &decoder.name);
            work.fail(step, error, super::time::now(), &RetryPolicy::default(), retries);
            return false;
        }
        let passed = work.process(&self.0.processors, &RetryPolicy::default(), retries).await;
        if passed {
            if work.context.changed {
                self.note_hidden(&mut work.context).await;
            }
            work.delivery.status = DeliveryStatus::Delivered;
        }
        passed
    }

    async fn note_hidden(&self, cx: &mut Context) {
        if let Some(redact) = &self.0.redact {
            cx.hidden = cx.hidden.and(&redact.hidden(cx).await);
        }
    }

    pub(crate) fn destination(&self, name: &str) -> Option<&Destination> {
        self.0.destinations.iter().find(|destination| destination.name() == name)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut channel = f.debug_struct("Channel");
        channel.field("name", &self.0.name).field("processors", &self.0.processors);
        channel.field("destinations", &self.0.destinations).finish_non_exhaustive()
    }
}
