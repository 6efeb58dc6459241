//! `Channel::execute` in process, against the same work in a plain function.

use std::{hint::black_box, time::Instant};

use culvert::{Channel, Content, Destination, Format};
use serde_json::{Value, json};

use crate::shape::Shape;

fn reshape(event: &Value) -> Value {
    json!({"event_id": event["id"], "kind": event["type"], "email": event["user"]["email"], "items": event["items"]})
}

pub async fn run() {
    let receiver = |name| {
        Destination::new(name, async |cx| {
            black_box(cx.message().content().bytes());
            Ok(())
        })
    };
    let channel = Channel::builder("orders")
        .transform("reshape", |cx| Ok(reshape(&cx.content()?)))
        .destination(receiver("a"))
        .destination(receiver("b"))
        .build()
        .unwrap();
    for (bytes, count) in [(200, 200_000), (1000, 100_000), (5_000_000, 20)] {
        let (head, tail) = Shape { bytes, ..Shape::STANDARD }.event();
        let (content, started) = (Content::new(Format::Json, head + &tail, None), Instant::now());
        for _ in 0..count {
            black_box(
                serde_json::to_vec(&reshape(&serde_json::from_slice(content.bytes()).unwrap()))
                    .unwrap(),
            );
        }
        let (plain, started) = (started.elapsed() / count, Instant::now());
        for _ in 0..count {
            channel.execute(content.clone()).await.unwrap();
        }
        println!(
            "{bytes} B: {:.1?} a message; a plain function takes {plain:.1?}",
            started.elapsed() / count
        );
    }
}
