//! The standard workload, drained from each kind of queue.

use culvert::QueueMessage;
use futures_util::StreamExt;
use tokio::time::Instant;

use crate::{setting, shape::Shape, standard, support::*, traffic::Traffic, usage};

pub async fn run(store: Store) {
    let [pushed, ..] = standard::culvert(store, Shape::STANDARD).await;
    println!(
        "| {store:?} | Delivered/s | x HTTP push | Peak MiB | One more, ms |\n|---|---|---|---|---|\n| HTTP push | {pushed:.0} | 1.00 | | |"
    );
    for kind in [Kind::RabbitMq, Kind::Nats, Kind::Redis, Kind::IronMq, Kind::Sqs] {
        // moto slows down with the length of its queue.
        let count = if kind == Kind::Sqs { 500 } else { setting("EVENTS", 100_000) };
        let (broker, traffic) = (Broker::start(kind).await, Traffic::new());
        broker.create("orders").await;
        let (queue, event) = (broker.queue("orders"), traffic.shape.event());
        let push = async |_| queue.push(QueueMessage::new(traffic.owe(&event))).await.unwrap();
        futures_util::stream::iter(0..count)
            .for_each_concurrent(if kind == Kind::Sqs { 4 } else { 128 }, push)
            .await;
        let mut site = Site::new(
            store,
            &traffic.config().replace("http: { public: true }", &broker.yaml("orders")),
        );
        site.variables.extend(Broker::AWS.map(|(name, value)| (name, value.to_owned())));
        let server = site.start().await;
        let started = Instant::now();
        traffic.drain(&[0, 1]).await;
        let rate = count as f64 / started.elapsed().as_secs_f64();
        server.until_count("pending", 0).await;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        let idle = Instant::now();
        push(0).await;
        traffic.drain(&[0, 1]).await;
        let (latency, peak) = (idle.elapsed().as_millis(), usage::peak_mib(server.pid()));
        assert_eq!(traffic.ledger.lock().repeats, [0, 0]);
        println!("| {kind:?} | {rate:.0} | {:.2} | {peak:.0} | {latency} |", rate / pushed);
    }
}
