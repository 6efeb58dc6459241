//! Clear, restore, purge, export and import.

use crate::support::*;

on_both_stores!(
    a_clear_is_undoable_and_a_purge_is_not,
    letters_move_from_sqlite_to_another_store_without_loss,
    an_imported_letter_is_found_by_a_key_that_another_has
);

async fn a_clear_is_undoable_and_a_purge_is_not(store: Store) {
    let (a, b) = (
        Sink::answering(400).await,
        Sink::with(|it| if it.json()["n"] == 0 { Answer::Hang } else { Answer::Status(200) }).await,
    );
    let site = Site::new(store, &channel(&format!("key: .n\n{}", two(&a, &b))));
    let server = site.start().await;
    server.push_numbers(0..6).await;
    server.until_count("dead", 6).await;
    server.until("channels/orders", "/destinations/b/delivered", 5).await;
    assert_eq!(
        server.api("DELETE", "dead-letters?where=.n%3E2&reason=noise", "").await.expect(200)["cleared"],
        3
    );
    assert_eq!(
        [
            server.items("dead-letters").await.len(),
            server.items("dead-letters?trash=true").await.len()
        ],
        [3, 3]
    );
    assert_eq!(server.post("dead-letters/restore?key=5").await["restored"], 1);
    a.answer(200);
    let restored = server.items("dead-letters?key=5").await[0]["id"].as_str().unwrap().to_owned();
    let history = server.post(&format!("dead-letters/{restored}/replay")).await["history"].take();
    assert_eq!(
        [&history[0]["action"], &history[0]["reason"], &history[1]["action"]],
        ["clear", "noise", "restore"]
    );

    assert_eq!(
        server.api("DELETE", "dead-letters?all=true&purge=true", "").await.expect(200)["cleared"],
        5
    );
    assert_eq!(server.post("dead-letters/restore?all=true").await["restored"], 0);
    // The purge touched only the dead delivery of the message that is still on its way.
    assert_eq!(server.items("messages?key=0").await[0]["status"], "pending");
    b.answer(200);
    assert_eq!(server.until_count("cleared", 5).await["accepted"], 6);
    b.assert_each_once(6);
    for (table, rows) in [("messages", 1), ("deliveries", 0), ("contexts", 0)] {
        assert_eq!(site.count_rows(table).await, rows, "{table}");
    }
}

async fn letters_move_from_sqlite_to_another_store_without_loss(store: Store) {
    let (a, b) = (Sink::with(|_| Answer::saying(504, "é\0")).await, Sink::answering(200).await);
    let steps = "key: .n\nprocessors: [{ name: big, set: { big: .big } }, { name: check, filter: .n + 1 > 0 }]";
    let config = channel(&format!("{steps}\n{}", two(&a, &b)))
        .replace("' } }", "' }, retry: { attempts: 1 } }");
    let (from, to) = (Site::new(Store::Sqlite, &config), Site::new(store, &config));
    let (old, new) = (from.start().await, to.start().await);
    let bodies = [
        &b"\xef\xbb\xbf{ \"n\": 0,\r\n\"big\": 1234567890123456789012.0 }"[..],
        br#"{"n": "x"}"#,
        br#"{"n": 2}"#,
    ];
    for (key, body) in bodies.into_iter().enumerate() {
        old.send("POST", "/push/orders?wait=50s", &[("idempotency-key", &format!("k{key}"))], body)
            .await
            .expect(200);
    }
    old.api("POST", "dead-letters/latest/replay", r#"{"patch": ".n = 3", "reason": "why"}"#)
        .await
        .expect(200);
    let export = old.api("GET", "dead-letters/export", "").await.text();
    assert_eq!(export.lines().count(), 3);
    // Tools such as jq 1.6 read every number as a float.
    let numbers = export.split([':', ',', '}']).filter_map(|it| it.parse::<i64>().ok());
    assert!(numbers.map(i64::unsigned_abs).max().unwrap() < 1 << 53, "{export}");

    let broken = format!("{}\n{{\"version\": 1", export.lines().next().unwrap());
    new.api("POST", "dead-letters/import", broken).await.expect_problem(400, "line 2");
    let from_windows: Vec<u8> = format!("\u{feff}\r\n{}", export.replace('\n', "\r\n\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(
        new.api("POST", "dead-letters/import", from_windows).await.expect(200),
        json!({"imported": 2, "skipped": 1})
    );
    assert_eq!((a.count(), b.count()), (3, 2));
    for letter in old.items("dead-letters").await {
        let path = format!("dead-letters/{}", letter["id"].as_str().unwrap());
        let mut moved = new.get(&path).await;
        assert_eq!(moved["history"].as_array_mut().unwrap().pop().unwrap()["action"], "import");
        assert_eq!(moved, old.get(&path).await);
        assert_eq!(
            new.api("GET", &format!("{path}/body"), "").await.body,
            old.api("GET", &format!("{path}/body"), "").await.body
        );
    }
    assert_eq!(new.get("causes").await, old.get("causes").await);
    assert_eq!(
        new.send("POST", "/push/orders", &[("idempotency-key", "k2")], bodies[2]).await.expect(200)
            ["status"],
        "duplicate"
    );

    a.answer(200);
    new.run_job("dead-letters/replay?key=0", "").await;
    let sent = a.received();
    assert_eq!((&sent[3].body, sent[3].key(), b.count()), (&sent[0].body, sent[0].key(), 2));
}

async fn an_imported_letter_is_found_by_a_key_that_another_has(store: Store) {
    let site = Site::new(store, &one(&Sink::answering(422).await, ""));
    let server = site.start().await;
    let push = async || {
        server.send("POST", "/push/orders?wait=50s", &[("idempotency-key", "k")], "{}").await.id()
    };
    push().await;
    let export = server.api("GET", "dead-letters/export", "").await.body;
    server.api("DELETE", "dead-letters?all=true&purge=true", "").await.expect(200);
    let newer = push().await;
    server.api("POST", "dead-letters/import", export).await.expect(200);
    assert_eq!((server.items("dead-letters?key=k").await.len(), push().await), (2, newer));
}
