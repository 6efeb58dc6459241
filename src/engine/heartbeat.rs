//! Renews this node's lease, and takes over the work of nodes that have gone silent.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Engine, lease::TAKEOVER_AFTER};
use crate::store::{
    DbError,
    nodes::{Ending, Node},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// After the database was away everyone looks silent, so the others get this long to speak up.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(3);

pub async fn run(engine: Arc<Engine>) {
    let (silent, seen) = watch::channel(Vec::new());
    // Apart, so that a slow takeover cannot cost this node its own lease.
    tokio::join!(renew(&engine, silent), take_over(&engine, seen));
}

async fn renew(engine: &Engine, silent: watch::Sender<Vec<Node>>) {
    let mut patient_until = None;
    loop {
        match beat(engine).await {
            Ok(found) if patient_until.is_none_or(|until| until <= Instant::now()) => {
                silent.send_replace(found);
            }
            Ok(_) => {}
            Err(error) => {
                engine.lease.set_trouble(error.to_string());
                patient_until = Some(Instant::now() + INTERVAL + BENEFIT_OF_DOUBT);
            }
        }
        sleep(INTERVAL).await;
    }
}

/// Gives the nodes that have been silent for too long.
async fn beat(engine: &Engine) -> Result<Vec<Node>, DbError> {
    let (node, asked) = (engine.lease.node(), Instant::now());
    if !engine.store.renew(node).await? {
        // The writer finds out on its next commit, and joins again.
        engine.inbox.nudge();
        return Ok(Vec::new());
    }
    engine.lease.renew(node, asked, false);
    let nodes = engine.store.nodes().await?;
    let those = |silent| {
        nodes.iter().filter(move |(_, it)| (*it >= TAKEOVER_AFTER) == silent).map(|(it, _)| *it)
    };
    engine.lease.set_peers(&those(false).collect::<Vec<_>>());
    Ok(those(true).collect())
}

async fn take_over(engine: &Engine, mut silent: watch::Receiver<Vec<Node>>) {
    while silent.changed().await.is_ok() {
        let nodes = silent.borrow_and_update().clone();
        for node in nodes {
            match engine.store.retire(node, Ending::Silent(TAKEOVER_AFTER)).await {
                Ok(true) => tracing::warn!(slot = node.slot, "took over the work of a silent node"),
                Ok(false) => {}
                Err(error) => tracing::warn!(slot = node.slot, %error, "cannot take over yet"),
            }
        }
    }
}
