//! A channel as the engine runs it.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::lane::{Lane, LaneData};
use crate::{
    channel::{Channel, Extract, Name},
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
    pub(super) lanes: Vec<LaneData>,
}

impl Route {
    pub fn new(Hosted { channel, dedupe, redaction, retention }: Hosted, memory: usize) -> Self {
        let destinations = &channel.0.destinations;
        let parts = [None].into_iter().chain(destinations.iter().map(Some));
        let lanes = parts.map(|destination| LaneData::new(&channel, destination)).collect();
        let names: Vec<_> = destinations.iter().map(|destination| destination.name()).collect();
        Self {
            joined_names: names.join(" ").into(),
            channel,
            dedupe,
            redaction,
            retention,
            memory: Arc::new(Semaphore::new(memory)),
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
