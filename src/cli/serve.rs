//! `culvert serve`.

use super::{ConfigFile, Failure, logging};
use crate::server::Server;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// The host and port to listen on, in place of the config's
    #[arg(long, env = "CULVERT_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    /// sqlite://FILE or postgres://…, in place of the config's
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Reload the config whenever it changes
    #[arg(long)]
    watch: bool,
    /// Refuse to start unless a database is named
    #[arg(long, env = "CULVERT_REQUIRE_DATABASE")]
    require_database: bool,
    /// How log lines are written; RUST_LOG chooses which
    #[arg(long, env = "CULVERT_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: logging::Format,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    logging::start(arguments.log_format);
    // The usual soft limit of 1,024 files is less than limits.connections.
    rlimit::increase_nofile_limit(1 << 20).ok();
    let mut server = Server::builder().config_file(arguments.file.config);
    if let Some(address) = arguments.listen {
        server = server.listen(address);
    }
    if let Some(url) = arguments.database {
        server = server.database(url);
    }
    if arguments.watch {
        server = server.watch();
    }
    if arguments.require_database {
        server = server.require_database();
    }
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        // One core is left to the database's thread, heavy expressions and the kernel.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        runtime.worker_threads((cores - 1).max(1));
    }
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async { server.build().await?.run().await });
    // A thread that is stuck on a dead disk must not keep the process alive.
    runtime.shutdown_background();
    Ok(result?)
}
