//! A channel as the engine runs it.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::lane::{Lane, LaneData};
use crate::{
    channel::{Channel, Destination, Extract, Name, PROCESSORS},
    expr::Redaction,
    store::lanes::Retention,
};

/// A channel, with the settings that only a server has.
pub struct Hosted {
    pub channel: Channel,
    /// Gives the sender's id, in place of the source's.
    pub dedupe: Option<Box<dyn Extract>>,
    pub redaction: Option<Arc<Redaction>>,
    pub retention: Retention,
    /// Of each destination's settings, by which a reload tells that they have changed.
    pub fingerprints: Vec<i64>,
}

/// The channels of the current config, by name.
pub struct Routes(RwLock<IndexMap<Name, Arc<Route>>>);

impl Routes {
    pub fn new(routes: &[Arc<Route>]) -> Self {
        Self(RwLock::new(routes.iter().map(|it| (it.channel.0.name.clone(), it.clone())).collect()))
    }

    pub fn replace(&self, routes: &[Arc<Route>]) {
        *self.0.write() = Self::new(routes).0.into_inner();
    }

    pub fn get(&self, channel: &str) -> Option<Arc<Route>> {
        self.0.read().get(channel).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Route>> {
        self.0.read().values().cloned().collect()
    }
}

pub struct Route {
    pub channel: Channel,
    pub dedupe: Option<Box<dyn Extract>>,
    pub redaction: Option<Arc<Redaction>>,
    pub retention: Retention,
    /// The destinations' names, as they are stored with each message.
    pub joined_names: Name,
    /// The channel's share of the memory for messages that are not yet stored.
    pub memory: Arc<Semaphore>,
    /// The processors' lane, then one for each destination.
    pub(super) lanes: Vec<Arc<LaneData>>,
    /// Cancelled when a reload has put another in its place, or none.
    pub replaced: CancellationToken,
}

impl Route {
    /// Shares with `earlier` the lanes that have not changed.
    pub fn new(hosted: Hosted, memory: usize, earlier: Option<&Self>) -> Self {
        let Hosted { channel, dedupe, redaction, retention, fingerprints } = hosted;
        let destinations = &channel.0.destinations;
        let parts = [None].into_iter().chain(destinations.iter().map(Some));
        let fingerprints = [0].into_iter().chain(fingerprints).chain(std::iter::repeat(0));
        let lanes = parts.zip(fingerprints).map(|(destination, fingerprint)| {
            let name = destination.map_or(PROCESSORS, Destination::name);
            match earlier.and_then(|it| it.lanes.iter().find(|lane| *lane.id.destination == *name))
            {
                Some(same) if same.fingerprint == fingerprint => same.clone(),
                changed => {
                    LaneData::new(&channel, destination, fingerprint, changed.map(|it| &**it))
                        .into()
                }
            }
        });
        let lanes = lanes.collect();
        let names: Vec<_> = destinations.iter().map(|destination| destination.name()).collect();
        Self {
            joined_names: names.join(" ").into(),
            channel,
            dedupe,
            redaction,
            retention,
            memory: earlier.map_or_else(|| Semaphore::new(memory).into(), |it| it.memory.clone()),
            replaced: CancellationToken::new(),
            lanes,
        }
    }

    pub fn lanes(self: &Arc<Self>) -> impl Iterator<Item = Lane> {
        (0..self.lanes.len()).map(|index| Lane::new(self.clone(), index))
    }

    pub fn lane(self: &Arc<Self>, destination: &str) -> Option<Lane> {
        let index = self.lanes.iter().position(|lane| *lane.id.destination == *destination)?;
        Some(Lane::new(self.clone(), index))
    }

    pub fn destination_names(&self) -> Vec<Name> {
        self.channel.0.destinations.iter().map(|destination| destination.name.clone()).collect()
    }
}
