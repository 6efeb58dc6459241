//! Where a message stands in the queues of its ordering keys.

use super::{DbError, SqlStore, sql::sql};
use crate::channel::{MessageId, Name};

pub struct Place {
    pub destination: Name,
    pub key: String,
    /// The first message of the queue, unless that is this one.
    pub held_by: Option<MessageId>,
    pub waiting_behind: u64,
    pub next: Option<MessageId>,
}

impl SqlStore {
    /// For each ordered destination of a message, its place in the queue of its key.
    pub(crate) async fn places(&self, id: MessageId) -> Result<Vec<Place>, DbError> {
        const SAME_KEY: &str = "FROM culvert.turns o WHERE o.channel = t.channel \
            AND o.destination = t.destination AND o.order_key = t.order_key";
        let query = format!(
            "SELECT destination, order_key, (SELECT message_id {SAME_KEY} ORDER BY position LIMIT 1), \
             (SELECT count(*) {SAME_KEY} AND o.position > t.position), \
             (SELECT message_id {SAME_KEY} AND o.position > t.position ORDER BY position LIMIT 1) \
             FROM culvert.turns t WHERE message_id = ?"
        );
        let rows = self.read().await?.only(sql!(query, id)).await?;
        let read = rows.iter().map(|row| {
            Ok(Place {
                destination: row.text(0)?.into(),
                key: row.get(1)?,
                held_by: Some(row.id(2)?).filter(|first| *first != id),
                waiting_behind: row.number(3)?,
                next: row.get::<Option<i64>>(4)?.map(MessageId),
            })
        });
        read.collect()
    }
}
