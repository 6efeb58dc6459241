//! A channel with no server and no database: `cargo run --example library`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use culvert::{Channel, DeadLetterStore, Destination, MemoryStore, StepError};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    id: u32,
    cents: u64,
    paid: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Invoice {
    order: u32,
    cents: u64,
}

/// Stands in for a client of a service that is down at first.
#[derive(Clone, Default)]
struct Billing {
    up: Arc<AtomicBool>,
}

impl Billing {
    async fn send(&self, invoice: Invoice) -> Result<(), StepError> {
        if !self.up.load(Ordering::Relaxed) {
            return Err(StepError::transient("billing is down"));
        }
        println!("billed {invoice:?}");
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (billing, store) = (Billing::default(), MemoryStore::new());
    let client = billing.clone();
    let channel = Channel::builder("orders")
        .filter("paid-only", |cx| Ok(cx.content::<Order>()?.paid))
        .transform("invoice", |cx| {
            cx.content().map(|Order { id, cents, .. }| Invoice { order: id, cents })
        })
        .destination(Destination::new("billing", async move |cx| client.send(cx.content()?).await))
        .destination(Destination::sync("archive", |cx| {
            println!("archived {:?}", cx.content::<Invoice>()?);
            Ok(())
        }))
        .dead_letters(store.clone())
        .build()?;

    let unpaid = channel.execute(&Order { id: 1, cents: 900, paid: false }).await?;
    println!("dropped by {:?}", unpaid.record().dropped_by());
    if let Err(error) = channel.execute(&Order { id: 2, cents: 2500, paid: true }).await {
        println!("{error}");
    }

    billing.up.store(true, Ordering::Relaxed);
    while let Some(letter) = store.retrieve("orders").await? {
        // The archive already has it, and is skipped.
        println!("replay: {:?}", channel.replay(letter).await?.record().status());
    }
    Ok(())
}
