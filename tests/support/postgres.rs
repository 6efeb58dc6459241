use std::{
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// A cluster of its own, with default durability, which the test may crash.
pub struct Postgres {
    pub folder: TempDir,
    pub port: u16,
}

/// A port below the range that the system hands out, so that it is still free after a restart.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    ports
        .take(1000)
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("no free port")
}

/// Postgres and PgBouncer refuse to run as root.
pub fn unprivileged(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    if rustix::process::geteuid().is_root() {
        for path in std::fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().path())
            .chain([folder.to_owned()])
        {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).ok();
        }
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

/// On the path, or where Debian puts it.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|it| it.path().join("bin").join(name))
        .filter(|it| it.exists())
        .max()
        .unwrap_or(name.into())
}

impl Postgres {
    pub fn start() -> Self {
        let postgres = Self::create(tempfile::tempdir().unwrap());
        postgres.up();
        postgres
    }

    pub fn create(folder: TempDir) -> Self {
        let postgres = Self { folder, port: free_port() };
        postgres.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "culvert",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ],
        );
        postgres.configure(&format!(
            "port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''",
            postgres.port
        ));
        postgres
    }

    pub fn configure(&self, settings: &str) {
        let path = self.folder.path().join("data/postgresql.conf");
        std::fs::write(&path, format!("{}\n{settings}\n", std::fs::read_to_string(&path).unwrap()))
            .unwrap();
    }

    /// Refuses connections without TLS from now on.
    pub fn require_tls(&self, certificate: &str, key: &str) {
        for (name, text) in [("server.crt", certificate), ("server.key", key)] {
            let path = self.folder.path().join(name);
            std::fs::write(&path, text).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o600)).unwrap();
        }
        std::fs::write(
            self.folder.path().join("data/pg_hba.conf"),
            "hostssl all all 127.0.0.1/32 trust\n",
        )
        .unwrap();
        self.configure("ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'");
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://culvert@127.0.0.1:{port}/postgres")
    }

    pub fn up(&self) {
        self.run("pg_ctl", &["-D", "data", "-l", "log", "-w", "start"]);
    }

    /// Starts it again with a library preloaded.
    pub fn restart_with(&self, library: &Path) {
        self.crash();
        let mut start = unprivileged(program("pg_ctl"), self.folder.path());
        assert!(
            start
                .args(["-D", "data", "-l", "log", "-w", "start"])
                .env("LD_PRELOAD", library)
                .output()
                .unwrap()
                .status
                .success()
        );
    }

    /// Ends it with no checkpoint, so that it must recover from its log.
    pub fn crash(&self) {
        self.run("pg_ctl", &["-D", "data", "-m", "immediate", "-w", "stop"]);
    }

    /// Statements that make Culvert's schema again, with bytes as readable as they can be.
    pub fn dump(&self) -> String {
        let mut dump = Command::new(program("pg_dump"));
        dump.args(["--schema=culvert", "--inserts", "--no-owner", &self.url()]);
        let output = dump.env("PGOPTIONS", "-c bytea_output=escape").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let is_sql = |line: &&str| !line.is_empty() && !line.starts_with(['-', '\\']);
        text.lines().filter(is_sql).flat_map(|line| [line, "\n"]).collect()
    }

    pub fn pid(&self) -> u32 {
        let file = std::fs::read_to_string(self.folder.path().join("data/postmaster.pid")).unwrap();
        file.lines().next().unwrap().parse().unwrap()
    }

    fn run(&self, name: &str, arguments: &[&str]) {
        let output = unprivileged(program(name), self.folder.path()).args(arguments).output();
        let output = output
            .unwrap_or_else(|error| panic!("cannot run {name}; is Postgres installed? {error}"));
        let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        assert!(
            output.status.success(),
            "{name}: {}{log}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let mut stop = unprivileged(program("pg_ctl"), self.folder.path());
        stop.args(["-D", "data", "-m", "immediate", "-w", "stop"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .ok();
    }
}
