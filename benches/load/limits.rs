//! Each default limit at its edge and past it. The server is killed if it outgrows the cap.

use std::{
    collections::BTreeSet,
    io::Write,
    time::{Duration, Instant},
};

use bytes::Bytes;

use crate::{support::*, usage};

const CAP_MIB: f64 = 1024.0;
const CONFIG: &str = "channels:
  orders:
    source: { http: { public: true } }
    processors: [{ name: work, transform: 'if .spin? // false then [repeat(1)] elif .grow? // false then \"x\" * 1e10 else . end' }]
    destinations: &nowhere { out: { when: 'false', log: {} } }
  events: { source: { cloudevents: { public: true } }, destinations: *nowhere }";

struct Trial {
    name: &'static str,
    channel: &'static str,
    header: (&'static str, String),
    body: Bytes,
    copies: usize,
    statuses: &'static [u16],
}

fn trials() -> Vec<Trial> {
    let trial = |name, body: Vec<u8>, copies, statuses| Trial {
        name,
        channel: "orders?wait=50s",
        header: ("x-note", String::new()),
        body: body.into(),
        copies,
        statuses,
    };
    let list =
        |item: &str, bytes: usize| format!("[{}0]", item.repeat(bytes / item.len())).into_bytes();
    let order = r#"{"sku":"PART-1","name":"A part from the catalogue","qty":1},"#;
    let nested = |depth| ("[".repeat(depth) + &"]".repeat(depth)).into_bytes();
    let batch = |name, count: usize, statuses| {
        let events = (0..count)
            .map(|n| json!({"id": n.to_string(), "source": name, "type": "t", "data": {"n": n}}));
        Trial {
            channel: "events",
            ..trial(name, Value::from_iter(events).to_string().into(), 4, statuses)
        }
    };
    let head = |name, bytes, statuses| Trial {
        header: ("x-note", "x".repeat(bytes)),
        ..trial(name, b"{}".into(), 100, statuses)
    };
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    bomb.write_all(&vec![b' '; 1 << 20]).unwrap();
    vec![
        trial("3 MiB bodies", list(order, 3 << 20), 20, &[200]),
        trial("31 MiB bodies", list(order, 31 << 20), 20, &[200, 503]),
        trial("31 MiB of tiny values", list("[1],", 31 << 20), 20, &[200, 503]),
        trial("33 MiB bodies", list(order, 33 << 20), 20, &[413]),
        Trial {
            header: ("content-encoding", "gzip".into()),
            ..trial("10 GiB in gzip", bomb.finish().unwrap().repeat(10 << 10), 4, &[413, 503])
        },
        trial("128 levels", nested(128), 100, &[200]),
        trial("a million levels", nested(1_000_000), 20, &[400]),
        batch("10,000 events a batch", 10_000, &[200]),
        batch("100,000 events a batch", 100_000, &[413]),
        head("60 KB heads", 60_000, &[200]),
        head("600 KB heads", 600_000, &[431]),
        trial("an endless expression", br#"{"spin":true}"#.into(), 20, &[200]),
        trial("a 10 GB string", br#"{"grow":true}"#.into(), 20, &[200]),
    ]
}

async fn capped<T>(server: &Culvert, work: impl Future<Output = T>) -> T {
    let watch = async {
        while usage::peak_mib(server.pid()) < CAP_MIB {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! { done = work => done, () = watch => panic!("more than {CAP_MIB} MiB") }
}

pub async fn run(store: Store) {
    let mut site = Site::new(store, CONFIG);
    site.variables.push(("RUST_LOG", "culvert::server=info".into()));
    println!("| {store:?} | At once | Answers | Time | Peak MiB |\n|---|---|---|---|---|");
    for Trial { name, channel, header, body, copies, statuses } in trials() {
        let (server, started) = (site.start().await, Instant::now());
        let (path, headers) = (format!("/push/{channel}"), [(header.0, &*header.1)]);
        let sends = (0..copies).map(|_| server.try_send("POST", &path, &headers, body.clone()));
        // A sender that is still writing when it is refused may see only the connection close.
        let replies = capped(&server, futures_util::future::join_all(sends)).await;
        let (answers, time) =
            (BTreeSet::from_iter(replies.iter().flatten().map(|it| it.status)), started.elapsed());
        assert!(
            !answers.is_empty() && answers.iter().all(|it| statuses.contains(it)),
            "{name}: {answers:?}"
        );
        capped(&server, server.until_count("pending", 0)).await;
        println!(
            "| {name} | {copies} | {answers:?} | {time:.1?} | {:.0} |",
            usage::peak_mib(server.pid())
        );
        server.stop().await;
    }
    rlimit::increase_nofile_limit(1 << 20).unwrap();
    let (server, mut idle) = (site.start().await, Vec::new());
    for _ in 0..10_000 {
        idle.push(
            tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap(),
        );
    }
    let (started, status) = (Instant::now(), capped(&server, server.push("{}")).await.status);
    println!(
        "| a push beside 10,000 idle connections | 1 | {status} | {:.1?} | {:.0} |",
        started.elapsed(),
        usage::peak_mib(server.pid())
    );
}
