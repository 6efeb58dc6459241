//! Replays or rehearses one page of a job, and says what became of each message.

use std::{sync::Arc, time::Duration};

use serde_json::value::{RawValue, to_raw_value};

use super::{ReplayRequest, rehearse::Outcome};
use crate::{
    channel::{Channel, Delivery, DeliveryStatus, MessageId, Record, Status},
    engine::{Engine, EngineError},
    store::Refusal,
};

const MAX_EXAMPLE_BYTES: usize = 32 << 10;
const LEFT_ALONE: &str =
    "not tried: a job spares failures of kind in_doubt unless `in_doubt` is set";

pub enum Verdict {
    Succeeded,
    Dropped,
    Failed(String),
    /// It stays dead without having been tried, which says nothing about the fix.
    LeftAlone,
    /// It stays in the job.
    Later(EngineError),
}

pub type Judged = (MessageId, Verdict, Option<Box<RawValue>>);

pub struct Task {
    pub engine: Arc<Engine>,
    pub request: ReplayRequest,
    pub dry_run: bool,
    pub proposed: Option<Vec<Channel>>,
    pub gap: Duration,
}

impl Task {
    pub async fn work_on(&self, ids: Vec<MessageId>) -> Result<Vec<Judged>, EngineError> {
        let (engine, mut judged) = (&self.engine, Vec::new());
        if self.dry_run {
            let mut records = engine.store.records(&ids).await?;
            for id in ids {
                judged.push(self.rehearse(id, records.remove(&id)).await);
            }
            return Ok(judged);
        }
        for (&id, replayed) in
            ids.iter().zip(engine.replay_all(&ids, &self.request, self.gap).await?)
        {
            let verdict = match replayed {
                Ok(record) => self.judge(Some(record)).await,
                Err(EngineError::Refused(_, Refusal::NoSuchMessage | Refusal::NotApplicable)) => {
                    // Someone else, or this job before a crash, has dealt with it.
                    self.judge(engine.store.record(id).await?).await
                }
                Err(
                    error @ (EngineError::Database(_)
                    | EngineError::Refused(..)
                    | EngineError::Paused(_)),
                ) => Verdict::Later(error),
                Err(error) => Verdict::Failed(error.to_string()),
            };
            let example = match &verdict {
                Verdict::Failed(error) => failed_example(id, error),
                Verdict::LeftAlone => failed_example(id, LEFT_ALONE),
                _ => None,
            };
            judged.push((id, verdict, example));
        }
        Ok(judged)
    }

    /// By the parts that the job was to replay, whatever else of the message is dead.
    async fn judge(&self, record: Option<Record>) -> Verdict {
        let Some(record) = record else { return Verdict::Dropped };
        let chosen = |name: &str| {
            name.is_empty()
                || self
                    .request
                    .options
                    .destinations
                    .as_ref()
                    .is_none_or(|it| it.contains(&name.into()))
        };
        let mut parts = record.parts.iter().filter(|(name, _)| chosen(name));
        let tried_at = record
            .history
            .iter()
            .rev()
            .find(|event| event.job == self.request.job)
            .map(|event| event.at);
        match parts
            .clone()
            .filter(|(_, it)| it.status == DeliveryStatus::Dead)
            .filter_map(|(_, it)| it.failure.as_ref())
            .max_by_key(|it| it.at)
        {
            Some(failure) if tried_at.is_some_and(|at| failure.at >= at) => {
                Verdict::Failed(format!(
                    "{}: {}",
                    failure.step,
                    self.engine.mask_of(&record).await.apply(&failure.error)
                ))
            }
            Some(_) => Verdict::LeftAlone,
            None if record.status() == Status::Cleared => Verdict::Dropped,
            None if parts.any(|(name, it)| !name.is_empty() && was_sent(it, tried_at)) => {
                Verdict::Succeeded
            }
            None => Verdict::Dropped,
        }
    }

    async fn rehearse(&self, id: MessageId, record: Option<Record>) -> Judged {
        let Some(record) = record else { return (id, Verdict::Dropped, None) };
        match self.engine.rehearse(record, &self.request, self.proposed.as_deref()).await {
            Ok(rehearsal) => {
                let verdict = match rehearsal.outcome {
                    Outcome::Send => Verdict::Succeeded,
                    Outcome::Skipped if self.request.resend.is_none() => Verdict::LeftAlone,
                    Outcome::Dropped | Outcome::Skipped => Verdict::Dropped,
                    Outcome::Failing => {
                        Verdict::Failed(rehearsal.error.clone().unwrap_or_default())
                    }
                };
                let brief = || {
                    to_raw_value(&serde_json::json!({"id": id, "outcome": rehearsal.outcome, "error": rehearsal.error})).ok()
                };
                (
                    id,
                    verdict,
                    to_raw_value(&rehearsal)
                        .ok()
                        .filter(|it| it.get().len() <= MAX_EXAMPLE_BYTES)
                        .or_else(brief),
                )
            }
            Err(EngineError::Refused(..)) => (id, Verdict::Dropped, None),
            Err(error) => {
                (id, Verdict::Failed(error.to_string()), failed_example(id, &error.to_string()))
            }
        }
    }
}

/// Whether the delivery went, or is on its way, since the job came to it.
fn was_sent(delivery: &Delivery, since: Option<jiff::Timestamp>) -> bool {
    let recent =
        delivery.attempts.last().zip(since).is_some_and(|(attempt, since)| attempt.at >= since);
    delivery.status == DeliveryStatus::Pending
        || delivery.status == DeliveryStatus::Delivered && recent
}

fn failed_example(id: MessageId, error: &str) -> Option<Box<RawValue>> {
    to_raw_value(&serde_json::json!({"id": id, "outcome": Outcome::Failing, "error": error})).ok()
}
