//! What keeps the store small: `retain`, `keep_bodies` and checkpoints.

use crate::support::*;

on_both_stores!(
    finished_messages_go_and_the_rest_stay,
    what_expired_long_before_a_start_goes,
    without_bodies_only_receipts_stay
);

async fn finished_messages_go_and_the_rest_stay(store: Store) {
    let mut attempts = std::collections::HashMap::new();
    let sink = Sink::with(move |it| {
        match (
            it.json()["n"].as_u64(),
            attempts.entry(it.body.clone()).and_modify(|it| *it += 1).or_insert(1),
        ) {
            (Some(_), 3) => Answer::Status(200),
            (Some(_), _) => Answer::Status(429),
            _ if it.json()["wait"] == true => {
                Answer::Full(429, vec![("retry-after", "3600".into())], String::new())
            }
            _ => Answer::Status(400),
        }
    })
    .await;
    let site = Site::new(store, &format!("retain: 5s\n{}", one(&sink, "retry: { delay: 1ms }")));
    let server = site.start().await;
    let pending = server.push(r#"{"wait": true}"#).await.id();
    let (dead, replayed) =
        (server.push_and_wait("{}").await.id(), server.push_and_wait("{ }").await.id());
    server.push_numbers(0..1000).await;
    server.until_count("delivered", 1000).await;

    let mut pushed = 1000;
    let newest =
        format!("messages/{}", server.items("messages?limit=1").await[0]["id"].as_str().unwrap());
    eventually("pruning, with pushes going on", async || {
        server.push_numbers(pushed..pushed + 1).await;
        pushed += 1;
        (server.api("GET", &newest, "").await.status == 404).then_some(())
    })
    .await;
    server.until_count("delivered", pushed).await;
    sink.answer(200);
    server.post(&format!("dead-letters/{replayed}/replay")).await;
    // Its time counts from its end, so the messages that finished before it go no later.
    eventually("the replayed one to go", async || {
        (server.api("GET", &format!("messages/{replayed}"), "").await.status == 404).then_some(())
    })
    .await;
    let left = server.items("messages").await;
    assert_eq!(
        left.iter().map(|it| it["id"].as_str().unwrap()).collect::<Vec<_>>(),
        [dead, pending]
    );
    assert_eq!(server.until_count("delivered", pushed + 1).await["accepted"], pushed + 3);
    assert_eq!(
        site.count_rows(
            "outcomes WHERE message_id NOT IN (SELECT message_id FROM culvert.deliveries)"
        )
        .await,
        0
    );
    assert_eq!(site.count_rows("contexts").await, 2);
}

async fn what_expired_long_before_a_start_goes(store: Store) {
    let site = Site::new(store, &channel(LOG));
    let server = site.start().await;
    server.push_numbers(0..600).await;
    server.until_count("delivered", 600).await;
    server.stop().await;
    let month = (30 * 86_400_000_i64) << 22;
    for (table, id) in [("messages", "id"), ("outcomes", "message_id")] {
        site.query_number(&format!(
            "UPDATE culvert.{table} SET {id} = {id} - {month} RETURNING id"
        ))
        .await;
    }
    site.query_number("UPDATE culvert.outcomes SET late = FALSE RETURNING id").await;

    let server = site.start().await;
    server.push_and_wait("{}").await;
    eventually("them to go", async || (site.count_rows("messages").await == 1).then_some(())).await;
}

async fn without_bodies_only_receipts_stay(store: Store) {
    let sink = Sink::with(|it| Answer::Status(if it.json()["n"] == 0 { 400 } else { 200 })).await;
    let site = Site::new(
        store,
        &one(&sink, "").replace("    destinations", "    keep_bodies: false\n    destinations"),
    );
    let server = site.start().await;
    let dead = server.push_and_wait(r#"{"n": 0}"#).await.id();
    let push = async || {
        server.send("POST", "/push/orders", &[("idempotency-key", "k")], r#"{"n": 1}"#).await
    };
    let message = format!("messages/{}", push().await.id());
    let receipt = eventually("the body to go", async || {
        Some(server.get(&message).await).filter(|it| it.get("original").is_none())
    })
    .await;
    assert_eq!(receipt["destinations"]["a"]["attempts"][0]["http_status"], 200);
    assert_eq!(push().await.expect(200)["status"], "duplicate");
    assert_eq!(
        server.get(&format!("dead-letters/{dead}")).await["original"]["content"],
        json!({"n": 0})
    );
}

#[tokio::test]
async fn sqlites_log_is_copied_before_a_commit_has_to() {
    let site =
        Site::new(Store::Sqlite, &channel("destinations: { out: { when: 'false', log: {} } }"));
    let server = site.start().await;
    server.push(format!("{}1", " ".repeat(8 << 20))).await.expect(200);
    let size = || site.path("data/culvert.db").metadata().unwrap().len();
    eventually("a checkpoint", async || (size() > 8 << 20).then_some(())).await;
}
