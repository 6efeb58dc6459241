//! What an operator asks of the engine: state, pause and retry.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Engine, lane::Lane, route::Route};
use crate::{
    channel::{Failure, MessageId, Name, PROCESSORS, time},
    store::{Counts, DbError, Refusal},
};

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("this server has no channel {0:?}")]
    NoSuchChannel(Name),
    #[error(
        "the channel has no destination {0:?}; `culvert status` or /api/v1/channels lists them"
    )]
    NoSuchDestination(Name),
    #[error("{}", match .1 {
        Refusal::NoSuchMessage => format!("there is no message {}", .0),
        Refusal::Busy => format!("a replay of {} is under way", .0),
        Refusal::NotApplicable => format!("message {0} is not a dead letter, or not in the state that this needs; /api/v1/messages/{0} shows how it stands", .0),
    })]
    Refused(MessageId, Refusal),
    #[error("there is no such job")]
    NoSuchJob,
    #[error("the job has ended; start another for the letters that are left")]
    JobEnded,
    #[error("{0} is paused; resume it, and then the job")]
    Paused(String),
    #[error("this holds redacted fields; ask with reveal=true, which is recorded in the history")]
    Redacted,
    #[error("{0}")]
    Invalid(String),
    #[error("the server is stopping")]
    Stopping,
    #[error(transparent)]
    Database(#[from] DbError),
}

pub struct ChannelState {
    pub name: Name,
    /// Unless only the database knows it.
    pub channel: Option<crate::channel::Channel>,
    pub own: LaneState,
    pub oldest_pending: Option<Timestamp>,
    pub destinations: Vec<(Name, LaneState)>,
}

pub struct LaneState {
    pub counts: Counts,
    pub paused: bool,
    /// Since when, and with what error, this node's breaker is open.
    pub outage: Option<(Timestamp, String)>,
}

pub(super) fn log_dead_letter(
    channel: &str,
    id: MessageId,
    failure: &Failure,
    trace_id: Option<String>,
) {
    tracing::warn!(channel, %id, trace_id, step = &*failure.step, error = failure.error, "dead letter");
}

impl Engine {
    pub(super) fn route(&self, channel: &str) -> Result<Arc<Route>, EngineError> {
        self.routes.get(channel).ok_or_else(|| EngineError::NoSuchChannel(channel.into()))
    }

    pub fn format_of(&self, channel: &str) -> Result<crate::channel::Format, EngineError> {
        Ok(self.route(channel)?.channel.0.format)
    }

    pub(super) fn lane(&self, channel: &str, destination: &str) -> Option<Lane> {
        self.routes.get(channel)?.lane(destination)
    }

    /// This node's channels, then those that only the database knows.
    pub async fn channels(&self) -> Result<Vec<ChannelState>, DbError> {
        let mut channels = indexmap::IndexMap::<Name, Vec<_>>::new();
        channels.extend(self.routes.all().iter().map(|it| (it.channel.0.name.clone(), Vec::new())));
        for (id, total) in self.store.totals().await? {
            let lane = self.lane(&id.channel, &id.destination);
            let left_behind = total.counts.dead + total.counts.pending + total.counts.cleared > 0;
            if lane.is_some()
                || left_behind
                || id.destination.is_empty() && total.counts != Counts::default()
            {
                let outage = lane.and_then(|it| it.breaker.outage()).map(|it| (it.since, it.error));
                let state = LaneState { counts: total.counts, paused: total.paused, outage };
                channels.entry(id.channel).or_default().push((
                    id.destination,
                    state,
                    total.oldest_pending,
                ));
            }
        }
        let states = channels.into_iter().filter_map(|(name, lanes)| {
            // The processors' lane sorts first.
            let mut lanes = lanes.into_iter();
            let (_, own, oldest) = lanes.next()?;
            let mut destinations: Vec<_> = lanes.map(|(name, state, _)| (name, state)).collect();
            let channel = self.routes.get(&name).map(|route| route.channel.clone());
            let place = |name: &Name| {
                channel.as_ref()?.0.destinations.iter().position(|it| it.name == *name)
            };
            destinations.sort_by_key(|(name, _)| place(name).unwrap_or(usize::MAX));
            Some(ChannelState {
                name,
                channel,
                own,
                oldest_pending: oldest.map(time::from_millis),
                destinations,
            })
        });
        Ok(states.collect())
    }

    fn named_lane(&self, channel: &str, destination: Option<&str>) -> Result<Lane, EngineError> {
        let name = destination.unwrap_or(PROCESSORS);
        let lane = self.route(channel)?.lane(name).filter(|_| destination != Some(PROCESSORS));
        lane.ok_or_else(|| EngineError::NoSuchDestination(name.into()))
    }

    pub async fn set_paused(
        &self,
        channel: &str,
        destination: Option<&str>,
        paused: bool,
    ) -> Result<(), EngineError> {
        let _no_survey_meanwhile = self.pausing.lock().await;
        let lane = self.named_lane(channel, destination)?;
        self.store.set_paused(&lane.id, paused).await?;
        lane.set_paused(paused);
        Ok(())
    }

    /// Makes all that waits due now.
    pub async fn retry_now(
        &self,
        channel: &str,
        destination: Option<&str>,
    ) -> Result<(), EngineError> {
        let chosen = self.named_lane(channel, destination)?;
        for lane in chosen.route.lanes().filter(|it| destination.is_none() || it.id == chosen.id) {
            self.store.hasten(&lane.id, true).await?;
            lane.breaker.probe_now();
            lane.expect_work(0);
        }
        Ok(())
    }
}
