//! Replays dead letters: takes them in hand, runs the channel's own replay, and records each result.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::{
    Engine, EngineError, flight, inbox::Then, lane::Origin, lease::Term, route::Route, send,
};
use crate::{
    channel::{
        Content, Delivery, Destination, FailureKind, MessageId, Name, Observer, PROCESSORS, Record,
        ReplayOptions, Retries, Work,
    },
    store::{Action, Refusal, Row},
};

#[derive(Clone, Debug, Default)]
pub struct ReplayRequest {
    pub options: ReplayOptions,
    /// JSON to run in place of the original.
    pub content: Option<Bytes>,
    /// Leave alone the deliveries that may have taken effect.
    pub spare_in_doubt: bool,
}

/// The dead parts of one message, in hand. Those that are not settled are let go on drop.
struct Claim<'a> {
    engine: &'a Arc<Engine>,
    term: Term,
    id: MessageId,
    unsettled: Mutex<Vec<Row>>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        for row in self.unsettled.get_mut().drain(..) {
            self.engine.inbox.tell(
                self.term,
                self.id,
                Action::Release(row.destination),
                Then::Nothing,
            );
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
        let replay = self
            .work
            .spawn(async move { engine.replay_all(&[id], &request).await?.pop().transpose() });
        replay.await.ok().transpose()?.flatten().ok_or(EngineError::Stopping)
    }

    /// Replays letters side by side, and returns once their results are on disk.
    pub(super) async fn replay_all(
        self: &Arc<Self>,
        ids: &[MessageId],
        request: &ReplayRequest,
    ) -> Result<Vec<Result<Record, EngineError>>, EngineError> {
        if self.stopping.is_cancelled() {
            return Err(EngineError::Stopping);
        }
        let term = self.lease.term();
        let asked: Vec<_> =
            ids.iter().map(|id| self.inbox.ask(term, *id, Action::TakeDead)).collect();
        let mut claims = Vec::new();
        for (&id, answer) in ids.iter().zip(join_all(asked).await) {
            claims.push(match answer {
                Ok(Ok(rows)) => Ok(Claim { engine: self, term, id, unsettled: rows.into() }),
                Ok(Err(refusal)) => Err(EngineError::Refused(id, refusal)),
                Err(error) => Err(error.into()),
            });
        }
        let mut records: BTreeMap<_, _> = self.store.records(ids).await?;
        let mut replays = Vec::new();
        for (&id, claim) in ids.iter().zip(claims) {
            let record =
                records.remove(&id).ok_or(EngineError::Refused(id, Refusal::NoSuchMessage));
            replays.push(async move { claim?.replay(record?, request).await });
        }
        let results = join_all(replays).await;
        self.inbox.flush().await;
        Ok(results)
    }
}

impl Claim<'_> {
    async fn replay(
        self,
        mut record: Record,
        request: &ReplayRequest,
    ) -> Result<Record, EngineError> {
        let route = self.engine.route(record.message.channel())?;
        let named = request.options.destinations.as_deref();
        if let Some(unknown) =
            named.into_iter().flatten().find(|it| route.channel.destination(it).is_none())
        {
            return Err(EngineError::NoSuchDestination(unknown.clone()));
        }
        let wanted = |row: &&Row| {
            let in_doubt =
                row.failure.as_ref().is_some_and(|it| it.kind == Some(FailureKind::InDoubt));
            let is_named = named.is_none_or(|named| named.contains(&row.destination));
            (is_named || *row.destination == *PROCESSORS) && !(in_doubt && request.spare_in_doubt)
        };
        let parts: Vec<Name> =
            self.unsettled.lock().iter().filter(wanted).map(|it| it.destination.clone()).collect();
        if let Some(json) = &request.content {
            let edit = Content::replacement(record.message.content.format(), json.clone());
            let stored =
                self.engine.inbox.ask(self.term, self.id, Action::Edit(edit.clone())).await?;
            stored.map_err(|refusal| EngineError::Refused(self.id, refusal))?;
            record.edit = Some(edit);
        }
        let replay = Replay { claim: &self, route, results: Mutex::default() };
        route.channel.attempt(&record, &parts, &request.options, &replay).await;
        for (name, delivery) in replay.results.into_inner() {
            record.apply(name, delivery);
        }
        Ok(record)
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
        unsettled.lock().retain(|row| row.destination != *name);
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
        work.delivery.progress.due_at = crate::channel::time::now().as_millisecond();
        if destination.order_by.is_some() {
            // Unless it is first in its queue, it stays pending and goes when its turn comes.
            let places = engine.store.places(*id).await;
            let behind = |it: &crate::store::lanes::Place| {
                it.destination == destination.name && it.held_by.is_some()
            };
            if places.is_err() || places.iter().flatten().any(behind) {
                return;
            }
        }
        send::send(engine, *term, &lane, Origin::Backlog, work, Retries::None).await;
    }
}
