//! The steps of one commit: lock and load the messages that change, apply the changes, write.
//!
//! Locks are always taken in one order: messages by id, then ordering keys, then the node's row.

use std::collections::BTreeMap;

use super::{
    DbError, compression,
    ledger::{Action, Ledger, Refusal, Turn},
    queues::Heads,
    records::History,
    row::{self, Row},
    sender::Sender,
    sql::{Session, Sql, sql},
    writes::Writes,
};
use crate::channel::{Message, MessageId, Name, text};

/// Longer keys are stored as a hash, so that no message can overflow an index.
const MAX_KEY_BYTES: usize = 200;

/// A message to be stored.
pub struct Arrival {
    pub message: Message,
    /// The channel's destinations, joined by spaces.
    pub route: Name,
    pub(super) key: Option<String>,
    pub(super) sender: Option<Sender>,
    pub(super) body_hash: Option<i64>,
    pub(super) turns: Vec<Turn>,
    /// Made here, and not by the one writer that all arrivals wait for.
    pub(super) compressed: Option<Vec<u8>>,
}

impl Arrival {
    pub fn new(message: Message, route: Name, key: Option<&str>) -> Self {
        let (key, compressed) =
            (key.map(indexable), compression::compress(message.content.bytes()));
        Self { message, route, key, sender: None, body_hash: None, turns: Vec::new(), compressed }
    }

    pub fn set_sender_id(&mut self, id: &str, scope: i64) {
        self.sender = Some(Sender::new(self.message.channel(), scope, indexable(id)));
    }

    /// So that a duplicate can be told from another message under the same id.
    pub fn hash_body(&mut self) {
        self.body_hash = Some(text::fingerprint(self.message.content.bytes()));
    }

    /// The destinations at which it has an ordering key.
    pub fn ordered_at(&self) -> impl Iterator<Item = &Name> {
        self.turns.iter().map(|turn| &turn.destination)
    }

    pub fn add_turn(&mut self, destination: Name, key: &str) {
        self.turns.push(Turn { destination, key: indexable(key) });
    }
}

/// A key from outside, as it is stored and looked up.
pub fn indexable(key: &str) -> String {
    use sha2::Digest;
    if key.len() <= MAX_KEY_BYTES && !key.contains('\0') {
        return key.to_owned();
    }
    let hash = sha2::Sha256::digest(key);
    hash.iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

#[derive(Debug)]
pub struct Change {
    pub id: MessageId,
    pub action: Action,
}

/// The rows that a change took or changed.
pub type Answer = Result<Vec<Row>, Refusal>;

pub type Ledgers<'a> = BTreeMap<MessageId, Ledger<'a>>;

/// Locks these messages, and adds the ledgers of those that exist.
pub async fn load(
    session: &mut Session,
    ids: &[MessageId],
    into: &mut Ledgers<'_>,
) -> Result<(), DbError> {
    if ids.is_empty() {
        return Ok(());
    }
    let lock =
        "SELECT id, channel, ordered FROM culvert.messages WHERE id IN ? ORDER BY id FOR UPDATE";
    let (mut loaded, mut ordered) = (Ledgers::new(), Vec::new());
    for message in session.fetch(sql!(lock, ids)).await? {
        loaded.insert(message.id(0)?, Ledger::new(message.text(1)?.into(), None, Vec::new()));
        if message.get(2)? {
            ordered.push(message.id(0)?);
        }
    }
    for fetched in session.fetch(sql!(row::SELECT).then(sql!("WHERE message_id IN ?", ids))).await?
    {
        let (id, row) = Row::read(&fetched)?;
        loaded.entry(id).and_modify(|ledger| ledger.rows.push(row));
    }
    if !ordered.is_empty() {
        let turns =
            "SELECT message_id, destination, order_key FROM culvert.turns WHERE message_id IN ?";
        for row in session.fetch(sql!(turns, &ordered[..])).await? {
            let turn = Turn { destination: row.text(1)?.into(), key: row.get(2)? };
            loaded.entry(row.id(0)?).and_modify(|ledger| ledger.turns.push(turn));
        }
    }
    for ledger in loaded.values_mut().filter(|ledger| !ledger.rows.is_empty()) {
        ledger.stored = ledger.rows.clone();
        ledger.was = Some(ledger.status());
    }
    read_history(session, &mut loaded, |ledger| ledger.rows.is_empty()).await?;
    into.append(&mut loaded);
    Ok(())
}

/// Applies `changes` in order, on behalf of node `me`.
pub async fn apply<'a>(
    session: &mut Session,
    ledgers: &mut Ledgers<'a>,
    changes: &[&'a Change],
    me: Option<i64>,
) -> Result<Vec<Answer>, DbError> {
    let mut answers = Vec::with_capacity(changes.len());
    for Change { id, action } in changes {
        let ledger = ledgers.get_mut(id).ok_or(Refusal::NoSuchMessage);
        answers.push(ledger.and_then(|ledger| ledger.apply(action, me)));
    }
    // Whether these end as delivered or as dropped depends on earlier commits.
    read_history(session, ledgers, |it| !it.stored.is_empty() && it.rows.is_empty() && !it.taken)
        .await?;
    Ok(answers)
}

async fn read_history(
    session: &mut Session,
    ledgers: &mut Ledgers<'_>,
    needs: fn(&Ledger) -> bool,
) -> Result<(), DbError> {
    let ids: Vec<_> = ledgers.iter().filter(|(_, it)| needs(it)).map(|(id, _)| *id).collect();
    if !ids.is_empty() {
        for (id, history) in History::load(session, &ids).await? {
            ledgers.entry(id).and_modify(|ledger| {
                ledger.taken |= history.was_taken();
                ledger.was = ledger.was.or(history.status);
            });
        }
    }
    Ok(())
}

/// Runs `first`, writes everything, and lets the first message of each queue that changed go.
pub async fn write<'a>(
    session: &mut Session,
    mut writes: Writes<'a>,
    slot: i64,
    mut first: Vec<Sql<'a>>,
) -> Result<Heads, DbError> {
    let queues = std::mem::take(&mut writes.queues);
    queues.lock(session).await?;
    first.extend(writes.statements(slot));
    session.execute_all(first).await?;
    queues.advance(session).await
}
