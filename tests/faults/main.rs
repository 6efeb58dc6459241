//! The promise, checked from outside while faults strike the real binary.
//!
//! `FAULTS` sets how many strike in each run, and `FAULT_SEED` which.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod ledger;

use cluster::{Cluster, Strike};
use ledger::Ledger;
use support::Store;

const EVERYWHERE: &[Strike] =
    &[Strike::Kill, Strike::Stop, Strike::BriefFreeze, Strike::SickDestinations];
const ON_POSTGRES: &[Strike] =
    &[Strike::PostgresCrash, Strike::Cut, Strike::Stall, Strike::LoseAnswers];

async fn run(store: Store, nodes: usize, kinds: &[Strike]) {
    let seed = support::setting("FAULT_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let ledger = Ledger::new().await;
    let mut cluster = Cluster::start(store, nodes, &ledger.config()).await;
    let traffic = ledger.start_traffic(cluster.clients(), random.fork());

    let mut round = Vec::new();
    for _ in 0..support::setting("FAULTS", kinds.len() * 2) {
        if round.is_empty() {
            round.extend(kinds);
            random.shuffle(&mut round);
        }
        ledger.more_acks(random.usize(20..200)).await;
        let strike = round.pop().unwrap();
        println!("{strike:?}");
        cluster.strike(strike, &ledger, &mut random).await;
    }
    ledger.more_acks(100).await;
    traffic.finish().await;
    let summary = ledger.check(&cluster.clients()[0]).await;
    println!("seed {seed}, {store:?}, {nodes} node(s): {summary}");
}

#[tokio::test(flavor = "multi_thread")]
async fn sqlite() {
    let full_disk: &[_] = if cfg!(target_os = "linux") { &[Strike::FullDisk] } else { &[] };
    run(Store::Sqlite, 1, &[EVERYWHERE, full_disk, &[Strike::Kill; 3]].concat()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn postgres() {
    run(Store::Postgres, 1, &[EVERYWHERE, ON_POSTGRES].concat()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn three_nodes() {
    run(Store::Postgres, 3, &[EVERYWHERE, ON_POSTGRES, &[Strike::LongFreeze]].concat()).await;
}
