//! Edits, patches and rehearsals.

use crate::support::*;

on_both_stores!(
    an_edit_replaces_the_original_which_is_kept,
    a_rehearsal_sends_and_changes_nothing,
    finished_messages_can_be_run_again
);

async fn an_edit_replaces_the_original_which_is_kept(store: Store) {
    let sink = Sink::with(|it| Answer::Status(if it.json()["qty"] == 1 { 200 } else { 422 })).await;
    let site = Site::new(store, &one(&sink, ""));
    let server = site.start().await;
    let id = server.push_and_wait(r#"{"qty":-1}"#).await.id();
    let replay = format!("dead-letters/{id}/replay");
    server.api("POST", &replay, r#"{"patch": ".qty.x"}"#).await.expect_problem(400, "cannot index");
    for slip in [".qty == 1", ".order"] {
        server
            .api("POST", &replay, json!({"patch": slip}).to_string())
            .await
            .expect_problem(400, "the whole message");
    }
    assert_eq!(
        server
            .api("POST", &replay, r#"{"content": {"qty":0}, "reason": "typo"}"#)
            .await
            .expect(200)["status"],
        "dead"
    );
    server.kill().await;

    let server = site.start().await;
    assert_eq!(server.items("dead-letters?where=.qty%3D%3D0").await.len(), 1);
    assert_eq!(
        server.api("POST", &replay, r#"{"patch": ".qty += 1"}"#).await.expect(200)["status"],
        "delivered"
    );
    assert_eq!(
        sink.received().iter().map(|it| it.json()["qty"].clone()).collect::<Vec<_>>(),
        [-1, 0, 1]
    );
    let message = server.get(&format!("messages/{id}")).await;
    assert_eq!(
        [&message["original"]["content"]["qty"], &message["edit"]["content"]["qty"]],
        [-1, 1]
    );
    let history = message["history"].as_array().unwrap();
    assert_eq!(
        history.iter().map(|it| &it["action"]).collect::<Vec<_>>(),
        ["edit", "replay", "edit", "replay"]
    );
    assert_eq!(history[0]["reason"], "typo");
}

#[tokio::test]
async fn an_edit_keeps_the_channels_format() {
    for (format, original, patch, sent) in [
        ("form", "tag=a&tag=b&n=1", ".n = 2", "tag=a&tag=b&n=2"),
        ("text", "a\n", "ascii_upcase", "A\n"),
        ("bytes", "a", "\"Yg==\"", "b"),
    ] {
        let sink = Sink::answering(400).await;
        let site = Site::new(
            Store::Sqlite,
            &one(&sink, "")
                .replace("    destinations", &format!("    format: {format}\n    destinations")),
        );
        let server = site.start().await;
        server.push_and_wait(original).await;
        server
            .api("POST", "dead-letters/latest/replay", r#"{"content": [1]}"#)
            .await
            .expect_problem(400, "must be");
        server
            .api("POST", "dead-letters/latest/replay", json!({"patch": patch}).to_string())
            .await
            .expect(200);
        let received = sink.received();
        assert_eq!(
            (&received[1].body[..], &received[1].headers["content-type"]),
            (sent.as_bytes(), &received[0].headers["content-type"])
        );
    }
}

async fn a_rehearsal_sends_and_changes_nothing(store: Store) {
    let (a, b) = (Sink::answering(422).await, Sink::answering(200).await);
    let steps = "processors:\n  - { name: wanted, filter: .n >= 0 }\n  - { name: shape, transform: '{n, half: (.n / 2)}' }";
    let config = channel(&format!("{steps}\n{}", two(&a, &b))).replacen(
        "' } }",
        "/v1', headers: { X-Api-Key: '${KEY}', X-Tenant: '${KEY}' } } }",
        1,
    );
    let mut site = Site::new(store, &config);
    site.variables.extend([("KEY", "s3cret-key".into()), ("OTHER", "s3cret-other".into())]);
    let server = site.start().await;
    server.push_numbers(0..9).await;
    server.until("channels/orders", "/destinations/b/delivered", 9).await;
    server.until_count("dead", 9).await;
    let id =
        server.items("dead-letters?where=.n%3D%3D4").await[0]["id"].as_str().unwrap().to_owned();
    let before = server.get(&format!("dead-letters/{id}")).await;
    let rehearse = async |mut body: Value| {
        body["dry_run"] = json!(true);
        let reply =
            server.api("POST", &format!("dead-letters/{id}/replay"), body.to_string()).await;
        assert!(
            !reply.text().contains("s3cret") && !reply.text().contains("S3CRET"),
            "{}",
            reply.text()
        );
        reply.expect(200)["destinations"].take()
    };

    let same = rehearse(json!({})).await;
    assert_eq!(
        [
            &same["a"]["outcome"],
            &same["b"]["outcome"],
            &same["a"]["request"]["headers"]["x-tenant"]
        ],
        ["send", "skipped", "***"]
    );
    assert_eq!(
        (&same["a"]["changes"], &same["a"]["request"]["content"]),
        (&json!([]), &json!({"n": 4, "half": 2}))
    );
    let changes = json!([{"path": ".half", "before": 2, "after": 3}, {"path": ".n", "before": 4, "after": 6}]);
    assert_eq!(rehearse(json!({"patch": ".n = 6"})).await["a"]["changes"], changes);
    assert_eq!(
        rehearse(json!({"content": {"n": -1}})).await["a"],
        json!({"outcome": "dropped", "step": "wanted"})
    );
    assert_eq!(rehearse(json!({"content": {"n": "x"}})).await["a"]["outcome"], "failing");

    let proposed = config
        .replace("/v1", "/v2")
        .replace("X-Tenant", "X-Moved")
        .replace("half: (.n / 2)", r#"leak: ("${KEY}${OTHER}" | ascii_upcase)"#);
    let moved = rehearse(json!({"config": proposed})).await;
    assert_eq!(
        moved["a"]["changes"].as_array().unwrap().iter().map(|it| &it["path"]).collect::<Vec<_>>(),
        [".half", ".leak", "url", "headers"]
    );
    let wrong = json!({"dry_run": true, "config": "chanels: {}"}).to_string();
    server
        .api("POST", "dead-letters/replay?all=true", wrong)
        .await
        .expect_problem(400, "config:1:1");

    let job = server
        .run_job(
            "dead-letters/replay?all=true",
            r#"{"dry_run": true, "patch": ".n |= [1, 1, -1, \"x\"][. % 4]"}"#,
        )
        .await;
    assert_eq!([&job["succeeded"], &job["dropped"], &job["failed"]], [5, 2, 2]);
    assert!(
        job["examples"]["failed"][0]["error"]
            .as_str()
            .unwrap()
            .starts_with("shape: cannot calculate"),
        "{job}"
    );
    assert_eq!(
        (a.count(), b.count(), server.get(&format!("dead-letters/{id}")).await),
        (9, 9, before)
    );
}

async fn finished_messages_can_be_run_again(store: Store) {
    let (a, b) = (Sink::answering(200).await, Sink::answering(200).await);
    let config =
        channel(&format!("processors: [{{ name: mistaken, filter: .n < 10 }}]\n{}", two(&a, &b)));
    let site = Site::new(store, &config.replacen("' } }", "' }, when: .n < 5 }", 1));
    let server = site.start().await;
    server.push_numbers(0..30).await;
    server.until_count("pending", 0).await;
    server.stop().await;

    site.configure(&config.replace("< 10", "< 29"));
    let server = site.start().await;
    server.api("POST", "messages/replay?status=dead", "").await.expect_problem(400, "status");
    server
        .api("POST", "messages/replay?all=true&resend=typo", "")
        .await
        .expect_problem(400, "typo");
    assert_eq!(
        server.run_job("messages/replay?status=dropped", r#"{"dry_run": true}"#).await["succeeded"],
        19
    );
    let job = server.run_job("messages/replay?channel=orders", "").await;
    assert_eq!([&job["total"], &job["succeeded"], &job["dropped"]], [30, 24, 6]);
    a.assert_each_once(29);
    b.assert_each_once(29);
    assert!(
        server
            .items("messages?status=delivered")
            .await
            .iter()
            .all(|it| it.get("dropped_by").is_none())
    );

    b.behave(|_| Answer::Hang);
    let job = server
        .start_job("messages/replay?where=.n%3D%3D3", r#"{"resend": ["b"], "reason": "lost it"}"#)
        .await;
    b.wait_for(30).await;
    server.kill().await;
    b.answer(200);
    let server = site.start().await;
    server.until(&job, "/status", "done").await;
    let counts = server.until_count("delivered", 29).await;
    assert_eq!([&counts["accepted"], &counts["dropped"]], [30, 1]);
    let keys: Vec<_> = b
        .received()
        .iter()
        .filter(|it| it.json()["n"] == 3)
        .map(|it| it.key().to_owned())
        .collect();
    assert!(
        a.count() == 29 && keys.len() == 3 && keys[0] != keys[1] && keys[1] == keys[2],
        "{keys:?}"
    );
}
