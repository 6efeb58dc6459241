//! What holds for every queue under the server.

use std::collections::BTreeSet;

use culvert::QueueMessage;

use crate::support::*;

pub fn site(store: Store, config: &str) -> Site {
    let mut site = Site::new(store, config);
    site.variables.extend(Broker::AWS.map(|(name, value)| (name, value.to_owned())));
    site
}

pub async fn all(broker: &mut Broker) {
    a_kill_in_mid_batch_loses_nothing(broker).await;
    it_is_a_destination_and_its_outage_shows(broker).await;
}

async fn a_kill_in_mid_batch_loses_nothing(broker: &Broker) {
    let count = if broker.kind == Kind::Sqs { 300 } else { 3000 };
    broker.create("kills").await;
    let (queue, sink) = (broker.queue("kills"), Sink::answering(200).await);
    fill(&*queue, 0..count).await;
    queue.push(QueueMessage::new("{not JSON")).await.unwrap();
    let site = site(Store::Sqlite, &fed_by(&broker.yaml("kills"), &sink));
    for part in 1..=3 {
        let server = site.start().await;
        sink.wait_for(part * count / 6).await;
        server.kill().await;
    }
    let server = site.start().await;
    let arrived = async || (BTreeSet::from_iter(sink.numbers()).len() == count).then_some(());
    eventually("every message", arrived).await;
    let letter = server.until("dead-letters/latest", "/failures/0/stage", "decode").await;
    assert_eq!(
        server
            .api("GET", &format!("dead-letters/{}/body", letter["id"].as_str().unwrap()), "")
            .await
            .body,
        "{not JSON"
    );
    eventually("the acknowledgements", async || {
        (broker.unacknowledged("kills").await == 0).then_some(())
    })
    .await;
    let accepted = server.until_count("pending", 0).await["accepted"].take();
    // These were published to RabbitMQ with no id.
    assert!(accepted == count + 1 || broker.kind == Kind::RabbitMq, "{accepted}");
    server.stop().await;
    assert_eq!(broker.unacknowledged("kills").await, 0);
}

async fn it_is_a_destination_and_its_outage_shows(broker: &mut Broker) {
    broker.create("relay").await;
    let (sink, queue) = (Sink::answering(200).await, broker.yaml("relay"));
    let pulling = fed_by(&queue, &sink).replace("channels:\n  orders:", "  pulled:");
    let site = site(
        Store::Sqlite,
        &(channel(&format!(
            "destinations: {{ queue: {{ {queue}, retry: {{ max_delay: 1s }} }} }}"
        )) + &pulling),
    );
    let server = site.start().await;
    let exact = r#"{ "n":0, "big":123456789012345678901234567890, "é":"\u00e9" }"#;
    assert_eq!(server.push_and_wait(exact).await.expect(200)["status"], "delivered");
    assert_eq!(sink.wait_for(1).await[0].body, exact);

    broker.down().await;
    let outage = async || server.get("channels/pulled").await["source"].get("outage").cloned();
    let shown = eventually("the outage", outage).await;
    let waiting = format!("messages/{}", server.push(r#"{"n":1}"#).await.id());
    let failed = async || {
        Some(server.get(&waiting).await)
            .filter(|it| it["destinations"]["queue"]["last_error"].is_string())
    };
    let shown = format!("{shown}{}", eventually("a failed send", failed).await);
    broker.up().await;
    eventually("the message", async || sink.numbers().contains(&1).then_some(())).await;
    eventually("the recovery", async || outage().await.is_none().then_some(())).await;
    assert!(!(shown + &server.log()).contains("marker"));
}
