//! Tells which arrivals are copies of an earlier message.

use std::collections::{HashMap, hash_map::Entry};

use super::{
    DbError,
    commit::Arrival,
    sender::Sender,
    sql::{Fetched, Kind, Rows, Session, Sql, sql},
};
use crate::channel::MessageId;

/// What became of an arrival.
#[derive(Clone, Copy, Debug)]
pub enum Admission {
    Stored,
    Duplicate { of: MessageId, same_body: bool },
}

/// The message that has a hash.
struct Holder<'a> {
    id: MessageId,
    body_hash: Option<i64>,
    /// Channel, scope and sender's id, which a copy shares.
    identity: (&'a str, i64, &'a str),
}

/// The stored messages that have the hashes of these arrivals: those in the index, and `unfiled`.
pub async fn look_up(
    session: &mut Session,
    arrivals: &[&mut Arrival],
    unfiled: &[MessageId],
) -> Result<Vec<Fetched>, DbError> {
    let hashes = hashes(arrivals);
    if hashes.is_empty() {
        return Ok(Vec::new());
    }
    let index = if session.is_postgres() { "messages" } else { "filed_senders" };
    // The subquery with its limit keeps this a walk of the index under any statistics.
    let query = format!(
        "SELECT sender_hash, id, body_hash, channel, sender_scope, sender_id FROM culvert.messages WHERE id IN \
         (SELECT (SELECT id FROM culvert.{index} m WHERE m.sender_hash = r.hash LIMIT 1) FROM ?)"
    );
    let or_unfiled = if unfiled.is_empty() { Sql::default() } else { sql!("OR id IN ?", unfiled) };
    session.fetch(sql!(query, hashes).then(or_unfiled)).await
}

pub fn hashes<'a>(arrivals: &[&mut Arrival]) -> Rows<'a> {
    let mut hashes = Rows::new(&[("hash", Kind::Int)]);
    arrivals.iter().flat_map(|it| &it.sender).for_each(|it| hashes.push([it.hash.into()]));
    hashes
}

/// Compares arrivals with each other, and with what [`look_up`] found.
pub fn admit(arrivals: &mut [&mut Arrival], stored: &[Fetched]) -> Result<Vec<Admission>, DbError> {
    let mut holders = HashMap::new();
    for row in stored {
        let identity = (row.text(3)?, row.get(4)?, row.text(5)?);
        holders.insert(row.get(0)?, Holder { id: row.id(1)?, body_hash: row.get(2)?, identity });
    }
    let admissions = arrivals.iter_mut().map(|arrival| {
        let Arrival { message, sender: Some(sender), body_hash, .. } = &mut **arrival else {
            return Admission::Stored;
        };
        match holders.entry(sender.hash) {
            Entry::Vacant(free) => {
                let identity = identity(message.channel(), sender);
                free.insert(Holder { id: message.id, body_hash: *body_hash, identity });
            }
            Entry::Occupied(first)
                if first.get().identity == identity(message.channel(), sender) =>
            {
                let Holder { id, body_hash: first_body, .. } = first.get();
                return Admission::Duplicate { of: *id, same_body: first_body == body_hash };
            }
            Entry::Occupied(_) => sender.step_aside(),
        }
        Admission::Stored
    });
    Ok(admissions.collect())
}

fn identity<'a>(channel: &'a str, sender: &'a Sender) -> (&'a str, i64, &'a str) {
    (channel, sender.scope, &sender.id)
}
