//! Stores and an export as format 1 wrote them, in `tests/fixtures`. Every later version must open them.
//!
//! `RECORD_FORMAT=1` writes them anew, which is right only while that format is unreleased.

use std::{
    io::{Read, Write},
    path::PathBuf,
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/format-1", name].iter().collect()
}

fn site(store: Store, sink: &Sink) -> Site {
    let url = &sink.url;
    let settings = format!(
        "key: .n
retain: 36500d
processors: [{{ name: wanted, filter: .n != 2 }}, {{ name: count, transform: '.m = .n + 1' }}]
destinations:
  a: {{ http: {{ url: '{url}/a' }} }}
  b: {{ http: {{ url: '{url}/b' }}, order_by: .customer }}"
    );
    Site::new(store, &channel(&settings))
}

async fn push_first(server: &Client) -> Value {
    let key = [("idempotency-key", "first")];
    server.send("POST", "/push/orders", &key, r#"{"n":1,"é":1.10}"#).await.expect(200)
}

/// Leaves messages that are delivered, dropped, dead at a step, dead and edited, blocked, and paused; and a paused job.
async fn record(store: Store, name: &str) {
    let sink = Sink::with(|it| {
        Answer::saying(if it.target == "/b" && it.json()["n"] == 3 { 422 } else { 200 }, "no")
    })
    .await;
    let site = site(store, &sink);
    let server = site.start().await;
    push_first(&server).await;
    for body in [r#"{"n":2}"#, r#"{"n":"x"}"#, r#"{"n":3,"customer":7}"#] {
        server.push_and_wait(body).await;
    }
    let edit = r#"{"patch": ".note = 1", "reason": "a try"}"#;
    server.api("POST", "dead-letters/latest/replay", edit).await.expect(200);
    server.post("channels/orders/destinations/a/pause").await;
    server.push(json!({"n": 4, "customer": 7, "note": "compressed ".repeat(50)}).to_string()).await;
    server.until("channels/orders", "/destinations/b/pending", 1).await;
    let job = server
        .start_job("dead-letters/replay?all=true", r#"{"dry_run": true, "rate": 0.001}"#)
        .await;
    server.until(&job, "/failed", 1).await;
    server.post(&format!("{job}/pause")).await;
    std::fs::create_dir_all(fixture("")).unwrap();
    let export = server.api("GET", "dead-letters/export", "").await.body;
    server.stop().await;
    if store == Store::Postgres {
        return std::fs::write(fixture(name), site.stored()).unwrap();
    }
    std::fs::write(fixture("export.jsonl"), export).unwrap();
    let mut file = sqlx::SqliteConnection::connect(&site.database).await.unwrap();
    sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut file).await.unwrap();
    let mut packed = flate2::write::GzEncoder::new(
        std::fs::File::create(fixture(name)).unwrap(),
        Default::default(),
    );
    packed.write_all(&std::fs::read(site.path("data/culvert.db")).unwrap()).unwrap();
    packed.finish().unwrap();
}

async fn restore(site: &Site, name: &str) {
    let bytes = std::fs::read(fixture(name)).unwrap();
    if site.postgres.is_some() {
        let (script, connection) =
            (String::from_utf8(bytes).unwrap(), PgConnection::connect(&site.database));
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection.await.unwrap()).await.unwrap();
    } else {
        let mut file = Vec::new();
        flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut file).unwrap();
        std::fs::create_dir(site.path("data")).unwrap();
        std::fs::write(site.path("data/culvert.db"), file).unwrap();
    }
}

/// What the server shows of the store, and what it sends once all is mended.
async fn observe(server: &Client, sink: &Sink) -> Value {
    let mut messages = Vec::new();
    for summary in server.items("messages").await {
        messages.push(server.get(&format!("messages/{}", summary["id"].as_str().unwrap())).await);
    }
    let (causes, jobs) = (server.items("causes").await, server.items("jobs").await);
    let lanes = server.get("channels/orders").await["destinations"].take();
    let again = push_first(server).await;
    server.post("channels/orders/destinations/a/resume").await;
    server.post("dead-letters/latest/replay").await;
    let counts = server.until_count("pending", 0).await;
    let mut sent = sink.received();
    sent.sort_by_key(|it| it.target.clone());
    let sent = Vec::from_iter(sent.iter().map(|it| json!([it.target, it.key(), it.json()])));
    json!({"messages": messages, "causes": causes, "jobs": jobs, "lanes": lanes, "again": again, "sent": sent, "counts": counts})
}

/// A later version may show more.
fn assert_covers(found: &Value, pinned: &Value, path: &str) {
    match (found, pinned) {
        (_, Value::Object(fields)) => fields
            .iter()
            .for_each(|(name, it)| assert_covers(&found[name], it, &format!("{path}.{name}"))),
        (Value::Array(all), Value::Array(items)) if all.len() == items.len() => {
            all.iter().zip(items).for_each(|(found, it)| assert_covers(found, it, path));
        }
        _ => assert_eq!(found, pinned, "{path}"),
    }
}

async fn a_store_of_format_1_opens_whole_and_goes_on(store: Store) {
    let (name, expected) = match store {
        Store::Sqlite => ("sqlite.db.gz", fixture("sqlite.json")),
        Store::Postgres => ("postgres.sql", fixture("postgres.json")),
    };
    let recording = std::env::var_os("RECORD_FORMAT").is_some();
    if recording {
        record(store, name).await;
    }
    let sink = Sink::answering(200).await;
    let site = site(store, &sink);
    restore(&site, name).await;
    let found = observe(&*site.start().await, &sink).await;
    if recording {
        std::fs::write(&expected, format!("{found:#}\n")).unwrap();
    }
    assert_eq!(
        [&found["again"]["status"], &found["counts"]["delivered"]],
        [&json!("duplicate"), &json!(3)]
    );
    assert_covers(&found, &serde_json::from_slice(&std::fs::read(expected).unwrap()).unwrap(), "");
}

async fn an_export_of_format_1_is_imported_and_replayed(store: Store) {
    let sink = Sink::answering(200).await;
    let site = site(store, &sink);
    let (server, export) = (site.start().await, std::fs::read(fixture("export.jsonl")).unwrap());
    assert_eq!(server.api("POST", "dead-letters/import", export).await.expect(200)["imported"], 2);
    assert_eq!(server.post("dead-letters/latest/replay").await["status"], "delivered");
    let sent = Vec::from_iter(sink.received().iter().map(|it| json!([it.target, it.json()])));
    assert_eq!(sent, [json!(["/b", {"n": 3, "customer": 7, "note": 1, "m": 4}])]);
}

on_both_stores!(
    a_store_of_format_1_opens_whole_and_goes_on,
    an_export_of_format_1_is_imported_and_replayed
);
