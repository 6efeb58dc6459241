//! Removes finished messages and old trash in small steps, on one node.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::Engine;
use crate::store::{
    Action, DbError,
    prune::{Cursor, Left, Rule},
};

const INTERVAL: Duration = Duration::from_secs(1);
const TRASH_TIME: Duration = Duration::from_secs(7 * 24 * 3600);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
/// Starting over picks up what a changed config or a very slow commit left behind the cursors.
const START_OVER: Duration = Duration::from_secs(6 * 3600);

pub async fn run(engine: Arc<Engine>) {
    let (mut cursors, mut started) = (HashMap::new(), Instant::now());
    let mut tidied = Instant::now();
    loop {
        if started.elapsed() > START_OVER {
            (cursors, started) = (HashMap::new(), Instant::now());
        }
        if tidied.elapsed() > TIDY_INTERVAL && engine.lease.is_first() {
            tidied = Instant::now();
            tidy(&engine).await.unwrap_or_else(|error| tracing::debug!(%error, "cannot prune"));
        }
        let began = Instant::now();
        let left = match engine.lease.is_first() {
            true => pass(&engine, &mut cursors).await,
            false => Ok(Left::Nothing),
        };
        match left.inspect_err(|error| tracing::debug!(%error, "cannot prune")) {
            // Counted twice, since a delete costs as much again at the next checkpoint.
            Ok(Left::More) => engine.load.give_way(began - began.elapsed()).await,
            // It must keep up under any load, and leaves only some room for commits.
            Ok(Left::Overdue) => sleep(began.elapsed() / 2).await,
            Ok(Left::Nothing) | Err(_) => sleep(INTERVAL).await,
        }
    }
}

/// Jobs and the timeline are kept as long as the trash.
async fn tidy(engine: &Engine) -> Result<(), DbError> {
    while engine.store.prune_jobs(TRASH_TIME).await? {
        sleep(Duration::from_millis(50)).await;
    }
    engine.store.prune_failure_counts(TRASH_TIME).await
}

/// One page of each rule.
async fn pass(engine: &Engine, cursors: &mut HashMap<Rule, Cursor>) -> Result<Left, DbError> {
    let mut left = Left::Nothing;
    for rule in engine.store.retention_rules().await? {
        let cursor = cursors.entry(rule).or_insert_with(|| Cursor::new(rule));
        left = left.max(engine.store.prune(rule, cursor).await?);
    }
    let (term, trash) = (engine.lease.term(), engine.store.old_trash(TRASH_TIME).await?);
    let purges = trash.into_iter().map(|(id, destination)| {
        engine.inbox.ask(term, id, Action::Purge { only: Some(destination), dead_too: false })
    });
    let purged = try_join_all(purges.collect::<Vec<_>>()).await?;
    Ok(if purged.iter().any(Result::is_ok) { left.max(Left::More) } else { left })
}
