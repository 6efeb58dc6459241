use super::Rig;
use crate::support::*;

fn batch(numbers: std::ops::Range<usize>) -> String {
    let event = |n| json!({"specversion": "1.0", "id": format!("e{n}"), "source": "s", "type": "t", "data": {"n": n}});
    Value::from_iter(numbers.map(event)).to_string()
}

#[tokio::test]
async fn handshakes_are_answered_and_not_stored() {
    let grid = Rig::new("event_grid: { token: secret }").await;
    let validation = r#"[{"id":"1","eventType":"Microsoft.EventGrid.SubscriptionValidationEvent","data":{"validationCode":"c"}}]"#;
    let reply = grid.server.send("POST", "/push/orders?token=secret", &[], validation).await;
    assert_eq!(reply.expect(200), json!({"validationResponse": "c"}));
    assert_eq!(grid.server.send("OPTIONS", "/push/orders", &[], "").await.status, 401);

    let events = Rig::new("cloudevents: { token: secret }").await;
    for (rig, path) in [(&grid, "/push/orders?token=secret"), (&events, "/push/orders")] {
        let reply = rig
            .server
            .send("OPTIONS", path, &[("webhook-request-origin", "example.test")], "")
            .await;
        assert_eq!(
            (reply.status, &reply.headers["webhook-allowed-origin"]),
            (200, &"example.test".parse().unwrap())
        );
        assert_eq!(rig.counts().await["accepted"], 0);
        assert_eq!(rig.server.send("GET", path, &[], "").await.headers["allow"], "POST, OPTIONS");
    }
    events.server.send("POST", "/push/orders?access_token=secret", &[], "[]").await.expect(200);
}

#[tokio::test]
async fn each_event_of_a_batch_is_deduped_and_a_bad_one_stands_alone() {
    let rig = Rig::new("cloudevents: { public: true }").await;
    assert_eq!(
        rig.post(&[], batch(0..5000)).await.expect(200)["items"].as_array().unwrap().len(),
        5000
    );
    let mixed = batch(4999..5001).replace(']', r#",{"id":"x"},7]"#);
    let reply = rig
        .post(&[("content-type", "application/cloudevents-batch+json")], mixed)
        .await
        .expect(200);
    assert_eq!(
        [&reply["items"][0]["status"], &reply["items"][1]["status"]],
        ["duplicate", "accepted"]
    );
    assert_eq!(rig.counts().await["dead"], 2);
    rig.sink.assert_each_once(5001);
    rig.post(&[], batch(0..10_001)).await.expect_problem(413, "at most 10000");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_batch_is_stored_whole_or_not_at_all() {
    use sqlx::Connection;
    let mut database = String::new();
    let rig = Rig::with(Store::Postgres, "event_grid: { public: true }", |site, config| {
        database = site.database.clone();
        config
    })
    .await;
    let refuse_one = "ALTER TABLE culvert.messages ADD CHECK (1 / (sender_id <> 'e4500')::int = 1)";
    sqlx::raw_sql(refuse_one)
        .execute(&mut sqlx::PgConnection::connect(&database).await.unwrap())
        .await
        .unwrap();
    let (refused, taken) =
        tokio::join!(rig.post(&[], batch(10..5010)), rig.post(&[], batch(0..10)));
    assert_eq!((refused.status, taken.status), (503, 200));
    assert_eq!(rig.counts().await["accepted"], 10);
}
