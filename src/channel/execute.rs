//! Runs a message to its end in the caller's own task, with no server.

use std::fmt;

use parking_lot::Mutex;

use super::{
    Channel, Content, Context, DeadLetter, Delivery, Failure, Format, IntoMessage, Message,
    MessageId, Name, Record, RetryPolicy, Stage, Status, StepError, StoreError,
    delivery::{Progress, Retries, Work},
    record::PROCESSORS,
    replay::{Observer, ReplayOptions},
};

impl Channel {
    /// Runs the processors, then makes one attempt at every destination in parallel.
    ///
    /// If any step fails, the message goes to the channel's dead-letter store, if it has one, and
    /// comes back in the error. Call this inside a Tokio runtime. If the future is dropped, sends
    /// may have happened and nothing is stored.
    pub async fn execute(
        &self,
        message: impl IntoMessage,
    ) -> Result<ExecutionResult, ExecutionError> {
        let mut message = message.into_message().map_err(|error| self.unreadable(error))?;
        message.channel = self.0.name.clone();
        let mut record = Record::new(message);
        if self.0.key.is_some() {
            record.key = self.key(&record.start()).await;
        }
        self.settle(record, &[PROCESSORS.into()], false).await
    }

    /// Runs the processors again, then makes one attempt at each destination that failed.
    ///
    /// Destinations that took the message are skipped. With a dead-letter store, the stored letter
    /// is what counts and is updated, so an old copy cannot be replayed to a destination twice.
    pub async fn replay(&self, letter: DeadLetter) -> Result<ExecutionResult, ExecutionError> {
        if letter.message.channel != self.0.name {
            return Err(ExecutionError::new(letter, Problem::OtherChannel));
        }
        let Some(_claim) = Claim::take(self, letter.id()) else {
            return Err(ExecutionError::new(letter, Problem::Replaying));
        };
        let letter = match &self.0.dead_letters {
            Some(store) if !letter.unstored => match store.find(letter.id()).await {
                Ok(Some(current)) => current,
                Ok(None) => return Err(ExecutionError::new(letter, Problem::Settled)),
                Err(error) => return Err(ExecutionError::new(letter, Problem::Store(error))),
            },
            _ => letter,
        };
        let parts = letter.dead_parts();
        self.settle(Record { unstored: false, ..letter }, &parts, true).await
    }

    async fn settle(
        &self,
        mut record: Record,
        parts: &[Name],
        was_dead: bool,
    ) -> Result<ExecutionResult, ExecutionError> {
        let results = Mutex::new(Vec::with_capacity(1 + self.0.destinations.len()));
        let context = self.attempt(&record, parts, &ReplayOptions::default(), &results).await;
        for (name, delivery) in results.into_inner() {
            record.apply(name, delivery);
        }
        let dead = record.status() == Status::Dead;
        let kept = match &self.0.dead_letters {
            Some(store) if dead => store.store(&record).await,
            Some(store) if was_dead => store.settle(&record).await,
            _ => Ok(()),
        };
        record.unstored = kept.is_err() || self.0.dead_letters.is_none();
        match kept {
            Err(error) => Err(ExecutionError::new(record, Problem::Store(error))),
            Ok(()) if dead => Err(ExecutionError::new(record, Problem::Failed)),
            Ok(()) => Ok(ExecutionResult { context, record }),
        }
    }

    /// The error for a value that cannot be serialized, of which there is nothing to store.
    fn unreadable(&self, error: StepError) -> ExecutionError {
        let nothing = Content::new(Format::Bytes, "", None);
        let mut record = Record { unstored: true, ..Record::new(Message::new(nothing)) };
        let mut work = Work::new(record.start(), Progress::default());
        let (step, at) = ((Stage::Decode, &self.0.name), record.message.received_at);
        work.fail(step, error, at, &RetryPolicy::default(), Retries::None);
        record.apply(PROCESSORS.into(), work.into_delivery());
        ExecutionError::new(record, Problem::Failed)
    }
}

impl Observer for Mutex<Vec<(Name, Delivery)>> {
    fn settled(&self, name: &Name, delivery: Delivery) {
        self.lock().push((name.clone(), delivery));
    }
}

/// Keeps two replays of one letter from running at once.
struct Claim<'a>(&'a Channel, MessageId);

impl<'a> Claim<'a> {
    fn take(channel: &'a Channel, id: MessageId) -> Option<Self> {
        let free = channel.0.replaying.lock().insert(id);
        free.then(|| Self(channel, id))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.0.replaying.lock().remove(&self.1);
    }
}

/// A message that was delivered or dropped.
#[derive(Debug)]
pub struct ExecutionResult {
    context: Context,
    record: Record,
}

impl ExecutionResult {
    /// The context after the channel's processors.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Whether filters kept the message from every destination.
    pub fn is_dropped(&self) -> bool {
        self.record.status() == Status::Dropped
    }

    /// Each destination's result, by name.
    pub fn destinations(&self) -> impl Iterator<Item = (&str, &Delivery)> {
        self.record.destinations()
    }

    /// The message and all that became of it.
    pub fn record(&self) -> &Record {
        &self.record
    }
}

/// A message that failed, or could not be replayed. It always carries the message.
#[derive(Debug)]
pub struct ExecutionError(Box<(DeadLetter, Problem)>);

#[derive(Debug)]
enum Problem {
    Failed,
    Store(StoreError),
    Replaying,
    Settled,
    OtherChannel,
}

impl ExecutionError {
    fn new(letter: DeadLetter, problem: Problem) -> Self {
        Self(Box::new((letter, problem)))
    }

    /// The context at the first failure.
    pub fn context(&self) -> Option<&Context> {
        self.record().context()
    }

    /// Each step's failure.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.record().failures()
    }

    /// Whether the dead-letter store holds the message.
    pub fn is_stored(&self) -> bool {
        matches!(self.0.1, Problem::Failed) && !self.record().unstored
    }

    /// The dead-letter store's own failure, if it had one.
    pub fn store_error(&self) -> Option<&StoreError> {
        match &self.0.1 {
            Problem::Store(error) => Some(error),
            _ => None,
        }
    }

    /// The message and all that became of it.
    pub fn record(&self) -> &Record {
        &self.0.0
    }

    /// The message with its history, ready for [`Channel::replay`].
    pub fn into_message(self) -> DeadLetter {
        self.0.0
    }
}

impl fmt::Display for ExecutionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failures = self.failures().map(|it| format!("{} failed: {}", it.step, it.error));
        let reasons: Vec<String> = match &self.0.1 {
            Problem::Failed => failures.collect(),
            Problem::Store(error) => {
                failures.chain([format!("the dead-letter store failed: {error}")]).collect()
            }
            Problem::Replaying => vec!["another replay holds it".into()],
            Problem::Settled => vec!["it is no longer a dead letter".into()],
            Problem::OtherChannel => vec!["it belongs to another channel".into()],
        };
        write!(f, "message {}: {}", self.record().id(), reasons.join("; "))
    }
}

impl std::error::Error for ExecutionError {}
