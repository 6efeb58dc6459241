use std::time::Duration;

use crate::support::*;

async fn rig(store: Store, status: u16) -> (IronMock, Sink, Site) {
    let (mock, sink) = (IronMock::start(1).await, Sink::answering(status).await);
    mock.post("my orders", []);
    let settings = format!(
        "url: 'http://127.0.0.1:{}', project: project, queue: my orders, token: {}",
        mock.port(),
        IronMock::TOKEN
    );
    let site = Site::new(store, &fed_by(&format!("ironmq: {{ {settings} }}"), &sink));
    (mock, sink, site)
}

fn numbered(numbers: std::ops::Range<usize>) -> impl Iterator<Item = String> {
    numbers.map(|n| json!({"n": n}).to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_messages_take_few_calls() {
    let (mock, sink, site) = rig(Store::Sqlite, 200).await;
    let ids = mock.post("my orders", numbered(0..10_000));
    let server = site.start().await;
    server.until_count("delivered", 10_000).await;
    eventually("the deletes", async || (mock.len("my orders") == 0).then_some(())).await;
    sink.assert_each_once(10_000);
    assert!(mock.calls() <= 250 && mock.stale_calls() == 0, "{} calls", mock.calls());
    assert_eq!(server.items(&format!("messages?key={}", ids[1])).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute"]
async fn an_idle_minute_takes_few_calls() {
    let (mock, sink, site) = rig(Store::Sqlite, 200).await;
    let _server = site.start().await;
    // The time that passes is what is tested.
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!((2..=4).contains(&mock.calls()), "{} calls", mock.calls());
    mock.post("my orders", numbered(0..1));
    sink.wait_for(1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_message_is_deleted_only_once_it_is_stored() {
    let (mock, _sink, site) = rig(Store::Postgres, 403).await;
    let server = site.start().await;
    mock.post("my orders", numbered(0..1));
    server.until_count("dead", 1).await;
    eventually("the delete", async || (mock.len("my orders") == 0).then_some(())).await;

    site.postgres().crash();
    mock.post("my orders", numbered(1..2));
    eventually("a failed commit", async || server.log().contains("cannot commit").then_some(()))
        .await;
    assert_eq!(mock.len("my orders"), 1);
    site.postgres().up();
    assert_eq!(server.until_count("dead", 2).await["accepted"], 2);
    eventually("the delete", async || (mock.len("my orders") == 0).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the packages of tests/sdk"]
async fn the_official_client_works_with_the_mock() {
    let mock = IronMock::start(1).await;
    let mut python = sdk_command(".venv/bin/python");
    let output = python
        .args(["brokers.py", "ironmq", &mock.port().to_string(), IronMock::TOKEN])
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
