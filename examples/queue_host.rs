//! Handlers fed from a queue, with no server: `cargo run --example queue_host`.
//!
//! For a real broker, put `Redis::new(…)`, `Sqs::new(…)` or another in the place of the `MemoryQueue`.

use std::time::Duration;

use culvert::{
    Channel, Consumer, Destination, MemoryQueue, MemoryStore, Queue, QueueHost, QueueMessage,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u64,
    total: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let large_orders = Channel::builder("large-orders")
        .filter("large", |cx| Ok(cx.content::<Order>()?.total >= 1000))
        .destination(Destination::sync("sales", |cx| {
            println!("sales hears of order {}", cx.content::<Order>()?.id);
            Ok(())
        }))
        .dead_letters(MemoryStore::new())
        .build()?;

    let queue = MemoryQueue::new();
    let orders = Consumer::<Order>::new(queue.clone())
        .with_concurrency(4)
        .on_error(|error| eprintln!("{error}"));
    let host = QueueHost::new()
        .consumer(orders)
        .handle(async |order: Order| {
            println!("billing order {}", order.id);
            Ok(())
        })
        .handler::<Order>(large_orders)
        .start()?;

    for order in [Order { id: 1, total: 25 }, Order { id: 2, total: 2500 }] {
        queue.push(QueueMessage::json(&order)?).await?;
    }
    queue.drained().await;
    host.stop(Duration::from_secs(20)).await;
    Ok(())
}
