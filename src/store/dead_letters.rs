//! The SQL store as a library user's [`DeadLetterStore`], through the same ledger as a server.

use async_trait::async_trait;

use super::{
    DbError, SqlStore,
    commit::{self, Answer, Arrival, Change, Ledgers},
    ledger::{Action, Ledger},
    records::{self, Detail},
    sql::{Session, sql},
    writes::Writes,
};
use crate::channel::{
    DeadLetter, DeadLetterStore, DeliveryStatus, MessageId, Record, Status, StoreError, time,
};

/// The rows of `counts` that writers outside a server share.
const NO_NODE: i64 = -1;
const PAGE: usize = 500;

#[async_trait]
impl DeadLetterStore for SqlStore {
    async fn store(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        let mut session = self.write().await?;
        let result = put(&mut session, letter).await;
        Ok(session.finish(result).await?)
    }

    async fn retrieve(&self, channel: &str) -> Result<Option<DeadLetter>, StoreError> {
        let mut session = self.read().await?;
        let oldest = oldest(&mut session, channel, 1).await?;
        let letters = records::load(&mut session, &oldest, Detail::Whole).await;
        Ok(session.finish(letters).await?.into_values().next())
    }

    async fn find(&self, id: MessageId) -> Result<Option<DeadLetter>, StoreError> {
        Ok(self.record(id).await?.filter(|record| record.status() == Status::Dead))
    }

    async fn remove(&self, id: MessageId) -> Result<bool, StoreError> {
        let mut session = self.write().await?;
        let removed = purge(&mut session, &[id]).await;
        Ok(session.finish(removed).await? == 1)
    }

    async fn clear(&self, channel: &str) -> Result<u64, StoreError> {
        let mut total = 0;
        loop {
            let mut session = self.write().await?;
            let ids = oldest(&mut session, channel, PAGE).await?;
            let removed = purge(&mut session, &ids).await;
            match session.finish(removed).await? {
                0 => return Ok(total),
                removed => total += removed,
            }
        }
    }

    async fn settle(&self, letter: &DeadLetter) -> Result<(), StoreError> {
        self.store(letter).await
    }
}

async fn oldest(
    session: &mut Session,
    channel: &str,
    limit: usize,
) -> Result<Vec<MessageId>, DbError> {
    let query = "SELECT DISTINCT message_id FROM culvert.deliveries \
        WHERE state = 'dead' AND channel = ? ORDER BY message_id LIMIT ?";
    session.ids(sql!(query, channel, limit)).await
}

async fn purge(session: &mut Session, ids: &[MessageId]) -> Result<u64, DbError> {
    let mut ledgers = Ledgers::new();
    commit::load(session, ids, &mut ledgers).await?;
    let dead = ledgers.iter().filter(|(_, ledger)| ledger.was == Some(Status::Dead));
    let purge = |id| Change { id, action: Action::Purge { only: None, dead_too: true } };
    let changes: Vec<_> = dead.map(|(id, _)| purge(*id)).collect();
    let answers = change(session, ledgers, &[], &changes).await?;
    Ok(answers.iter().flatten().count() as u64)
}

/// Stores what `letter` says beyond what the database already knows.
async fn put(session: &mut Session, letter: &Record) -> Result<(), DbError> {
    let (id, mut ledgers) = (letter.id(), Ledgers::new());
    commit::load(session, &[id], &mut ledgers).await?;
    let known = records::load(session, &[id], Detail::Whole).await?.remove(&id);
    if known.as_ref().is_some_and(|known| known.message.nonce != letter.message.nonce) {
        return Err(DbError::Conflict(format!("another message has the id {id}")));
    }
    let mut changes = Vec::new();
    for (name, part) in &letter.parts {
        let mut part = part.clone();
        let earlier = known.as_ref().and_then(|known| known.parts.get(name));
        let row = ledgers.get(&id).and_then(|ledger| ledger.row(name));
        if row.is_some_and(|row| row.owner.is_some())
            && earlier.is_some_and(|it| it.status == DeliveryStatus::Dead)
        {
            return Err(DbError::Conflict(format!("a server is replaying {id}")));
        }
        // A finished part stays finished, and one that is still pending belongs to a server.
        if earlier.is_none_or(|it| it.status == DeliveryStatus::Dead) {
            part.attempts
                .drain(..earlier.map_or(0, |it| it.attempts.len().min(part.attempts.len())));
            changes.push(Change { id, action: Action::Report(name.clone(), part) });
        }
    }
    changes.extend(letter.edit.clone().map(|edit| Change { id, action: Action::Edit(edit) }));
    let arrival = known.is_none().then(|| arrival_of(letter));
    ledgers
        .entry(id)
        .or_insert_with(|| Ledger::new(letter.message.channel.clone(), None, Vec::new()));
    change(session, ledgers, arrival.as_slice(), &changes).await.map(drop)
}

pub(super) fn arrival_of(letter: &Record) -> Arrival {
    let reached = letter
        .destinations()
        .map(|(name, _)| name)
        .filter(|name| !letter.route.iter().any(|it| **it == **name));
    let route: Vec<_> = letter.route.iter().map(|name| &**name).chain(reached).collect();
    Arrival::new(letter.message.clone(), route.join(" ").into(), letter.key())
}

pub(super) async fn change<'a>(
    session: &mut Session,
    mut ledgers: Ledgers<'a>,
    arrivals: &[Arrival],
    changes: &'a [Change],
) -> Result<Vec<Answer>, DbError> {
    let answers = commit::apply(session, &mut ledgers, &Vec::from_iter(changes), None).await?;
    let (mut writes, commit) = (Writes::new(), MessageId::local(time::now()));
    arrivals.iter().for_each(|arrival| writes.add_message(arrival));
    ledgers.iter().for_each(|(id, ledger)| writes.add_ledger(*id, ledger, commit, false));
    commit::write(session, writes, NO_NODE, Vec::new()).await?;
    Ok(answers)
}
