//! What a search asks for, as SQL.

use jiff::Timestamp;

use crate::{
    channel::{MessageId, Name, Stage, Status},
    store::{
        commit::indexable,
        row::State,
        sender::hashes_of,
        sql::{Sql, label, sql},
    },
};

/// Conditions that must all hold. For a letter, those on a failure must hold for the same one.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub channel: Option<Name>,
    pub destination: Option<Name>,
    pub stage: Option<Stage>,
    pub cause: Option<String>,
    /// The business key or the sender's id.
    pub key: Option<String>,
    pub id: Option<MessageId>,
    /// The time of the failure, or for messages, of the arrival.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only letters that ran out of attempts, and were replayed unasked fewer times than this.
    pub recoveries_below: Option<u32>,
}

/// What a search goes through.
#[derive(Clone, Copy, Debug)]
pub enum Among {
    /// Messages with a part in this state.
    Letters(State),
    Messages(Option<Status>),
    /// Messages that were delivered or dropped.
    Finished,
}

impl Filter {
    /// Selects the ids that match, as `id`. More conditions may follow.
    pub(super) fn select(&self, among: Among) -> Sql<'_> {
        sql!("SELECT DISTINCT id").then(self.from(among))
    }

    pub(in crate::store) fn from(&self, among: Among) -> Sql<'_> {
        let mut conditions = Vec::new();
        let (from, time) = match among {
            Among::Letters(state) => {
                conditions.extend(self.destination.as_ref().map(|it| sql!("destination = ?", it)));
                conditions.extend(self.stage.map(|it| sql!("stage = ?", label(it))));
                conditions.extend(self.cause.as_deref().map(|it| sql!("cause = ?", indexable(it))));
                conditions.extend(
                    self.recoveries_below
                        .map(|it| sql!("kind = 'exhausted' AND recoveries < ?", it)),
                );
                // With a key, its few ids must lead, so the state is put where no index reaches it.
                let column = if self.key.is_some() { "state || ''" } else { "state" };
                let letters = "(SELECT message_id AS id, d.* FROM culvert.deliveries d WHERE";
                (format!("{letters} {column} = '{}')", label(state)), "failed_at")
            }
            Among::Messages(_) | Among::Finished => {
                conditions.extend(match among {
                    Among::Messages(status) => {
                        status.map(|it| sql!(format!("{STATUS} = ?"), label(it)))
                    }
                    _ => Some(sql!(format!("{STATUS} IN ('delivered', 'dropped')"))),
                });
                conditions.extend(self.id_bounds());
                ("culvert.messages".to_owned(), "received_at")
            }
        };
        conditions.extend(self.channel.as_ref().map(|it| sql!("channel = ?", it)));
        conditions.extend(self.id.map(|it| sql!("id = ?", it)));
        conditions.extend(self.since.map(|it| sql!(format!("{time} >= ?"), it)));
        conditions.extend(self.until.map(|it| sql!(format!("{time} <= ?"), it)));
        conditions.extend(self.key.as_deref().map(|key| {
            // As an array, or Postgres may walk every row and look for it among these.
            let either = "id = ANY(ARRAY(SELECT id FROM culvert.messages WHERE key = ? \
                UNION SELECT id FROM culvert.senders \
                WHERE sender_hash >= ? AND sender_hash <= ? AND sender_id = ?))";
            let key = indexable(key);
            let (lowest, highest) = hashes_of(&key).into_inner();
            sql!(either, key.clone(), lowest, highest, key)
        }));
        with_all(sql!(format!("FROM {from} m WHERE TRUE")), conditions)
    }

    /// A message's time of arrival as bounds on its id, which let the primary key do the work.
    fn id_bounds(&self) -> impl Iterator<Item = Sql<'_>> {
        let slack = jiff::SignedDuration::from_mins(1);
        let first_at = |time: Result<_, _>| time.ok().map(MessageId::first_at);
        let since = self.since.and_then(|it| first_at(it.checked_sub(slack)));
        let until = self.until.and_then(|it| first_at(it.checked_add(slack)));
        since.map(|it| sql!("id >= ?", it)).into_iter().chain(until.map(|it| sql!("id <= ?", it)))
    }

    /// Where no index finds the matches: selects that an index does serve, and that hold them all.
    pub(super) fn leads(&self, among: Among) -> Vec<Sql<'_>> {
        let messages =
            |condition: &str| sql!(format!("SELECT id FROM culvert.messages WHERE {condition}"));
        let parts = |state: &str| {
            let rows = format!(
                "SELECT DISTINCT id FROM (SELECT message_id AS id, channel \
                FROM culvert.deliveries WHERE state {state}) d WHERE TRUE"
            );
            with_all(sql!(rows), self.channel.as_ref().map(|it| sql!("channel = ?", it)))
        };
        let leads = match among {
            _ if self.key.is_some() || self.id.is_some() => Vec::new(),
            Among::Letters(_) => Vec::new(),
            Among::Messages(None) if self.channel.is_none() => Vec::new(),
            Among::Messages(Some(Status::Dead)) => vec![parts("= 'dead'")],
            Among::Messages(Some(Status::Cleared)) => vec![parts("= 'cleared'")],
            Among::Messages(Some(Status::Pending)) => vec![
                parts("IN ('pending', 'blocked', 'suspect')").then(sql!(FROM_OLDEST_WAITING)),
                messages(
                    "id >= (SELECT min(low_water) FROM culvert.nodes WHERE incarnation IS NOT NULL)",
                ),
            ],
            Among::Messages(_) | Among::Finished => vec![messages("TRUE")],
        };
        leads.into_iter().map(|lead| with_all(lead, self.id_bounds())).collect()
    }
}

/// Spares a walk through all the dead letters that are older than anything that waits.
const FROM_OLDEST_WAITING: &str = "AND id >= (SELECT min( \
        (SELECT min(message_id) FROM culvert.deliveries o WHERE o.channel = l.channel AND o.state = s.state)) \
    FROM culvert.lanes l, (SELECT 'pending' AS state UNION ALL SELECT 'blocked' UNION ALL SELECT 'suspect') s \
    WHERE l.destination = '')";

fn with_all<'a>(select: Sql<'a>, conditions: impl IntoIterator<Item = Sql<'a>>) -> Sql<'a> {
    conditions.into_iter().fold(select, |all, one| all.then(sql!("AND")).then(one))
}

/// The status of message `m`, which its ledger decided when it wrote these rows.
const STATUS: &str = "COALESCE( \
    (SELECT CASE min(CASE state WHEN 'dead' THEN 0 WHEN 'cleared' THEN 2 WHEN 'purged' THEN 2 ELSE 1 END) \
     WHEN 0 THEN 'dead' WHEN 1 THEN 'pending' WHEN 2 THEN 'cleared' END \
     FROM culvert.deliveries d WHERE d.message_id = m.id), \
    (SELECT status FROM culvert.outcomes o WHERE o.message_id = m.id AND status IS NOT NULL \
     ORDER BY o.id DESC LIMIT 1), 'pending')";
