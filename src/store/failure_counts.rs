//! Keeps `causes` and `failure_minutes` in step with `deliveries`.

use std::collections::BTreeMap;

use super::{
    ledger::Ledger,
    row::{Row, State},
    sql::{Kind, Rows, Sql, label},
};
use crate::channel::DeliveryStatus;

const MINUTE: i64 = 60_000;

/// What one commit adds. Each value is the dead, then those that will be tried again.
#[derive(Default)]
pub struct FailureTally<'a> {
    causes: BTreeMap<[&'a str; 3], (String, [i64; 2])>,
    minutes: BTreeMap<(i64, &'a str), [i64; 2]>,
}

/// Which of the two numbers a row counts in.
fn column(row: &Row) -> Option<usize> {
    let retrying =
        row.state.status() == DeliveryStatus::Pending && row.failure.as_ref()?.kind.is_none();
    (row.state == State::Dead || retrying).then_some(retrying.into())
}

impl<'a> FailureTally<'a> {
    pub fn add(&mut self, ledger: &'a Ledger<'a>) {
        let changes =
            ledger.stored.iter().map(|row| (row, -1)).chain(ledger.rows.iter().map(|row| (row, 1)));
        for (row, change) in changes {
            let (Some(cause), Some(failure), Some(column)) =
                (&row.cause, &row.failure, column(row))
            else {
                continue;
            };
            let counts = self.causes.entry([cause, &ledger.channel, &row.destination]);
            counts.or_insert_with(|| (label(failure.stage), [0; 2])).1[column] += change;
            if !ledger.stored.iter().any(|earlier| earlier.failure == row.failure) {
                let minute = failure.at.as_millisecond() / MINUTE * MINUTE;
                self.minutes.entry((minute, &ledger.channel)).or_default()[column] += 1;
            }
        }
    }

    pub fn statements(self, slot: i64) -> impl Iterator<Item = Sql<'a>> {
        use Kind::{Int, Text};
        let mut causes = Rows::new(&[
            ("cause", Text),
            ("channel", Text),
            ("destination", Text),
            ("stage", Text),
            ("slot", Int),
            ("dead", Int),
            ("retrying", Int),
        ]);
        for (key, (stage, [dead, retrying])) in
            self.causes.into_iter().filter(|(_, (_, it))| *it != [0; 2])
        {
            causes.push(key.map(Into::into).into_iter().chain([
                stage.into(),
                slot.into(),
                dead.into(),
                retrying.into(),
            ]));
        }
        let mut minutes = Rows::new(&[
            ("minute", Int),
            ("channel", Text),
            ("slot", Int),
            ("died", Int),
            ("retried", Int),
        ]);
        for ((minute, channel), [died, retried]) in self.minutes {
            minutes.push([minute.into(), channel.into(), slot.into(), died.into(), retried.into()]);
        }
        let tables = [(causes, "causes", 5), (minutes, "failure_minutes", 3)];
        tables
            .into_iter()
            .filter(|(rows, ..)| !rows.is_empty())
            .map(|(rows, table, keys)| rows.add_into(table, keys))
    }
}
