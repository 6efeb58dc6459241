//! The one way in, for every source.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{
    sync::{Semaphore, oneshot, watch},
    time::{Instant, sleep, timeout_at},
};

use super::{
    Engine,
    inbox::{Arrived, Arriving},
    route::Route,
};
use crate::{
    channel::{
        Context, MessageId, Record, StepError,
        intake::{Accepted, Incoming, Intake, IntakeError, Reservation, Reuse, SenderId},
    },
    store::{Admission, Arrival},
};

/// Senders are answered within five seconds, and one more for each [`BYTES_PER_SECOND`].
const COMMIT_TIME: Duration = Duration::from_secs(4);
const BYTES_PER_SECOND: usize = 8 << 20;
/// Another node may finish a message that someone here waits for.
const WAIT_POLL: Duration = Duration::from_millis(250);

#[async_trait]
impl Intake for Engine {
    fn reserve(&self, channel: &str, bytes: usize) -> Result<Reservation, IntakeError> {
        let take = |memory: &Arc<Semaphore>| {
            memory.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
        };
        let reserve = || {
            Some(Reservation {
                of_channel: take(&self.routes.get(channel)?.memory)?,
                overall: take(&self.memory)?,
            })
        };
        reserve().ok_or_else(|| {
            IntakeError::Unavailable(
                "too many bytes are waiting to be stored (limits.memory)".into(),
            )
        })
    }

    fn is_ready(&self) -> bool {
        self.trouble().is_none()
    }

    async fn accept(&self, batch: Vec<Incoming>) -> Result<Vec<Accepted>, IntakeError> {
        let unavailable = |why: &dyn std::fmt::Display| IntakeError::Unavailable(why.to_string());
        let size: usize = batch.iter().map(|it| it.context.size()).sum();
        let allowance = Duration::from_secs((size / BYTES_PER_SECOND) as u64);
        let deadline = Instant::now() + COMMIT_TIME + allowance;
        let stored = async {
            let (mut arrivals, mut answers) = (Vec::with_capacity(batch.len()), Vec::new());
            for Incoming { context, sender_id, wait, memory } in batch {
                let route = self.routes.get(context.message().channel());
                let route =
                    route.ok_or_else(|| unavailable(&"this node does not know the channel"))?;
                let (arrival, reuse) =
                    describe(&route, &context, sender_id).await.map_err(|it| unavailable(&it))?;
                let (reply, answer) = oneshot::channel();
                arrivals.push(Arriving {
                    arrival,
                    view: context.view,
                    route,
                    joined: !answers.is_empty(),
                    watched: wait.is_some(),
                    deadline,
                    reply: Some(reply),
                    memory: Some(memory),
                });
                answers.push((answer, reuse, wait));
            }
            self.inbox.arrive(arrivals);
            let mut arrived = Vec::with_capacity(answers.len());
            for (answer, reuse, wait) in answers {
                let answer = answer.await.map_err(|_| unavailable(&"the server is stopping"))??;
                arrived.push((answer, reuse, wait));
            }
            Ok(arrived)
        };
        let stored = timeout_at(deadline, stored).await;
        let arrived = stored.map_err(|_| unavailable(&"the database did not answer in time"))??;
        let mut accepted = Vec::with_capacity(arrived.len());
        for (Arrived { id, admission, progress, memory: _held_while_waiting }, reuse, wait) in
            arrived
        {
            let (id, duplicate) = match admission {
                Admission::Stored => (id, false),
                Admission::Duplicate { of, same_body: false } if reuse == Reuse::Refused => {
                    return Err(IntakeError::KeyReused(of));
                }
                Admission::Duplicate { of, .. } => (of, true),
            };
            let record = match wait {
                Some(wait) => {
                    Box::pin(self.follow(id, progress, Instant::now() + wait)).await.map(Box::new)
                }
                None => None,
            };
            accepted.push(Accepted { id, duplicate, record });
        }
        Ok(accepted)
    }
}

/// Reads the keys that are stored with a message.
async fn describe(
    route: &Arc<Route>,
    context: &Context,
    sender_id: Option<SenderId>,
) -> Result<(Arrival, Reuse), StepError> {
    let key = route.channel.key(context).await;
    let mut arrival =
        Arrival::new(context.message.clone(), route.joined_names.clone(), key.as_deref());
    let sender_id = match &route.dedupe {
        Some(dedupe) => dedupe
            .key(context)
            .await?
            .map(|id| SenderId::new(&id))
            .or(sender_id.filter(|it| it.reuse == Reuse::HandedOn)),
        None => sender_id,
    };
    let sender_id = sender_id.filter(|it| !it.id.is_empty());
    if let Some(SenderId { id, scope, reuse }) = &sender_id {
        arrival.set_sender_id(id, *scope);
        if *reuse == Reuse::Refused {
            arrival.hash_body();
        }
    }
    for destination in &route.channel.0.destinations {
        if let Some(order_by) = &destination.order_by
            && let Some(key) = order_by.key(context).await?
        {
            arrival.add_turn(destination.name.clone(), &key);
        }
    }
    Ok((arrival, sender_id.map_or(Reuse::Duplicate, |it| it.reuse)))
}

impl Engine {
    /// The message once nothing of it is pending, or as it stands at `deadline`.
    async fn follow(
        &self,
        id: MessageId,
        progress: Option<watch::Receiver<Record>>,
        deadline: Instant,
    ) -> Option<Record> {
        let mut stored = None;
        let here = async {
            let mut progress = progress.clone()?;
            progress.wait_for(|it| !it.has_pending_parts()).await.ok().map(|it| it.clone())
        };
        let anywhere = async {
            if progress.is_some() {
                sleep(WAIT_POLL).await;
            }
            loop {
                stored =
                    self.store.summaries(&[id]).await.unwrap_or_default().pop().or(stored.take());
                if stored.as_ref().is_some_and(|it| !it.has_pending_parts()) {
                    stored = self.store.record(id).await.ok().flatten().or(stored.take());
                    return;
                }
                sleep(WAIT_POLL).await;
            }
        };
        tokio::select! {
            biased;
            Some(record) = here => return Some(record),
            () = anywhere => {}
            () = tokio::time::sleep_until(deadline) => {}
            () = self.stopping.cancelled() => {}
        }
        let seen_here = progress.map(|it| it.borrow().clone());
        let finished = |it: &Record| !it.has_pending_parts();
        seen_here
            .clone()
            .filter(finished)
            .or(stored.clone().filter(finished))
            .or(seen_here)
            .or(stored)
    }
}
