use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use super::{Client, DEADLINE, Postgres};

pub const ADMIN_TOKEN: &str = "admin-token-for-tests";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Sqlite,
    Postgres,
}

/// A folder with a config, and a database, on which servers start and stop.
pub struct Site {
    pub folder: TempDir,
    pub postgres: Option<Postgres>,
    pub database: String,
    pub variables: Vec<(&'static str, String)>,
}

impl Site {
    pub fn new(store: Store, config: &str) -> Self {
        let (folder, postgres) =
            (tempfile::tempdir().unwrap(), (store == Store::Postgres).then(Postgres::start));
        let file = format!("sqlite://{}/data/culvert.db", folder.path().display());
        let database = postgres.as_ref().map_or(file, Postgres::url);
        let site = Self { folder, postgres, database, variables: Vec::new() };
        site.configure(config);
        site
    }

    pub fn configure(&self, config: &str) {
        std::fs::write(self.path("culvert.yaml"), config).unwrap();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// For the servers that start from now on. It needs libfaketime.
    pub fn shift_clock(&mut self, seconds: i64) {
        self.variables.extend([
            ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1".into()),
            ("FAKETIME", format!("{seconds:+}")),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ]);
    }

    pub fn postgres(&self) -> &Postgres {
        self.postgres.as_ref().unwrap()
    }

    /// Looks behind the API, at `from`: a table and any conditions.
    pub async fn count_rows(&self, from: &str) -> i64 {
        self.query_number(&format!("SELECT count(*) FROM culvert.{from}")).await
    }

    pub async fn query_number(&self, query: &str) -> i64 {
        use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, query_scalar};
        let number = match self.postgres {
            Some(_) => {
                query_scalar(AssertSqlSafe(query))
                    .fetch_one(&mut PgConnection::connect(&self.database).await.unwrap())
                    .await
            }
            None => {
                let query = query_scalar(AssertSqlSafe(query.replace("culvert.", "")));
                query.fetch_one(&mut SqliteConnection::connect(&self.database).await.unwrap()).await
            }
        };
        number.unwrap()
    }

    /// Everything in the database, as text.
    pub fn stored(&self) -> String {
        let file = |name: &str| std::fs::read(self.path(name)).unwrap_or_default();
        let files = || [file("data/culvert.db"), file("data/culvert.db-wal")].concat();
        self.postgres
            .as_ref()
            .map_or_else(|| String::from_utf8_lossy(&files()).into(), Postgres::dump)
    }

    /// The binary, in this folder, with nothing from the caller's environment.
    pub fn command(&self) -> Command {
        self.prepare(Command::new(env!("CARGO_BIN_EXE_culvert")))
    }

    /// Ignores the signal that comes with [`Culvert::set_disk_full`], which a real full disk does not send.
    pub fn command_that_survives_a_full_disk(&self) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap '' XFSZ; exec \"$0\"", env!("CARGO_BIN_EXE_culvert")]);
        self.prepare(shell)
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).env_clear().kill_on_drop(true);
        command.env("CULVERT_ADMIN_TOKEN", ADMIN_TOKEN).env("DATABASE_URL", &self.database);
        command
            .env("CULVERT_LISTEN", "127.0.0.1:0")
            .env("CULVERT_LOG_FORMAT", "json")
            .envs(self.variables.clone());
        command
    }

    /// Runs a command to its end, and gives whether it succeeded and all that it wrote.
    pub async fn run(&self, arguments: &[&str]) -> (bool, String) {
        let output = self.command().args(arguments).stdin(Stdio::null()).output().await.unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    pub async fn start(&self) -> Culvert {
        Culvert::start(self.command())
            .await
            .unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }
}

/// A running server, killed on drop.
pub struct Culvert {
    child: Child,
    client: Client,
    log: Arc<Mutex<String>>,
}

impl Culvert {
    /// Gives the log if it exits instead of listening.
    pub async fn start(mut command: Command) -> Result<Self, String> {
        let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (mut lines, log) = (
            BufReader::new(child.stderr.take().unwrap()).lines(),
            Arc::new(Mutex::new(String::new())),
        );
        let url = loop {
            let Some(line) = timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap() else {
                return Err(log.lock().clone());
            };
            *log.lock() += &format!("{line}\n");
            let event = serde_json::from_str::<serde_json::Value>(&line).unwrap_or_default();
            if event["message"] == "listening" {
                break event["url"].as_str().unwrap().to_owned();
            }
        };
        let kept = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                let mut log = kept.lock();
                if log.len() < 8 << 20 {
                    *log += &format!("{line}\n");
                }
            }
        });
        Ok(Self { child, client: Client::new(&url), log })
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// Returns once every thread has stopped, which on a busy machine is well after the signal.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        let process = WaitId::Pid(Pid::from_raw(self.pid() as i32).unwrap());
        waitid(process, WaitIdOptions::STOPPED).unwrap();
    }

    /// Makes every write to a file fail.
    #[cfg(target_os = "linux")]
    pub fn set_disk_full(&self, full: bool) {
        let limit = rustix::process::Rlimit { current: full.then_some(0), maximum: None };
        rustix::process::prlimit(
            Pid::from_raw(self.pid() as i32),
            rustix::process::Resource::Fsize,
            limit,
        )
        .unwrap();
    }

    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn exited(&mut self) -> ExitStatus {
        timeout(DEADLINE, self.child.wait()).await.unwrap().unwrap()
    }

    /// SIGTERM, which must end it with status 0.
    pub async fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.exited().await.success());
    }
}

impl Deref for Culvert {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Culvert {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the server's exit status: {:?}", self.child.try_wait());
            eprintln!("{}", &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]);
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
