//! Work that was in hand at several crashes is tried one at a time, to tell the message that kills
//! the process from those that only happened to be there.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::{Engine, lane::Origin, pump};
use crate::{
    channel::{Failure, FailureKind},
    store::DbError,
};

const INTERVAL: Duration = Duration::from_millis(500);
const CRASHES_TO_DIE: u32 = 5;
/// A slow suspect has the stage to itself only this long.
const TIME_ALONE: Duration = Duration::from_secs(1);
const PAGE: usize = 4096;

pub async fn run(engine: Arc<Engine>) {
    while !engine.stopping.is_cancelled() {
        if let Err(error) = try_each(&engine).await {
            tracing::debug!(%error, "cannot read what crashes left");
        }
        sleep(INTERVAL).await;
    }
}

async fn try_each(engine: &Arc<Engine>) -> Result<(), DbError> {
    for (channel, id, row) in engine.store.suspects(PAGE).await? {
        let Some(lane) = engine.lane(&channel, &row.destination) else { continue };
        if row.crashes >= CRASHES_TO_DIE {
            let why = "the process died again and again while it worked on this message";
            let failure = Failure::imposed(&row.destination, FailureKind::Crashed, why);
            pump::bury(engine, &channel, vec![(id, row)], &failure).await?;
        } else if !engine.stopping.is_cancelled()
            && let Some(seat) = lane.admit(engine, Origin::Backlog, row.size)
        {
            let tasks = pump::start(engine, &lane, vec![(seat, id, row)]).await?;
            let finished = async {
                for task in tasks {
                    futures_util::future::join_all(task.await.unwrap_or_default()).await;
                }
            };
            timeout(TIME_ALONE, finished).await.ok();
        }
    }
    Ok(())
}
