//! Several nodes on one Postgres.

use std::time::Duration;

use futures_util::future::join_all;

use crate::{order::assert_in_order, support::*};

async fn three(site: &Site) -> Vec<Culvert> {
    join_all([site.start(), site.start(), site.start()]).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn nodes_that_start_together_and_restart_in_turn_deliver_everything_once() {
    let (a, b) = (Sink::answering(200).await, Sink::answering(200).await);
    let site = Site::new(
        Store::Postgres,
        &channel(&two(&a, &b)).replacen("' } }", "' }, delay: 100ms }", 1),
    );
    let mut nodes = three(&site).await;
    for round in 0..3 {
        // Every message goes to every node, which must agree on one copy.
        for n in round * 100..(round + 1) * 100 {
            let (key, body) = (n.to_string(), json!({"n": n}).to_string());
            let headers = [("idempotency-key", key.as_str())];
            let replies = join_all(
                nodes.iter().map(|it| it.send("POST", "/push/orders", &headers, body.clone())),
            )
            .await;
            assert_eq!(
                replies.iter().filter(|it| it.expect(200)["status"] == "accepted").count(),
                1
            );
        }
        nodes.remove(0).stop().await;
        nodes.push(site.start().await);
    }
    let counts = nodes[0].until_count("delivered", 300).await;
    assert_eq!([&counts["accepted"], &counts["duplicates"]], [300, 600]);
    a.assert_each_once(300);
    b.assert_each_once(300);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_frozen_node_is_taken_over_and_fenced_and_then_joins_again() {
    let sink = Sink::with(|_| Answer::Hang).await;
    let site = Site::new(Store::Postgres, &one(&sink, "concurrency: 2, timeout: 1h"));
    let (frozen, other) = (site.start().await, site.start().await);
    frozen.push_numbers(0..20).await;
    sink.wait_for(2).await;
    frozen.freeze();
    sink.answer(200);
    other.until_count("delivered", 20).await;

    frozen.signal(Signal::CONT);
    eventually("the node to join again", async || {
        frozen.log().contains("joined again").then_some(())
    })
    .await;
    frozen.push_numbers(20..30).await;
    assert_eq!(other.until_count("delivered", 30).await["accepted"], 30);
    assert_eq!(sink.count(), 32);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn order_pause_and_rate_hold_over_all_nodes() {
    let (a, b) = (Sink::answering(200).await, Sink::answering(200).await);
    let config = channel(&two(&a, &b))
        .replacen("' } }", "' }, order_by: .key }", 1)
        .replace("' } }", "' }, rate: 60 }");
    let site = Site::new(Store::Postgres, &config);
    site.start().await.post("channels/orders/destinations/b/pause").await;
    let nodes = three(&site).await;
    for n in 0..240 {
        nodes[n % 3].push(json!({"key": n % 4, "n": n}).to_string()).await.expect(200);
    }
    a.wait_for(240).await;
    assert_in_order(&a);
    assert_eq!(b.count(), 0);
    nodes[1].post("channels/orders/destinations/b/resume").await;
    nodes[0].until_count("delivered", 240).await;
    let sent = b.received();
    assert!(sent[239].at - sent[0].at >= Duration::from_millis(3500));
    a.assert_each_once(240);
    b.assert_each_once(240);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_node_with_an_older_config_keeps_what_it_does_not_know() {
    let (a, b) = (Sink::answering(200).await, Sink::with(|_| Answer::Hang).await);
    let site = Site::new(Store::Postgres, &one(&a, ""));
    let old = site.start().await;
    site.configure(&format!("shutdown_grace: 0s\n{}", channel(&two(&a, &b))));
    let new = site.start().await;
    new.push_numbers(0..10).await;
    old.until("channels/orders", "/destinations/a/delivered", 10).await;
    new.stop().await;
    old.until("channels/orders", "/destinations/b/pending", 10).await;
    b.answer(200);
    site.start().await.until_count("delivered", 10).await;
    a.assert_each_once(10);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres and PgBouncer"]
async fn through_pgbouncer_it_works_or_says_what_to_set() {
    let sink = Sink::answering(200).await;
    let mut site = Site::new(Store::Postgres, &one(&sink, "order_by: .n % 3"));
    let program = ["/usr/sbin/pgbouncer", "pgbouncer"]
        .into_iter()
        .find(|it| std::path::Path::new(it).exists())
        .unwrap_or("pgbouncer");
    let program = std::env::var("PGBOUNCER").unwrap_or(program.into());
    let version = String::from_utf8(
        std::process::Command::new(&program).arg("--version").output().unwrap().stdout,
    )
    .unwrap();
    let tracks_statements = version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= 21;
    let set_to = |statements| {
        if tracks_statements {
            format!("max_prepared_statements = {statements}")
        } else {
            String::new()
        }
    };
    let mut delivered = 0;
    for (mode, statements, works) in
        [("transaction", 0, false), ("transaction", 200, tracks_statements), ("session", 0, true)]
    {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let ini = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=culvert\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n{}",
            site.postgres().port,
            set_to(statements),
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), ini).unwrap();
        let mut command = tokio::process::Command::from(unprivileged(&program, folder.path()));
        let _pooler =
            command.args(["--quiet", "pgbouncer.ini"]).kill_on_drop(true).spawn().unwrap();
        eventually("PgBouncer", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok())
            .await;
        site.database = Postgres::url_at(port);
        match Culvert::start(site.command()).await {
            Err(log) => assert!(!works && log.contains("max_prepared_statements"), "{mode}: {log}"),
            Ok(server) => {
                assert!(works, "{mode} was not refused");
                server.push_numbers(delivered..delivered + 100).await;
                delivered += 100;
                server.until_count("delivered", delivered).await;
                server.stop().await;
            }
        }
    }
    sink.assert_each_once(delivered as u64);
}
