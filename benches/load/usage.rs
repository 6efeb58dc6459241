//! What processes have used, from Linux's `/proc`.

use std::time::Duration;

fn read(pid: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// Of the process and its children, living or dead.
pub fn cpu(pid: u32) -> Duration {
    let stat = read(pid, "stat");
    let after_name = stat.rsplit(')').next().unwrap();
    let ticks: u64 = after_name
        .split_whitespace()
        .skip(11)
        .take(4)
        .map(|it| it.parse::<u64>().unwrap())
        .sum::<u64>();
    let children = read(pid, &format!("task/{pid}/children"));
    Duration::from_millis(ticks * 10)
        + children.split_whitespace().map(|it| cpu(it.parse().unwrap())).sum::<Duration>()
}

pub fn peak_mib(pid: u32) -> f64 {
    let status = read(pid, "status");
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The files under `path`, leaving out Postgres's write-ahead log, which has its own bound.
pub fn disk_mib(path: &std::path::Path) -> f64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(it) if it.is_dir() && entry.file_name() != "pg_wal" => disk_mib(&entry.path()),
        it => it.map_or(0.0, |it| it.len() as f64 / f64::from(1 << 20)),
    };
    std::fs::read_dir(path).into_iter().flatten().flatten().map(size).sum()
}
