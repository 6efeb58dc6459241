//! The standard workload with one thing changed at a time.

use std::time::Duration;

use crate::{setting, shape::Shape, standard, support::Store};

const S: Shape = Shape::STANDARD;

fn cases() -> Vec<(&'static str, Shape)> {
    vec![
        ("standard", S),
        ("1 connection", Shape { connections: 1, ..S }),
        ("1,024 connections", Shape { connections: 1024, ..S }),
        ("random text", Shape { random_text: true, ..S }),
        ("200 B", Shape { bytes: 200, ..S }),
        ("25 KB", Shape { bytes: 25_000, ..S }),
        ("25 KB of random text", Shape { bytes: 25_000, random_text: true, ..S }),
        ("5 MB, 8 connections", Shape { bytes: 5_000_000, connections: 8, ..S }),
        ("1 destination", Shape { destinations: 1, ..S }),
        ("20 destinations", Shape { destinations: 20, ..S }),
        ("1,000 channels", Shape { channels: 1000, ..S }),
        ("no jq", Shape { jq: false, ..S }),
        ("random Idempotency-Key", Shape { keys: true, ..S }),
        ("GitHub's 10 KB, open", Shape { bytes: 10_000, signs: true, ..S }),
        ("GitHub's 10 KB, signed", Shape { bytes: 10_000, ..Shape::SIGNED }),
        ("wait", Shape { query: "?wait=30s", ..S }),
        ("order_by", Shape { settings: "order_by: '.id[-3:]'", ..S }),
        ("in_doubt: hold", Shape { settings: "in_doubt: hold", ..S }),
        (
            "in_doubt: hold, concurrency 512",
            Shape { settings: "in_doubt: hold, concurrency: 512", ..S },
        ),
        ("TLS", Shape { tls: true, ..S }),
        ("metrics scraped each second", Shape { scraped: true, ..S }),
        (
            "receivers that take 100 ms, concurrency 1,024",
            Shape { receiver_time: Duration::from_millis(100), settings: "concurrency: 1024", ..S },
        ),
        ("2 ms a sync", Shape { slow_sync: true, ..S }),
        ("database 1 ms away", Shape { distant_database: true, ..S }),
        ("3 nodes", Shape { nodes: 3, ..S }),
        ("signed, empty store", Shape::SIGNED),
        (
            "signed, 10 million receipts",
            Shape { receipts: setting("RECEIPTS", 10_000_000), ..Shape::SIGNED },
        ),
    ]
}

/// `CASES` chooses by parts of names, with `|` between them.
pub async fn run(stores: &[Store]) {
    let wanted = std::env::var("CASES").unwrap_or_default();
    let mut cases = cases();
    cases.retain(|(name, _)| wanted.split('|').any(|it| name.contains(it)));
    let (rounds, mut runs) =
        (setting("ROUNDS", 1), vec![vec![Vec::new(); 1 + stores.len()]; cases.len()]);
    println!("| | Bare proxy/s | then for each of {stores:?}: x bare proxy | Peak MiB |");
    for round in 1..=rounds {
        for ((name, shape), runs) in cases.iter().zip(&mut runs) {
            // The proxy gets the same traffic, and always does the standard work.
            let Shape { connections, bytes, random_text, signs, keys, receiver_time, .. } = *shape;
            let traffic =
                Shape { connections, bytes, random_text, signs, keys, receiver_time, ..S };
            runs[0].push(standard::bare_proxy(traffic).await);
            let proxy = standard::median(&runs[0], 0);
            let mut row = format!("| {name} | {proxy:.0} |");
            for (store, runs) in stores.iter().zip(&mut runs[1..]) {
                if *store == Store::Sqlite && (shape.nodes > 1 || shape.distant_database) {
                    row += " | |";
                    continue;
                }
                runs.push(standard::culvert(*store, *shape).await);
                row += &format!(
                    " {:.2} | {:.0} |",
                    standard::median(runs, 0) / proxy,
                    standard::median(runs, 4)
                );
            }
            if round == rounds {
                println!("{row}");
            }
        }
    }
}
