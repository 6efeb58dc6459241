//! How many messages stand where, by channel and by destination.

use std::collections::BTreeMap;

use super::sql::{Kind, Rows, Sql};
use crate::channel::{DeliveryStatus, Status};

/// For a channel these count messages, and for a destination its deliveries that were recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub duplicates: i64,
    pub dead: i64,
    pub pending: i64,
    pub cleared: i64,
    pub delivered: i64,
    pub dropped: i64,
}

impl Counts {
    pub(super) fn of(&mut self, status: Status) -> &mut i64 {
        match status {
            Status::Dead => &mut self.dead,
            Status::Pending => &mut self.pending,
            Status::Cleared => &mut self.cleared,
            Status::Delivered => &mut self.delivered,
            Status::Dropped => &mut self.dropped,
        }
    }

    pub(super) fn of_delivery(&mut self, status: DeliveryStatus) -> &mut i64 {
        self.of(Status::of([("destination", status)]))
    }
}

/// What one commit adds. Sorted, so that two writers of the same rows cannot deadlock.
#[derive(Default)]
pub struct Tally<'a>(BTreeMap<(&'a str, &'a str), Counts>);

impl<'a> Tally<'a> {
    pub fn at(&mut self, channel: &'a str, destination: &'a str) -> &mut Counts {
        self.0.entry((channel, destination)).or_default()
    }

    pub fn statement(self, slot: i64) -> Option<Sql<'a>> {
        let mut rows = Rows::new(&[
            ("channel", Kind::Text),
            ("destination", Kind::Text),
            ("slot", Kind::Int),
            ("duplicates", Kind::Int),
            ("dead", Kind::Int),
            ("pending", Kind::Int),
            ("cleared", Kind::Int),
            ("delivered", Kind::Int),
            ("dropped", Kind::Int),
        ]);
        for ((channel, destination), it) in
            self.0.into_iter().filter(|(_, it)| *it != Counts::default())
        {
            let numbers =
                [slot, it.duplicates, it.dead, it.pending, it.cleared, it.delivered, it.dropped];
            rows.push(
                [channel.into(), destination.into()].into_iter().chain(numbers.map(Into::into)),
            );
        }
        (!rows.is_empty()).then(|| rows.add_into("counts", 3))
    }
}
