//! The standard workload, on the bare proxy and on each store in turn.

use tokio::time::Instant;

use crate::{
    setting,
    shape::Shape,
    support::*,
    surroundings,
    traffic::{Load, Traffic},
    usage,
};

/// Delivered a second, p50 and p99 of the ack in ms, CPU µs a message, and peak MiB.
pub type Figures = [f64; 5];

/// `pids` starts with the server's, whose memory is measured. All count towards the CPU.
pub async fn measure(traffic: &Traffic, url: &str, pids: &[u32]) -> Figures {
    let cpu = || pids.iter().map(|pid| usage::cpu(*pid)).sum::<std::time::Duration>();
    let (cpu_before, started) = (cpu(), Instant::now());
    let (Shape { connections, destinations, .. }, load) =
        (traffic.shape, Load::for_seconds(setting("SECONDS", 10)));
    let receivers = &[0, 1][..destinations.min(2)];
    traffic.push(url, Load { connections, ..load }).await;
    traffic.drain(receivers).await;
    let (seconds, ledger) = (started.elapsed().as_secs_f64(), &mut *traffic.ledger.lock());
    assert_eq!((ledger.refused, ledger.repeats), (0, [0, 0]));
    assert!(receivers.iter().all(|which| ledger.taken[*which] == ledger.acked));
    let (count, micros) = (ledger.acked as f64, (cpu() - cpu_before).as_micros() as f64);
    [
        count / seconds,
        ledger.percentile(50),
        ledger.percentile(99),
        micros / count,
        usage::peak_mib(pids[0]),
    ]
}

pub async fn bare_proxy(shape: Shape) -> Figures {
    let (traffic, port) = (Traffic::of(shape), free_port());
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    let proxy = command
        .args(["bare-proxy", &port.to_string()])
        .args(&traffic.urls[..2])
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually("the proxy", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
    measure(&traffic, &format!("127.0.0.1:{port}"), &[proxy.id().unwrap()]).await
}

pub async fn culvert(store: Store, shape: Shape) -> Figures {
    let mut traffic = Traffic::of(shape);
    let mut site = Site::new(store, &traffic.config());
    let _cable = surroundings::arrange(&mut site, &mut traffic).await;
    let servers = futures_util::future::join_all((0..shape.nodes).map(|_| site.start())).await;
    let pids: Vec<_> =
        servers.iter().map(Culvert::pid).chain(site.postgres.as_ref().map(Postgres::pid)).collect();
    let urls = servers.iter().map(|it| it.url.clone()).collect::<Vec<_>>().join(" ");
    let scrape = async {
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            servers[0].metrics().await;
        }
    };
    tokio::select! { figures = measure(&traffic, &urls, &pids) => figures, never = scrape, if shape.scraped => never }
}

pub fn median(runs: &[Figures], column: usize) -> f64 {
    let mut values: Vec<_> = runs.iter().map(|figures| figures[column]).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub async fn compare(stores: &[Store], shape: Shape) {
    let (rounds, mut runs) = (setting("ROUNDS", 5), vec![Vec::new(); 1 + stores.len()]);
    for _ in 0..rounds {
        runs[0].push(bare_proxy(shape).await);
        for (store, runs) in stores.iter().zip(&mut runs[1..]) {
            runs.push(culvert(*store, shape).await);
        }
    }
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
