//! Senders' hashes on their way into SQLite's index.
//!
//! Put there one at a time, each random hash would rewrite a page of its own. So the commit that stores
//! a message only appends its hash to `unfiled_senders`. Later commits move the hashes to
//! `filed_senders` in order, neighbours together, in laps from the lowest to the highest.
//! Postgres needs its unique index at once, since several nodes write to it.
//!
//! Invariants:
//! - Each stored message's hash is filed, or else is both in `unfiled_senders` and in memory here.
//! - Memory may hold more: hashes that are filed already, and those of deleted messages.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{
    DbError,
    commit::Arrival,
    duplicates::hashes,
    sql::{Kind, Rows, Session, Sql, sql},
};
use crate::channel::MessageId;

/// About 4 MiB. With ten million filed, four hashes then share each page that is rewritten.
const MAX_WAITING: usize = 1 << 17;
/// Below that limit, this many are filed at intervals, so that there is room for a burst.
const STEP: usize = 256;
const INTERVAL: Duration = Duration::from_millis(250);
const LOAD_PAGE: usize = 4096;

type Entry = (i64, MessageId);

pub struct Unfiled {
    waiting: BTreeSet<Entry>,
    lap: Lap,
    filed_at: Instant,
}

/// Of the messages up to `began`, all with a hash below `reached` are filed.
#[derive(Clone, Copy)]
struct Lap {
    began: MessageId,
    reached: i64,
}

/// What one commit changes.
pub struct Filing {
    added: Vec<Entry>,
    filed: Vec<Entry>,
    lap: Lap,
}

impl Unfiled {
    pub async fn load(session: &mut Session) -> Result<Option<Self>, DbError> {
        if session.is_postgres() {
            return Ok(None);
        }
        let mut lap = Lap { began: MessageId(0), reached: i64::MIN };
        for row in session.fetch(sql!("SELECT began, reached FROM culvert.filing_lap")).await? {
            lap = Lap { began: row.id(0)?, reached: row.get(1)? };
        }
        let page = "SELECT sender_hash, id FROM culvert.unfiled_senders \
            WHERE id > ? AND (id > ? OR sender_hash >= ?) ORDER BY id LIMIT ?";
        let mut waiting = Vec::<Entry>::new();
        loop {
            let after = waiting.last().map_or(MessageId(0), |(_, id)| *id);
            let rows = session.fetch(sql!(page, after, lap.began, lap.reached, LOAD_PAGE)).await?;
            for row in &rows {
                waiting.push((row.get(0)?, row.id(1)?));
            }
            if rows.len() < LOAD_PAGE {
                let waiting = BTreeSet::from_iter(waiting);
                return Ok(Some(Self { waiting, lap, filed_at: Instant::now() }));
            }
        }
    }

    /// The messages that may have the hash of one of `arrivals`, and that the index may not show.
    pub fn holders(&self, arrivals: &[&mut Arrival]) -> Vec<MessageId> {
        let hashes = arrivals.iter().flat_map(|it| &it.sender).map(|sender| sender.hash);
        let holders = |hash| self.starting_at(hash).take_while(move |entry| entry.0 == hash);
        hashes.flat_map(holders).map(|(_, id)| id).collect()
    }

    /// Adds to `statements` what the commit that stores `arrivals` must also do. No later message
    /// may have an id below `commit`.
    pub fn plan(
        &self,
        arrivals: &[&Arrival],
        commit: MessageId,
        statements: &mut Vec<Sql<'_>>,
    ) -> Filing {
        let entry = |it: &&Arrival| Some((it.sender.as_ref()?.hash, it.message.id));
        let added: Vec<_> = arrivals.iter().filter_map(entry).collect();
        if !added.is_empty() {
            statements.push(rows(&added).insert_into("unfiled_senders"));
        }
        let waiting = self.waiting.len();
        if waiting < MAX_WAITING && (waiting < STEP || self.filed_at.elapsed() < INTERVAL) {
            return Filing { added, filed: Vec::new(), lap: self.lap };
        }

        let count = STEP + added.len();
        let filed: Vec<_> = self.starting_at(self.lap.reached).take(count).collect();
        let ids: Vec<_> = filed.iter().map(|(_, id)| *id).collect();
        statements.push(file_from("unfiled_senders", &ids));
        let lap = match filed.get(count - 1) {
            Some((hash, _)) => Lap { reached: *hash, ..self.lap },
            None => {
                let forget = "DELETE FROM culvert.unfiled_senders WHERE id <= ?";
                statements.push(sql!(forget, self.lap.began));
                Lap { began: commit, reached: i64::MIN }
            }
        };
        let save = "REPLACE INTO culvert.filing_lap (rowid, began, reached) VALUES (1, ?, ?)";
        statements.push(sql!(save, lap.began, lap.reached));
        Filing { added, filed, lap }
    }

    /// To call once that commit is known to have happened.
    pub fn apply(&mut self, Filing { added, filed, lap }: Filing) {
        for entry in &filed {
            self.waiting.remove(entry);
        }
        if !filed.is_empty() {
            self.filed_at = Instant::now();
        }
        self.waiting.extend(added);
        self.lap = lap;
    }

    fn starting_at(&self, hash: i64) -> impl Iterator<Item = Entry> {
        self.waiting.range((hash, MessageId(i64::MIN))..).copied()
    }
}

/// [`Unfiled::holders`] for a writer other than the journal. It reads the whole table.
pub async fn find_holders(
    session: &mut Session,
    arrivals: &[&mut Arrival],
) -> Result<Vec<MessageId>, DbError> {
    let hashes = hashes(arrivals);
    if session.is_postgres() || hashes.is_empty() {
        return Ok(Vec::new());
    }
    let query = "SELECT id FROM culvert.unfiled_senders WHERE sender_hash IN (SELECT * FROM ?)";
    session.ids(sql!(query, hashes)).await
}

/// Files the hashes of messages that were stored outside the journal.
pub async fn file_at_once(session: &mut Session, ids: &[MessageId]) -> Result<(), DbError> {
    if session.is_postgres() {
        return Ok(());
    }
    session.execute(file_from("messages", ids)).await
}

fn file_from<'a>(table: &str, ids: &[MessageId]) -> Sql<'a> {
    let file = format!(
        "INSERT OR IGNORE INTO culvert.filed_senders \
         SELECT sender_hash, id FROM culvert.{table} WHERE id IN ? AND sender_hash IS NOT NULL"
    );
    sql!(file, ids)
}

fn rows<'a>(entries: &[Entry]) -> Rows<'a> {
    let mut rows = Rows::new(&[("sender_hash", Kind::Int), ("id", Kind::Int)]);
    entries.iter().for_each(|(hash, id)| rows.push([(*hash).into(), (*id).into()]));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        channel::{Content, Message},
        store::{SqlStore, duplicates::look_up, writes},
    };

    fn arrival(number: i64) -> Arrival {
        let message =
            Message { id: MessageId(number), ..Message::new(Content::json(&()).unwrap()) };
        let mut arrival = Arrival::new(message, "a".into(), None);
        arrival.set_sender_id(&number.to_string(), 0);
        arrival
    }

    #[tokio::test]
    async fn every_hash_is_found_through_laps_rollbacks_deletions_and_restarts() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let url = format!("sqlite://{}/test.db", folder.path().display());
        let store = SqlStore::connect(&url).await.unwrap();
        let load = async || Unfiled::load(&mut store.read().await.unwrap()).await.unwrap().unwrap();
        let (mut unfiled, mut stored, mut last) = (load().await, Vec::new(), 0);
        for round in 0..100 {
            let count = if round % 50 == 0 { LOAD_PAGE as i64 + 1 } else { random.i64(1..200) };
            let arrivals = Vec::from_iter((last + 1..=last + count).map(arrival));
            last += count;
            let mut writes = writes::Writes::new();
            arrivals.iter().for_each(|it| writes.add_message(it));
            let mut statements = writes.statements(0);
            unfiled.filed_at -= INTERVAL;
            let filing = unfiled.plan(&Vec::from_iter(&arrivals), MessageId(last), &mut statements);
            let mut session = store.write().await.unwrap();
            session.execute_all(statements).await.unwrap();
            if round % 7 == 3 {
                continue;
            }
            stored.extend(arrivals);
            let gone = stored.swap_remove(random.usize(..stored.len()));
            session.execute_all(writes::delete_messages(&[gone.message.id])).await.unwrap();
            session.commit().await.unwrap();
            unfiled.apply(filing);
            if round % 5 == 0 {
                unfiled = load().await;
            }

            let (some, session) =
                (&Vec::from_iter(stored.iter_mut().step_by(20)), &mut store.read().await.unwrap());
            let found = look_up(session, some, &unfiled.holders(some)).await.unwrap();
            assert_eq!(found.len(), some.len(), "round {round}");
        }
        let count = async |rows: &str| {
            let query = sql!(format!("SELECT count(*) FROM {rows}"));
            store.read().await.unwrap().only(query).await.unwrap()[0].number::<usize>(0).unwrap()
        };
        let known = "(SELECT id FROM filed_senders UNION SELECT id FROM unfiled_senders)";
        assert_eq!(count(known).await, stored.len());
        assert!(count("unfiled_senders").await < LOAD_PAGE);
    }
}
