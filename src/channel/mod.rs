//! Messages, the steps they go through, and what became of them. No HTTP and no SQL.
//!
//! This is the only code that runs processors, sends to one destination and decides a status.
//! [`Channel::execute`] joins those pieces in one call; the server schedules them.

mod builder;
mod cause;
mod content;
mod context;
mod dead_letters;
mod delivery;
mod destination;
mod digits;
mod error;
mod execute;
mod facts;
mod fields;
mod history;
mod id;
#[cfg(feature = "server")]
pub(crate) mod intake;
mod mask;
mod message;
mod pipeline;
mod processor;
mod record;
mod replay;
mod retry;
pub(crate) mod text;
pub(crate) mod time;
#[cfg(feature = "server")]
mod trace;

pub use builder::{BuildError, ChannelBuilder};
pub use content::{Content, Format};
pub use context::Context;
pub use dead_letters::{DeadLetter, DeadLetterStore, MemoryStore, StoreError};
pub use delivery::{Attempt, Delivery, DeliveryStatus, Failure, FailureKind, Stage};
pub use destination::{Deliver, Destination, InDoubt, Preview, Receipt};
pub use error::StepError;
pub use execute::{ExecutionError, ExecutionResult};
pub use fields::Fields;
pub use history::{Event, EventAction};
pub use id::MessageId;
pub use message::{IntoMessage, Message};
pub use pipeline::Channel;
pub use processor::{Flow, Process, Processor};
pub use record::{Record, Status};
pub use retry::RetryPolicy;

#[cfg(feature = "server")]
pub(crate) use {
    builder::check_name,
    context::View,
    delivery::{Retries, Work},
    mask::PLACEHOLDER,
    pipeline::{Extract, Redact},
    replay::{Observer, Rehearsed, ReplayOptions},
    trace::Trace,
};
#[cfg(feature = "sql")]
pub(crate) use {delivery::Progress, record::PROCESSORS};
pub(crate) use {error::contain, facts::Facts, mask::Mask};

/// The name of a channel, processor or destination.
pub type Name = std::sync::Arc<str>;
