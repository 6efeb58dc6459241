//! A message together with what became of it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    Content, Context, Delivery, DeliveryStatus, Event, EventAction, Failure, Message, MessageId,
    Name, mask::Mask,
};

/// Stands for the channel's own processors wherever a destination's name is expected.
// Cut from real text, since comparing through a dangling pointer is slow on some processors.
pub(crate) const PROCESSORS: &str = "-".split_at(0).0;

/// Where a message stands: the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A step has failed for good.
    Dead,
    /// A step is still to come.
    Pending,
    /// It was dead, and someone gave up on it.
    Cleared,
    /// Every destination that was to have it took it.
    Delivered,
    /// Filters kept it from every destination.
    Dropped,
}

impl Status {
    /// The status of a message, from those of its processors and destinations.
    pub(crate) fn of<'a>(parts: impl IntoIterator<Item = (&'a str, DeliveryStatus)>) -> Self {
        let statuses = parts.into_iter().map(|(name, status)| match status {
            DeliveryStatus::Dead => Self::Dead,
            DeliveryStatus::Pending => Self::Pending,
            DeliveryStatus::Cleared => Self::Cleared,
            DeliveryStatus::Delivered if name != PROCESSORS => Self::Delivered,
            DeliveryStatus::Delivered | DeliveryStatus::Skipped => Self::Dropped,
        });
        statuses.min_by_key(|status| *status as u8).unwrap_or(Self::Dropped)
    }
}

/// The original message, and where it stands at the processors and at each destination.
///
/// It serializes without loss through `serde_json`, for stores of your own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(crate) message: Message,
    pub(crate) key: Option<String>,
    /// The id by which a second copy is recognised.
    #[serde(default)]
    pub(crate) sender_id: Option<String>,
    #[serde(default, with = "super::digits")]
    pub(crate) sender_scope: i64,
    #[serde(default)]
    pub(crate) history: Vec<Event>,
    /// Finished destinations that the latest resend has yet to try.
    #[serde(default)]
    pub(crate) reopened: Vec<Name>,
    /// The destinations that the channel had when a server accepted it.
    pub(crate) route: Vec<Name>,
    /// The content that runs in place of the original.
    pub(crate) edit: Option<Content>,
    /// Whether retention kept only the receipt.
    #[serde(skip)]
    pub(crate) body_discarded: bool,
    /// By destination, and under [`PROCESSORS`]. There, delivered means passed and skipped means dropped.
    pub(crate) parts: IndexMap<Name, Delivery>,
    /// Set when no dead-letter store took this state, so that this copy knows best.
    #[serde(skip)]
    pub(crate) unstored: bool,
}

impl Record {
    pub(crate) fn new(message: Message) -> Self {
        let parts = IndexMap::from([(PROCESSORS.into(), Delivery::default())]);
        Self {
            message,
            key: None,
            sender_id: None,
            sender_scope: 0,
            history: Vec::new(),
            reopened: Vec::new(),
            route: Vec::new(),
            edit: None,
            body_discarded: false,
            parts,
            unstored: false,
        }
    }

    /// The message's id.
    pub fn id(&self) -> MessageId {
        self.message.id
    }

    /// The message as it arrived.
    pub fn original(&self) -> &Message {
        &self.message
    }

    /// The business key, if the channel has one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Where the message stands.
    pub fn status(&self) -> Status {
        Status::of(self.parts.iter().map(|(name, part)| (&**name, part.status)))
    }

    /// The context at the first failure, or else after the channel's processors.
    pub fn context(&self) -> Option<&Context> {
        let failed = self.parts.values().filter(|part| has_failed(part));
        failed.chain(self.parts.values()).find_map(|part| part.context.as_ref())
    }

    /// Each failure that is final.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.parts.values().filter(|part| has_failed(part)).filter_map(|part| part.failure.as_ref())
    }

    /// The channel's filter that dropped the message.
    pub fn dropped_by(&self) -> Option<&str> {
        self.parts.get(PROCESSORS)?.filter.as_deref()
    }

    /// Each destination that the message has reached, by name.
    pub fn destinations(&self) -> impl Iterator<Item = (&str, &Delivery)> {
        let all = self.parts.iter().map(|(name, part)| (&**name, part));
        all.filter(|(name, _)| *name != PROCESSORS)
    }

    /// The delivery to one destination.
    pub fn destination(&self, name: &str) -> Option<&Delivery> {
        self.destinations().find_map(|(other, delivery)| (other == name).then_some(delivery))
    }

    /// Each replay, edit, resend and clear, oldest first.
    pub fn history(&self) -> &[Event] {
        &self.history
    }

    pub(crate) fn note(&mut self, event: Event) {
        if event.action == EventAction::Resend {
            self.reopened.clone_from(&event.destinations);
            self.parts
                .entry(PROCESSORS.into())
                .and_modify(|it| (it.status, it.filter) = (DeliveryStatus::Delivered, None));
        }
        self.history.push(event);
    }

    pub(crate) fn has_hidden_values(&self) -> bool {
        self.parts
            .values()
            .filter_map(|part| part.context.as_ref())
            .any(|it| !it.hidden.is_nothing())
    }

    /// Masks the key, the errors and the answers.
    pub(crate) fn mask_texts(&mut self, mask: &Mask) {
        self.key = self.key.as_ref().map(|key| mask.apply(key));
        self.parts.values_mut().for_each(|part| part.mask(mask));
    }

    /// Whether a run of the processors leaves this destination alone.
    pub(crate) fn has_reached(&self, destination: &Name) -> bool {
        self.parts.contains_key(destination) && !self.reopened.contains(destination)
    }

    /// The context that the processors start from.
    pub(crate) fn start(&self) -> Context {
        let mut context = Context::new(self.message.clone());
        if let Some(edit) = &self.edit {
            context.set_raw_content(edit.clone());
        }
        context
    }

    /// Takes in a newer state of one part, whose attempts come after those already here.
    pub(crate) fn apply(&mut self, name: Name, mut newer: Delivery) {
        self.reopened.retain(|other| *other != name);
        let part = self.parts.entry(name).or_default();
        newer.attempts.splice(..0, part.attempts.drain(..));
        *part = newer;
    }

    /// Sorts destinations as the channel had them, with newer ones last.
    pub(crate) fn place_in_route(&self, name: &str) -> usize {
        self.route.iter().position(|it| **it == *name).unwrap_or(usize::MAX)
    }

    pub(crate) fn has_pending_parts(&self) -> bool {
        self.parts.values().any(|part| part.status == DeliveryStatus::Pending)
    }

    pub(crate) fn dead_parts(&self) -> Vec<Name> {
        let dead = self.parts.iter().filter(|(_, part)| part.status == DeliveryStatus::Dead);
        dead.map(|(name, _)| name.clone()).collect()
    }
}

fn has_failed(part: &Delivery) -> bool {
    matches!(part.status, DeliveryStatus::Dead | DeliveryStatus::Cleared)
}
