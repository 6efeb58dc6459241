//! The `channel` and `postgres` destinations.

use sqlx::Connection;

use crate::support::*;

async fn a_message_is_handed_on_once_through_kills(store: Store) {
    let sink = Sink::answering(200).await;
    let next = format!(
        "  next:\n    dedupe: .missing\n    destinations: {{ out: {{ http: {{ url: '{}' }} }} }}\n",
        sink.url
    );
    let site = Site::new(store, &(channel("destinations: { on: { channel: next } }") + &next));
    for round in 0..3 {
        let server = site.start().await;
        server.push_numbers(round * 300..(round + 1) * 300).await;
        server.kill().await;
    }
    let server = site.start().await;
    server.until_count("delivered", 900).await;
    assert_eq!(
        server.until("channels/next", "/counts/pending", 0).await["counts"]["delivered"],
        900
    );
    assert_eq!(server.send("POST", "/push/next", &[], "{}").await.status, 404);
}

on_both_stores!(a_message_is_handed_on_once_through_kills);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn values_are_bound_as_the_types_that_postgres_expects() {
    let postgres = Postgres::start();
    let statement = "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, $6, $7)";
    let parameters = "[.id, .total, .note, .at, .paid, .tags, .]";
    let settings =
        format!("url: '{}', statement: '{statement}', parameters: {parameters}", postgres.url());
    let site = Site::new(
        Store::Sqlite,
        &channel(&format!("destinations: {{ db: {{ postgres: {{ {settings} }} }} }}")),
    );
    let server = site.start().await;
    let order = r#"{"id":9007199254740993,"total":0.10,"note":"'); DROP TABLE orders; -- $1","at":"2027-01-01T01:00:00+01:00","paid":true,"tags":["a,b"]}"#;
    server.push_and_wait(order).await;
    assert!(
        server.get("dead-letters/latest").await["failures"][0]["error"]
            .as_str()
            .unwrap()
            .contains("does not exist")
    );

    let connect = async || sqlx::PgConnection::connect(&postgres.url()).await.unwrap();
    let table = "CREATE TABLE orders (id bigint PRIMARY KEY, total numeric, note text, at timestamptz, paid bool, tags text[], whole jsonb)";
    sqlx::raw_sql(table).execute(&mut connect().await).await.unwrap();
    assert_eq!(server.post("dead-letters/latest/replay").await["status"], "delivered");
    for (body, status) in [(order, "dead"), (r#"{"id":"x"}"#, "dead"), (r#"{"id":2}"#, "delivered")]
    {
        assert_eq!(server.push_and_wait(body).await.expect(200)["status"], status, "{body}");
    }
    postgres.crash();
    let waiting = format!("messages/{}", server.push(r#"{"id":3}"#).await.id());
    postgres.up();
    server.until(&waiting, "/status", "delivered").await;
    let rows = "SELECT concat_ws('|', id, total, note, at AT TIME ZONE 'UTC', paid, tags[1], whole->'id') FROM orders ORDER BY id";
    let rows: Vec<String> = sqlx::query_scalar(rows).fetch_all(&mut connect().await).await.unwrap();
    assert_eq!(
        rows,
        [
            "2|2",
            "3|3",
            "9007199254740993|0.10|'); DROP TABLE orders; -- $1|2027-01-01 00:00:00|t|a,b|9007199254740993"
        ]
    );
}
