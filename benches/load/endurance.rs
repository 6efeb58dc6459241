//! The standard workload under trouble.

use std::time::Duration;

use sqlx::Connection;
use tokio::time::{Instant, sleep};

use crate::{
    setting, standard,
    support::*,
    traffic::{Load, Mood, Traffic},
    usage,
};

/// One destination hangs until a million messages wait for it, and then recovers.
pub async fn backlog(store: Store) {
    let [live, ..] = standard::culvert(store, crate::shape::Shape::STANDARD).await;
    let (traffic, events) = (Traffic::new(), setting("EVENTS", 1_000_000));
    let site = Site::new(store, &traffic.config());
    let server = site.start().await;
    traffic.mood.send_replace(Mood::Hanging);
    let started = Instant::now();
    traffic.push(&server.url, Load { events, ..Load::for_seconds(900) }).await;
    traffic.drain(&[0]).await;
    let healthy = events as f64 / started.elapsed().as_secs_f64();

    let peak = usage::peak_mib(server.pid());
    server.stop().await;
    let started = Instant::now();
    let server = site.start().await;
    let start_up = started.elapsed();

    traffic.mood.send_replace(Mood::Healthy);
    eventually("a probe", async || (traffic.ledger.lock().taken[1] > 0).then_some(())).await;
    let started = Instant::now();
    traffic.drain(&[1]).await;
    let drained = events as f64 / started.elapsed().as_secs_f64();
    server.until_count("delivered", events).await;
    assert_eq!(traffic.ledger.lock().repeats[0], 0);
    println!(
        "{store:?}: live {live:.0}/s; beside a hanging destination {healthy:.0}/s ({:.2}x); \
         {events} drained at {drained:.0}/s ({:.2}x); start-up {start_up:.0?}; peak {:.0} MiB",
        healthy / live,
        drained / live,
        usage::peak_mib(server.pid()).max(peak),
    );
}

/// SIGKILL under full load, again and again.
pub async fn kills(store: Store) {
    let (traffic, kills) = (Traffic::new(), setting("KILLS", 200));
    let mut site = Site::new(store, &traffic.config());
    site.variables.push(("CULVERT_LISTEN", format!("127.0.0.1:{}", free_port())));
    let mut server = site.start().await;
    for _ in 0..kills {
        let (url, life) = (server.url.clone(), Duration::from_millis(fastrand::u64(150..450)));
        let kill = async {
            sleep(life).await;
            server.kill().await;
        };
        tokio::join!(
            traffic.push(
                &url,
                Load { time: life + Duration::from_millis(20), ..Load::for_seconds(0) }
            ),
            kill
        );
        server = site.start().await;
    }
    let restarted = Instant::now();
    traffic.drain(&[0, 1]).await;
    let counts = server.until_count("pending", 0).await;
    let ledger = traffic.ledger.lock();
    assert_eq!([&counts["accepted"], &counts["delivered"]], ledger.taken);
    let repeats = ledger.repeats.iter().sum::<usize>() as f64 / 2.0 / kills as f64;
    println!(
        "{store:?}: {kills} kills, {} acknowledged, none lost; {repeats:.1} repeats a kill at each destination; \
         all delivered {:.1?} after the last",
        ledger.acked,
        restarted.elapsed(),
    );
}

/// The store's size under a steady load, with a short retention.
pub async fn steady(store: Store) {
    let traffic = Traffic::new();
    let site = Site::new(store, &format!("retain: 5s\n{}", traffic.config()));
    let (server, mut sizes) = (site.start().await, Vec::new());
    for _ in 0..setting("SECONDS", 300) / 30 {
        traffic.push(&server.url, Load::for_seconds(30).at_rate(2000)).await;
        sizes.push(
            usage::disk_mib(site.postgres.as_ref().map_or(&site.folder, |it| &it.folder).path())
                .round(),
        );
    }
    traffic.drain(&[0, 1]).await;
    println!("{store:?}: MiB on disk after each 30 s at 2,000 a second: {sizes:?}");
}

/// Another client holds a snapshot open, so that Postgres can clean up nothing.
pub async fn snapshot() {
    let traffic = Traffic::new();
    let site = Site::new(Store::Postgres, &traffic.config());
    let server = site.start().await;
    let p95_of_30_seconds = async || {
        traffic.push(&server.url, Load::for_seconds(30).at_rate(500)).await;
        let ledger = &mut *traffic.ledger.lock();
        let p95 = ledger.percentile(95);
        ledger.latencies.clear();
        p95
    };
    let mut holder = sqlx::PgConnection::connect(&site.database).await.unwrap();
    sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        .execute(&mut holder)
        .await
        .unwrap();
    let mut held = Vec::new();
    for _ in 0..setting("SECONDS", 180) / 30 {
        held.push(p95_of_30_seconds().await);
    }
    holder.close().await.unwrap();
    let released = p95_of_30_seconds().await;
    traffic.drain(&[0, 1]).await;
    let ledger = traffic.ledger.lock();
    println!(
        "Ack p95 in ms for each 30 s at 500 a second: held {held:.1?}, released {released:.1}; {} refused, none lost",
        ledger.refused
    );
}
