//! The standard workload, on the bare proxy and on each store in turn.

use tokio::time::Instant;

use crate::{
    setting,
    support::*,
    traffic::{Load, Traffic},
    usage,
};

/// Delivered a second, p50 and p99 of the ack in ms, CPU µs a message, and peak MiB.
type Figures = [f64; 5];

/// `pids` starts with the server's, whose memory is measured. All count towards the CPU.
pub async fn measure(traffic: &Traffic, url: &str, pids: &[u32]) -> Figures {
    let cpu = || pids.iter().map(|pid| usage::cpu(*pid)).sum::<std::time::Duration>();
    let (cpu_before, started) = (cpu(), Instant::now());
    traffic.push(url, Load::for_seconds(setting("SECONDS", 10))).await;
    traffic.drain(&[0, 1]).await;
    let (seconds, ledger) = (started.elapsed().as_secs_f64(), &mut *traffic.ledger.lock());
    assert_eq!((ledger.refused, ledger.repeats, ledger.taken), (0, [0, 0], [ledger.acked; 2]));
    let (count, micros) = (ledger.acked as f64, (cpu() - cpu_before).as_micros() as f64);
    [
        count / seconds,
        ledger.percentile(50),
        ledger.percentile(99),
        micros / count,
        usage::peak_mib(pids[0]),
    ]
}

async fn bare_proxy() -> Figures {
    let (traffic, port) = (Traffic::new(), free_port());
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    let proxy = command
        .args(["bare-proxy", &port.to_string()])
        .args(&traffic.urls)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually("the proxy", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
    measure(&traffic, &format!("127.0.0.1:{port}"), &[proxy.id().unwrap()]).await
}

pub async fn culvert(store: Store) -> Figures {
    let traffic = Traffic::new();
    let site = Site::new(store, &traffic.config());
    let server = site.start().await;
    let pids: Vec<_> =
        [server.pid()].into_iter().chain(site.postgres.as_ref().map(Postgres::pid)).collect();
    let figures = measure(&traffic, &server.url, &pids).await;
    let acked = traffic.ledger.lock().acked;
    server.until_count("delivered", acked).await;
    figures
}

pub async fn compare(stores: &[Store]) {
    let (rounds, mut runs) = (setting("ROUNDS", 3), vec![Vec::new(); 1 + stores.len()]);
    for _ in 0..rounds {
        runs[0].push(bare_proxy().await);
        for (store, runs) in stores.iter().zip(&mut runs[1..]) {
            runs.push(culvert(*store).await);
        }
    }
    let median = |runs: &[Figures], column: usize| {
        let mut values: Vec<_> = runs.iter().map(|figures| figures[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    println!(
        "Medians of {rounds}; every acknowledged message reached both receivers exactly once.\n"
    );
    println!(
        "| | Delivered/s | x bare proxy | Ack p50 ms | Ack p99 ms | CPU µs/message | Peak MiB |\n|---|---|---|---|---|---|---|"
    );
    let names = ["Bare proxy".to_owned()]
        .into_iter()
        .chain(stores.iter().map(|store| format!("{store:?}")));
    for (name, own) in names.zip(&runs) {
        let [rate, p50, p99, cpu, peak] = std::array::from_fn(|column| median(own, column));
        println!(
            "| {name} | {rate:.0} | {:.2} | {p50:.1} | {p99:.1} | {cpu:.0} | {peak:.0} |",
            rate / median(&runs[0], 0)
        );
    }
}
