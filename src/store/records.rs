//! Reads messages back, with what became of them.

use std::collections::BTreeMap;

use super::{
    DbError, SqlStore, compression,
    entries::{self, Entry},
    row::{self, Row},
    sql::{Fetched, Session, from_label, sql},
};
use crate::channel::{
    Content, Context, Delivery, DeliveryStatus, Fields, Message, MessageId, Name, PROCESSORS,
    Record, Status, time,
};

/// How much of a message to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// No bodies and no contexts.
    Summary,
    Whole,
}

/// A message's rows in `outcomes`.
#[derive(Default)]
pub struct History {
    /// The status that it last finished with.
    pub status: Option<Status>,
    entries: Vec<Entry<'static>>,
}

impl History {
    pub async fn load(
        session: &mut Session,
        ids: &[MessageId],
    ) -> Result<BTreeMap<MessageId, Self>, DbError> {
        let query = "SELECT message_id, status, entries FROM culvert.outcomes \
            WHERE message_id IN ? ORDER BY message_id, id";
        let mut histories = BTreeMap::<_, Self>::new();
        for row in session.fetch(sql!(query, ids)).await? {
            let history = histories.entry(row.id(0)?).or_default();
            let status = row.get::<Option<&str>>(1)?.map(from_label).transpose()?;
            history.status = status.or(history.status);
            history.entries.extend(entries::read(row.text(2)?)?);
        }
        Ok(histories)
    }

    pub fn was_taken(&self) -> bool {
        self.entries
            .iter()
            .any(|it| it.to != PROCESSORS && it.status == Some(DeliveryStatus::Delivered))
    }

    /// Gives each part its attempts, and the status that it has unless it has a row.
    fn replay_onto(self, record: &mut Record) {
        for entry in self.entries {
            if let Some(event) = entry.event {
                record.note(*event);
                continue;
            }
            let reopened = record.reopened.iter().any(|name| **name == *entry.to);
            record.reopened.retain(|name| **name != *entry.to);
            let part = record.parts.entry(entry.to.as_ref().into()).or_default();
            part.attempts.extend(entry.attempts.into_owned());
            // What was taken stays taken, whichever node's clock is ahead.
            let taken =
                part.status == DeliveryStatus::Delivered && entry.to != PROCESSORS && !reopened;
            if let Some(status) = entry.status.filter(|_| !taken) {
                (part.status, part.filter) = (status, entry.filter.as_deref().map(Name::from));
            }
        }
    }
}

impl SqlStore {
    pub(crate) async fn record(&self, id: MessageId) -> Result<Option<Record>, DbError> {
        let mut session = self.read().await?;
        let records = load(&mut session, &[id], Detail::Whole).await;
        Ok(session.finish(records).await?.pop_first().map(|(_, record)| record))
    }
}

/// Selects what [`read_message`] reads, from `messages m`; the body follows.
pub const SELECT_MESSAGE: &str = "SELECT m.id, m.channel, m.received_at, m.nonce, m.metadata, m.lz4_size, m.format, m.content_type,";

pub fn read_message(row: &Fetched) -> Result<Message, DbError> {
    Ok(Message {
        id: row.id(0)?,
        channel: row.text(1)?.into(),
        received_at: time::from_millis(row.get(2)?),
        nonce: row.get(3)?,
        metadata: Fields::from_json(row.text(4)?),
        content: read_content(row, 6, row.get(5)?)?,
    })
}

/// Reads a format, a content type and a body.
fn read_content(row: &Fetched, start: usize, lz4_size: Option<i64>) -> Result<Content, DbError> {
    let body = row.get::<Option<&[u8]>>(start + 2)?.map(|it| compression::expand(it, lz4_size));
    Ok(Content::new(
        from_label(row.text(start)?)?,
        body.transpose()?.unwrap_or_default(),
        Some(row.text(start + 1)?),
    ))
}

/// What [`read_context`] reads, from `contexts c`.
pub const CONTEXT_COLUMNS: &str =
    "c.properties, c.metadata, c.format, c.content_type, c.body, c.hidden";

pub fn read_context(row: &Fetched, start: usize, original: Message) -> Result<Context, DbError> {
    let mut context = Context::new(original);
    context.properties = Fields::from_json(row.text(start)?);
    context.message.metadata = Fields::from_json(row.text(start + 1)?);
    if row.get::<Option<&[u8]>>(start + 4)?.is_some() {
        context.set_raw_content(read_content(row, start + 2, None)?);
    }
    if let Some(hidden) = row.get::<Option<&str>>(start + 5)? {
        context.hidden = serde_json::from_str(hidden).map_err(DbError::unreadable)?;
    }
    Ok(context)
}

pub async fn load(
    session: &mut Session,
    ids: &[MessageId],
    detail: Detail,
) -> Result<BTreeMap<MessageId, Record>, DbError> {
    let whole = detail == Detail::Whole;
    let body = if whole { "m.body" } else { "CAST(NULL AS BYTEA)" };
    let rest = format!(
        "{body}, m.key, m.route, m.body IS NULL, m.sender_id, m.sender_scope \
         FROM culvert.messages m WHERE id IN ?"
    );
    let mut records = BTreeMap::new();
    for row in session.fetch(sql!(SELECT_MESSAGE).then(sql!(rest, ids))).await? {
        let mut record = Record::new(read_message(&row)?);
        record.key = row.get(9)?;
        record.route = row.text(10)?.split_whitespace().map(Name::from).collect();
        record.body_discarded = row.get(11)?;
        record.sender_id = row.get(12)?;
        record.sender_scope = row.get::<Option<i64>>(13)?.unwrap_or_default();
        records.insert(record.id(), record);
    }
    let histories = History::load(session, ids).await?;
    let rows = session.fetch(sql!(row::SELECT).then(sql!("WHERE message_id IN ?", ids))).await?;
    let rows: Vec<_> = rows.iter().map(Row::read).collect::<Result<_, _>>()?;

    // With neither a row nor an end, a message is still in the memory of the node that accepted it.
    let finished = histories.iter().filter(|(_, it)| it.status.is_some()).map(|(id, _)| id);
    for id in finished.chain(rows.iter().map(|(id, _)| id)) {
        records.entry(*id).and_modify(|it| it.parts[0].status = DeliveryStatus::Delivered);
    }
    for (id, history) in histories {
        records.entry(id).and_modify(|record| history.replay_onto(record));
    }
    for (id, Row { destination, state, progress, failure, cause, .. }) in rows {
        let delivery =
            Delivery { status: state.status(), progress, failure, cause, ..Delivery::default() };
        records.entry(id).and_modify(|record| record.apply(destination, delivery));
    }
    if whole {
        load_contexts(session, ids, &mut records).await?;
    }
    Ok(records)
}

async fn load_contexts(
    session: &mut Session,
    ids: &[MessageId],
    records: &mut BTreeMap<MessageId, Record>,
) -> Result<(), DbError> {
    let contexts = format!(
        "SELECT message_id, destination, {CONTEXT_COLUMNS} FROM culvert.contexts c WHERE message_id IN ?"
    );
    for row in session.fetch(sql!(contexts, ids)).await? {
        if let Some(record) = records.get_mut(&row.id(0)?)
            && let Some(part) = record.parts.get_mut(row.text(1)?)
        {
            part.context = Some(read_context(&row, 2, record.message.clone())?);
        }
    }
    let edits =
        "SELECT message_id, format, content_type, body FROM culvert.edits WHERE message_id IN ?";
    for row in session.fetch(sql!(edits, ids)).await? {
        let edit = read_content(&row, 1, None)?;
        records.entry(row.id(0)?).and_modify(|record| record.edit = Some(edit));
    }
    Ok(())
}
