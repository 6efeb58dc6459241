//! Each lane's counts, summed over the nodes.

use std::collections::BTreeMap;

use super::{DbError, SqlStore, counts::Counts, lanes::LaneId, sql::sql};

type Totals = BTreeMap<LaneId, Total>;

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub counts: Counts,
    pub paused: bool,
    /// When the channel's oldest pending message on disk arrived.
    pub oldest_pending: Option<i64>,
}

impl SqlStore {
    /// The counts of every lane over all nodes, and each channel's oldest pending message.
    pub(crate) async fn totals(&self) -> Result<Totals, DbError> {
        let sums = ["duplicates", "dead", "pending", "cleared", "delivered", "dropped"];
        let sums = sums.map(|column| format!("CAST(sum({column}) AS BIGINT)")).join(", ");
        let counts =
            format!("SELECT channel, destination, {sums} FROM culvert.counts GROUP BY 1, 2");
        let oldest = ["pending", "blocked", "suspect"].map(|state| {
            format!(
                "(SELECT received_at FROM culvert.messages WHERE id = (SELECT min(message_id) \
                 FROM culvert.deliveries d WHERE state = '{state}' AND d.channel = l.channel))"
            )
        });
        let lanes = format!(
            "SELECT channel, destination, paused, {} FROM culvert.lanes l",
            oldest.join(", ")
        );
        let (mut session, mut totals) = (self.read().await?, Totals::new());
        for row in session.fetch(sql!(counts)).await? {
            totals.entry(LaneId::read(&row)?).or_default().counts = Counts {
                duplicates: row.get(2)?,
                dead: row.get(3)?,
                pending: row.get(4)?,
                cleared: row.get(5)?,
                delivered: row.get(6)?,
                dropped: row.get(7)?,
            };
        }
        for row in session.only(sql!(lanes)).await? {
            let total = totals.entry(LaneId::read(&row)?).or_default();
            let times: [Option<i64>; 3] = [row.get(3)?, row.get(4)?, row.get(5)?];
            (total.paused, total.oldest_pending) = (row.get(2)?, times.into_iter().flatten().min());
        }
        Ok(totals)
    }
}
