//! Adds dead letters from another store.

use std::collections::HashMap;

use super::{
    DbError, SqlStore,
    commit::{Arrival, Change, Ledgers},
    dead_letters::{arrival_of, change},
    duplicates::{self, Admission},
    ledger::{Action, Ledger},
    sql::{Session, sql},
    unfiled,
};
use crate::channel::{Event, MessageId, Record};

impl SqlStore {
    /// Stores those of `letters` that are not here yet, each with `event`, and says how many those were.
    pub(crate) async fn import(
        &self,
        letters: Vec<Record>,
        event: &Event,
    ) -> Result<usize, DbError> {
        let mut session = self.write().await?;
        let imported = import(&mut session, letters, event).await;
        session.finish(imported).await
    }
}

async fn import(
    session: &mut Session,
    letters: Vec<Record>,
    event: &Event,
) -> Result<usize, DbError> {
    let ids: Vec<MessageId> = letters.iter().map(Record::id).collect();
    let mut nonces = HashMap::new();
    for row in session
        .fetch(sql!("SELECT id, nonce FROM culvert.messages WHERE id IN ?", &ids[..]))
        .await?
    {
        nonces.insert(row.id(0)?, row.get::<i64>(1)?);
    }
    let (mut ledgers, mut arrivals, mut changes) = (Ledgers::new(), Vec::new(), Vec::new());
    for letter in letters {
        let (id, channel) = (letter.id(), letter.message.channel.clone());
        match nonces.insert(id, letter.message.nonce) {
            Some(nonce) if nonce == letter.message.nonce => continue,
            Some(_) => return Err(DbError::Conflict(format!("another message has the id {id}"))),
            None => {}
        }
        let mut arrival = arrival_of(&letter);
        if let Some(sender_id) = &letter.sender_id {
            arrival.set_sender_id(sender_id, letter.sender_scope);
            arrival.hash_body();
        }
        arrivals.push(arrival);
        ledgers.insert(id, Ledger::new(channel, None, Vec::new()));
        let notes = letter
            .history
            .into_iter()
            .chain([event.clone()])
            .map(|event| Action::Note(event, None));
        let actions = notes
            .chain(letter.parts.into_iter().map(|(name, part)| Action::Report(name, part)))
            .chain(letter.edit.map(Action::Edit));
        changes.extend(actions.map(|action| Change { id, action }));
    }
    keep_duplicates(session, &mut Vec::from_iter(&mut arrivals)).await?;
    change(session, ledgers, &arrivals, &changes).await?;
    unfiled::file_at_once(session, &Vec::from_iter(arrivals.iter().map(|it| it.message.id)))
        .await?;
    Ok(arrivals.len())
}

/// A letter is kept even if this store got the same message from its sender. Further copies are
/// duplicates of that one.
async fn keep_duplicates(
    session: &mut Session,
    arrivals: &mut [&mut Arrival],
) -> Result<(), DbError> {
    let unfiled = unfiled::find_holders(session, arrivals).await?;
    let stored = duplicates::look_up(session, arrivals, &unfiled).await?;
    for (admission, arrival) in duplicates::admit(arrivals, &stored)?.iter().zip(arrivals) {
        if let (Admission::Duplicate { .. }, Some(sender)) = (admission, &mut arrival.sender) {
            sender.step_aside();
        }
    }
    Ok(())
}
