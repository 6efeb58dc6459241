//! Replays dead letters and runs finished messages again: takes them in hand, runs the channel's own
//! replay, and records each result.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::Repair;
use crate::{
    channel::{
        Delivery, DeliveryStatus, Destination, Event, EventAction, FailureKind, MessageId, Name,
        Observer, PROCESSORS, Record, ReplayOptions, Retries, Work, time,
    },
    engine::{
        Engine, EngineError, flight, inbox::Then, lane::Origin, lease::Term, route::Route, send,
    },
    store::{Action, Refusal, jobs::JobId},
};

#[derive(Clone, Debug, Default)]
pub struct ReplayRequest {
    pub options: ReplayOptions,
    pub repair: Option<Repair>,
    /// Leave alone the deliveries that may have taken effect.
    pub spare_in_doubt: bool,
    /// Run finished messages, and send them again to these destinations although they have them.
    pub resend: Option<Vec<Name>>,
    pub reason: Option<String>,
    pub job: Option<JobId>,
}

impl ReplayRequest {
    fn event(&self, action: EventAction) -> Event {
        Event::new(action, self.reason.as_deref(), self.job)
    }

    /// What this job did to the record before it was interrupted, so that it is not done twice.
    fn done<'a>(&self, record: &'a Record, action: EventAction) -> Option<&'a Event> {
        record
            .history
            .iter()
            .find(|event| event.action == action && self.job.is_some() && event.job == self.job)
    }

    /// The dead parts to try.
    pub(super) fn parts(&self, record: &Record) -> Vec<Name> {
        let begun = self.done(record, EventAction::Replay).map(|event| event.at);
        let wanted = |name: &Name| {
            let Some(failure) = record.parts.get(name).and_then(|part| part.failure.as_ref())
            else {
                return true;
            };
            let named = self.options.destinations.as_ref().is_none_or(|named| named.contains(name));
            (named || **name == *PROCESSORS && !self.options.automatic)
                && !(self.spare_in_doubt && failure.kind == Some(FailureKind::InDoubt))
                && (!self.options.automatic || failure.kind == Some(FailureKind::Exhausted))
                && begun.is_none_or(|begun| failure.at < begun)
        };
        record.dead_parts().into_iter().filter(wanted).collect()
    }

    /// Marks a finished record as about to be run again, and gives the event that says so.
    pub(super) fn reopen(&self, record: &mut Record) -> Result<Event, EngineError> {
        if record.body_discarded {
            return Err(EngineError::Invalid("its body was not kept".into()));
        }
        let again = |(name, it): &(&str, &Delivery)| {
            it.status == DeliveryStatus::Skipped
                || self.resend.iter().flatten().any(|named| **named == **name)
        };
        let destinations =
            record.destinations().filter(again).map(|(name, _)| name.into()).collect();
        let event = Event { destinations, ..self.event(EventAction::Resend) };
        record.note(event.clone());
        // Any generation that was not used before gives a new idempotency key.
        record.parts[0].progress.key_generation = fastrand::u32(1 << 16..1 << 31);
        Ok(event)
    }
}

/// Parts of one message, in hand. Those that are not settled are let go on drop.
struct Claim<'a> {
    engine: &'a Arc<Engine>,
    term: Term,
    id: MessageId,
    unsettled: Mutex<Vec<Name>>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        for name in self.unsettled.get_mut().drain(..) {
            self.engine.inbox.tell(self.term, self.id, Action::Release(name), Then::Nothing);
        }
    }
}

impl Engine {
    /// Replays one letter, and gives the message as it then stands.
    pub async fn replay(
        self: &Arc<Self>,
        id: MessageId,
        request: ReplayRequest,
    ) -> Result<Record, EngineError> {
        // In a task of its own, so that a caller who hangs up cancels nothing.
        let engine = self.clone();
        let replay = self.work.spawn(async move {
            engine.replay_all(&[id], &request, Duration::ZERO).await?.pop().transpose()
        });
        replay.await.ok().transpose()?.flatten().ok_or(EngineError::Stopping)
    }

    /// Replays messages side by side, each starting `gap` after the one before, and returns once
    /// their results are on disk.
    pub(super) async fn replay_all(
        self: &Arc<Self>,
        ids: &[MessageId],
        request: &ReplayRequest,
        gap: Duration,
    ) -> Result<Vec<Result<Record, EngineError>>, EngineError> {
        if self.stopping.is_cancelled() {
            return Err(EngineError::Stopping);
        }
        // A letter is taken before it is read, so that what is read cannot change. A finished message
        // is read first, since taking it depends on what it says.
        let letters = ids.iter().filter(|_| request.resend.is_none());
        let mut claims =
            join_all(letters.map(|id| self.claim(*id, Action::TakeDead)).collect::<Vec<_>>())
                .await
                .into_iter();
        let mut records = self.store.records(ids).await?;
        let mut replays = Vec::new();
        for (&id, position) in ids.iter().zip(0..) {
            let (claim, record) = (
                claims.next(),
                records.remove(&id).ok_or(EngineError::Refused(id, Refusal::NoSuchMessage)),
            );
            replays.push(async move {
                if !gap.is_zero() && position > 0 {
                    sleep(gap * position).await;
                }
                match claim {
                    Some(claim) => claim?.replay(record?, request).await,
                    None => self.run_again(record?, request).await,
                }
            });
        }
        let results = join_all(replays).await;
        self.inbox.flush().await;
        Ok(results)
    }

    fn claim(
        self: &Arc<Self>,
        id: MessageId,
        action: Action,
    ) -> impl Future<Output = Result<Claim<'_>, EngineError>> {
        let term = self.lease.term();
        let answer = self.inbox.ask(term, id, action);
        async move {
            let rows = answer.await?.map_err(|refusal| EngineError::Refused(id, refusal))?;
            Ok(Claim {
                engine: self,
                term,
                id,
                unsettled: Mutex::new(rows.into_iter().map(|row| row.destination).collect()),
            })
        }
    }

    async fn run_again(
        self: &Arc<Self>,
        mut record: Record,
        request: &ReplayRequest,
    ) -> Result<Record, EngineError> {
        let route = self.route(record.message.channel())?;
        if request.done(&record, EventAction::Resend).is_some() {
            return Ok(record);
        }
        let parts = [PROCESSORS.into()];
        check_not_paused(&route, &parts)?;
        let event = request.reopen(&mut record)?;
        let (key_generation, size) =
            (record.parts[0].progress.key_generation, record.message.size());
        let claim =
            self.claim(record.id(), Action::Reopen { key_generation, size }.noted(event)).await?;
        Ok(claim.attempt(&route, record, &parts, request).await)
    }
}

/// A job would otherwise turn its letters into a backlog, past its own canary and rate.
fn check_not_paused(route: &Arc<Route>, parts: &[Name]) -> Result<(), EngineError> {
    let all = parts.iter().any(|name| **name == *PROCESSORS);
    let paused = route
        .lanes()
        .find(|lane| (all || parts.contains(&lane.id.destination)) && lane.is_paused());
    paused.map_or(Ok(()), |lane| {
        Err(EngineError::Paused(
            format!("{} {}", lane.id.channel, lane.id.destination).trim().into(),
        ))
    })
}

impl Claim<'_> {
    async fn replay(
        self,
        mut record: Record,
        request: &ReplayRequest,
    ) -> Result<Record, EngineError> {
        let Self { engine, term, id, .. } = self;
        let route = engine.route(record.message.channel())?;
        let named = request.options.destinations.iter().flatten();
        if let Some(unknown) = named.clone().find(|name| route.channel.destination(name).is_none())
        {
            return Err(EngineError::NoSuchDestination(unknown.clone()));
        }
        let mut parts = request.parts(&record);
        parts.retain(|name| self.unsettled.lock().contains(name));
        if parts.is_empty() && named.clone().all(|name| record.has_reached(name)) {
            return Ok(record);
        }
        if request.job.is_some() {
            check_not_paused(&route, &parts)?;
        }
        if let Some(repair) =
            request.repair.as_ref().filter(|_| request.done(&record, EventAction::Edit).is_none())
        {
            let edit = engine.repaired(&record, repair).await.map_err(EngineError::Invalid)?;
            let event = request.event(EventAction::Edit);
            let stored =
                engine.inbox.ask(term, id, Action::Edit(edit.clone()).noted(event.clone())).await?;
            stored.map_err(|refusal| EngineError::Refused(id, refusal))?;
            record.edit = Some(edit);
            record.note(event);
        }
        let event = request.event(EventAction::Replay);
        engine.inbox.tell(term, id, Action::Note(event.clone(), None), Then::Nothing);
        record.note(event);
        Ok(self.attempt(&route, record, &parts, request).await)
    }

    async fn attempt(
        self,
        route: &Arc<Route>,
        mut record: Record,
        parts: &[Name],
        request: &ReplayRequest,
    ) -> Record {
        let replay = Replay { claim: &self, route, results: Mutex::default() };
        route.channel.attempt(&record, parts, &request.options, &replay).await;
        for (name, delivery) in replay.results.into_inner() {
            record.apply(name, delivery);
        }
        record
    }
}

struct Replay<'a> {
    claim: &'a Claim<'a>,
    route: &'a Arc<Route>,
    results: Mutex<Vec<(Name, Delivery)>>,
}

impl Observer for Replay<'_> {
    fn settled(&self, name: &Name, delivery: Delivery) {
        let Claim { engine, term, id, unsettled } = self.claim;
        unsettled.lock().retain(|other| other != name);
        self.results.settled(name, delivery.clone());
        match self.route.lane(name) {
            Some(lane) => flight::report(engine, *term, &lane, *id, delivery),
            None => {
                engine.inbox.tell(*term, *id, Action::Report(name.clone(), delivery), Then::Nothing)
            }
        }
    }

    async fn send(&self, destination: &Destination, work: &mut Work) {
        let Claim { engine, term, id, .. } = self.claim;
        let Some(lane) = self.route.lane(destination.name()) else { return };
        work.delivery.progress.due_at = time::now().as_millisecond();
        if lane.is_ordered() {
            // Unless it is first in its queue, it stays pending and goes when its turn comes.
            let places = engine.store.places(*id).await;
            if places.is_err()
                || places
                    .iter()
                    .flatten()
                    .any(|it| it.destination == destination.name && it.held_by.is_some())
            {
                return;
            }
        }
        send::send(engine, *term, &lane, Origin::Backlog, work, Retries::None).await;
    }
}
