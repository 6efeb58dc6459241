//! The `http` source.

use crate::support::*;

on_both_stores!(
    a_repeated_key_is_stored_once,
    keys_old_and_new_outlast_a_kill,
    a_key_whose_hash_another_has_is_no_duplicate,
    odd_keys_cannot_wedge_the_writer,
    waiting_gives_the_outcome
);

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_nothing_is_stored() {
    let site = Site::new(Store::Sqlite, &format!("limits: {{ body: 1MiB }}\n{}", channel(LOG)));
    let server = site.start().await;
    server.push("{\n  \"a\": tru }").await.expect_problem(400, "line 2, column 8");
    server.push("").await.expect_problem(400, "line 1, column 1");
    server.push(&b"\"caf\xe9\""[..]).await.expect_problem(400, "not valid UTF-8");
    server.push("[".repeat(129) + &"]".repeat(129)).await.expect_problem(400, "limits.depth");
    server.push("[".repeat(1_000_000)).await.expect_problem(400, "limits.depth");
    server.push(vec![b' '; 8 << 20]).await.expect_problem(413, "limits.body");
    server
        .send("POST", "/push/orders", &[("transfer-encoding", "chunked")], vec![b' '; 2 << 20])
        .await
        .expect_problem(413, "limits.body");
    server.send("POST", "/push/ordres", &[], "{}").await.expect_problem(404, "no channel");
    server
        .send("POST", "/push/orders?wiat=1s", &[], "{}")
        .await
        .expect_problem(400, "unknown parameter");
    server
        .send("POST", "/push/orders?wait=soon", &[], "{}")
        .await
        .expect_problem(400, "not a duration");
    server.send("GET", "/push/orders", &[], "").await.expect_problem(405, "method");
    server.send("GET", "/nowhere", &[], "").await.expect_problem(404, "no such route");
    assert_eq!(server.get("channels/orders").await["counts"]["accepted"], 0);
    server.push("[".repeat(128) + &"]".repeat(128)).await.expect(200);
}

#[tokio::test]
async fn an_answer_says_close_only_if_the_body_was_not_read() {
    let site = Site::new(Store::Sqlite, &channel(LOG));
    let server = site.start().await;
    for (method, path, body, status, closes) in [
        ("PUT", "/push/orders", "{}", 405, true),
        ("POST", "/push/ordres", "{}", 404, true),
        ("POST", "/nowhere", "{}", 404, true),
        ("POST", "/api/v1/reload", "{}", 401, true),
        ("GET", "/healthz", "{}", 200, true),
        ("GET", "/nowhere", "", 404, false),
        ("POST", "/push/orders", "{", 400, false),
        ("POST", "/push/orders", "{}", 200, false),
    ] {
        let reply = server.send(method, path, &[], body).await;
        let said = reply.headers.get("connection").is_some_and(|it| it == "close");
        assert_eq!((reply.status, said), (status, closes), "{method} {path} {body}");
    }
}

#[tokio::test]
async fn a_token_is_required_and_never_stored() {
    let config = channel(LOG).replace("public: true", "token: [old-s3cret, 'new+s3cret']");
    let site = Site::new(Store::Sqlite, &config);
    let server = site.start().await;
    server.push("{}").await.expect_problem(401, "token");
    for wrong in ["Bearer old-s3cre", "Bearer ", "old-s3cret", &format!("Bearer {ADMIN_TOKEN}")] {
        server
            .send("POST", "/push/orders", &[("authorization", wrong)], "{}")
            .await
            .expect_problem(401, "token");
    }
    let headers = [
        ("Authorization", "bearer old-s3cret"),
        ("Cookie", "id=s3cret"),
        ("X-Api-Key", "s3cret"),
        ("X-Hub-Signature-256", "s3cret"),
        ("X-Original-Uri", "/push/orders?token=s3cret"),
        ("X-Event", "paid"),
    ];
    let by_header = server.send("POST", "/push/orders", &headers, "{}").await.id();
    let by_query =
        server.send("POST", "/push/orders?token=new+s3cret", &headers[1..], "{}").await.id();
    for id in [by_header, by_query] {
        let message = server.get(&format!("messages/{id}")).await;
        assert_eq!(message["original"]["metadata"]["headers"]["x-event"], "paid");
        assert!(!message.to_string().contains("s3cret"), "{message}");
    }
    assert!(!server.log().contains("s3cret"));
}

async fn a_repeated_key_is_stored_once(store: Store) {
    let sink = Sink::answering(200).await;
    let site = Site::new(
        store,
        &channel(&format!("destinations: {{ a: {{ http: {{ url: '{}' }} }} }}", sink.url)),
    );
    let server = site.start().await;
    let push = async |server: &Client, key: &str, body: &'static str| {
        server.send("POST", "/push/orders", &[("Idempotency-Key", key)], body).await
    };
    let replies = futures_util::future::join_all((0..40).map(|_| push(&server, "e-1", "{}"))).await;
    assert_eq!(replies.iter().filter(|it| it.expect(200)["status"] == "accepted").count(), 1);
    assert!(replies.iter().all(|it| it.id() == replies[0].id()));
    server.until_count("delivered", 1).await;

    server.stop().await;
    let server = site.start().await;
    assert_eq!(
        push(&server, "e-1", "{}").await.expect(200),
        json!({"id": replies[0].id(), "status": "duplicate"})
    );
    push(&server, "e-1", "[]").await.expect_problem(422, "another body");
    assert_eq!(push(&server, "e-2", "{}").await.expect(200)["status"], "accepted");
    let counts = server.until_count("delivered", 2).await;
    assert_eq!(
        (&counts["accepted"], &counts["duplicates"], sink.count()),
        (&json!(2), &json!(41), 2)
    );
    assert_eq!(server.items("messages?key=e-1").await[0]["id"], replies[0].id());
}

/// On SQLite, the old ones are filed by then and the new ones are not.
async fn keys_old_and_new_outlast_a_kill(store: Store) {
    let site = Site::new(store, &channel(&format!("dedupe: .n\n{LOG}")));
    let (mut server, mut pushed) = (site.start().await, 0);
    eventually("some keys to leave the unfiled", async || {
        // Slowly, since a burst is left to pile up.
        server.push_numbers(pushed..pushed + 10).await;
        pushed += 10;
        let moved =
            store == Store::Postgres || site.count_rows("unfiled_senders").await < pushed as i64;
        moved.then_some(())
    })
    .await;
    for key in [0, pushed - 1] {
        server.kill().await;
        server = site.start().await;
        assert_eq!(server.items(&format!("messages?key={key}")).await.len(), 1);
        assert_eq!(
            server.push(format!(r#"{{"n":{key}}}"#)).await.expect(200)["status"],
            "duplicate"
        );
    }
    server.push_numbers(0..pushed + 1).await;
    let counts = server.get("channels/orders").await["counts"].take();
    assert_eq!([&counts["accepted"], &counts["duplicates"]], [pushed + 1, pushed + 2]);
}

async fn a_key_whose_hash_another_has_is_no_duplicate(store: Store) {
    let site = Site::new(store, &channel(LOG));
    let server = site.start().await;
    let push =
        async || server.send("POST", "/push/orders", &[("Idempotency-Key", "e-1")], "{}").await;
    push().await.expect(200);
    site.query_number("UPDATE culvert.messages SET sender_id = 'other' RETURNING id").await;

    let second = push().await;
    assert_eq!(second.expect(200)["status"], "accepted");
    server.until_count("delivered", 2).await;
    assert_eq!(server.items("messages?key=e-1").await[0]["id"], second.id());
}

async fn odd_keys_cannot_wedge_the_writer(store: Store) {
    let site = Site::new(store, &channel(&format!("key: .id.value\ndedupe: .id.value\n{LOG}")));
    let server = site.start().await;
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(20_000).collect();
    for key in [
        json!(long),
        json!("a\0b"),
        json!("'; DROP TABLE messages; -- ?"),
        json!({"a": 1}),
        json!(4711),
    ] {
        let body = json!({"id": {"value": key}});
        assert_eq!(server.push(body.to_string()).await.expect(200)["status"], "accepted");
        assert_eq!(server.push(format!("{body} ")).await.expect(200)["status"], "duplicate");
    }
    for keyless in ["{}", "{}", r#"{"id": 1}"#, r#"{"id": 1}"#] {
        assert_eq!(server.push(keyless).await.expect(200)["status"], "accepted");
    }
    server.until_count("delivered", 9).await;
    assert_eq!(server.items(&format!("messages?key={long}")).await.len(), 1);
    assert_eq!(server.items("messages?channel=orders&key=4711").await[0]["key"], "4711");
}

async fn waiting_gives_the_outcome(store: Store) {
    let sink = Sink::with(|it| {
        it.json()["answer"].as_u64().map_or(Answer::Hang, |it| Answer::saying(it as u16, "why"))
    })
    .await;
    let config = channel(&format!(
        "processors: [{{ name: tag, set: {{ tier: '\"gold\"' }} }}, {{ name: wanted, filter: .answer != 0 }}]
destinations: {{ a: {{ http: {{ url: '{}' }} }}, b: {{ when: 'false', log: {{}} }} }}",
        sink.url
    ));
    let site = Site::new(store, &config);
    let server = site.start().await;
    let reply = server.push_and_wait(r#"{"answer": 422}"#).await;
    let destinations = json!({"a": {"status": "dead"}, "b": {"status": "skipped"}});
    assert_eq!(
        reply.expect(200),
        json!({"id": reply.id(), "status": "dead", "destinations": destinations})
    );
    assert_eq!(server.push_and_wait(r#"{"answer": 0}"#).await.expect(200)["status"], "dropped");
    let pending = server.send("POST", "/push/orders?wait=50ms", &[], "{}").await.expect(200);
    assert_eq!(
        (&pending["status"], &pending["destinations"]["a"]["status"]),
        (&json!("pending"), &json!("pending"))
    );
    for _first_and_duplicate in 0..2 {
        let reply = server
            .send(
                "POST",
                "/push/orders?wait=50s",
                &[("idempotency-key", "k")],
                r#"{"answer": 200}"#,
            )
            .await;
        assert_eq!(reply.expect(200)["status"], "delivered");
    }

    server.kill().await;
    site.configure(&config.replace("public: true", "public: true, reply_with_context: true"));
    let server = site.start().await;
    let reply = server.push_and_wait(r#"{"answer": 422}"#).await.expect(200);
    assert_eq!(reply["failures"][0]["error"], "HTTP 422: why");
    let reply = server.push_and_wait(r#"{"answer": 200}"#).await.expect(200);
    assert_eq!(reply["context"]["properties"], json!({"tier": "gold"}));
}
