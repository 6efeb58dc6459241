//! The `culvert` command.

mod client;
mod dlq;
mod init;
mod input;
mod jobs;
mod json;
mod logging;
mod send;
mod serve;
mod status;
mod terminal;
mod trial;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::{
    api,
    config::{Config, Steps},
};

use client::Remote;
use terminal::print;

type Failure = Box<dyn std::error::Error>;

/// Receives messages, processes them, delivers them in parallel, and keeps what fails for replay.
///
/// With no command, it serves ./culvert.yaml.
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    after_help = "Example:\n  culvert serve --config culvert.yaml"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Write an example config, with test cases and a schema for your editor
    #[command(after_help = "Example:\n  culvert init && culvert serve")]
    Init(ConfigFile),
    /// Run the server
    #[command(
        after_help = "Example:\n  culvert serve --listen 0.0.0.0:8080 --database postgres://culvert@db/app"
    )]
    Serve(serve::Arguments),
    /// Check a config without starting anything
    #[command(after_help = "Example:\n  culvert check --config staging.yaml")]
    Check(ConfigFile),
    /// Run test cases against the config, offline
    #[command(after_help = "Example:\n  culvert test orders.test.yaml")]
    Test(trial::cases::Arguments),
    /// Post messages to a channel, signed as its sender would sign them
    #[command(after_help = "Example:\n  culvert send orders order.json --dry-run")]
    Send(send::Arguments),
    /// Print the config's JSON Schema
    #[command(after_help = "Example:\n  culvert schema > culvert.schema.json")]
    Schema,
    /// Print the OpenAPI document
    #[command(after_help = "Example:\n  culvert openapi > openapi.json")]
    Openapi,
    /// Show each channel's counts and destinations
    #[command(after_help = "Example:\n  culvert status --json")]
    Status(Remote),
    /// Look at, replay, clear and move dead letters
    #[command(
        after_help = "Example:\n  culvert dlq causes\n\nExit status: 0 done, 1 error, 2 wrong usage, 3 some letters are still dead."
    )]
    Dlq {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: Box<dlq::Command>,
    },
    /// List bulk replays, or follow, pause, resume or cancel one
    #[command(after_help = "Example:\n  culvert jobs resume latest")]
    Jobs(jobs::Arguments),
    /// Print a completion script for your shell
    #[command(after_help = "Example:\n  source <(culvert completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct ConfigFile {
    /// The config file
    #[arg(
        short,
        long,
        env = "CULVERT_CONFIG",
        default_value = "culvert.yaml",
        value_name = "FILE"
    )]
    config: PathBuf,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match cli.command.unwrap_or(Command::Serve(cli.serve)) {
        Command::Serve(arguments) => serve::run(arguments).map(succeeded),
        Command::Check(file) => check(&file).map(succeeded),
        Command::Init(file) => init::run(&file.config).map(succeeded),
        Command::Test(arguments) => as_client(arguments.run()),
        Command::Send(arguments) => as_client(arguments.run()),
        Command::Schema => print(&format!("{:#}", crate::config::schema())).map(succeeded),
        Command::Openapi => api::spec()
            .to_pretty_json()
            .map_err(Failure::from)
            .and_then(|spec| print(&spec))
            .map(succeeded),
        Command::Status(remote) => as_client(status::run(remote)),
        Command::Dlq { remote, command } => as_client(command.run(remote)),
        Command::Jobs(arguments) => as_client(arguments.run()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "culvert", &mut script);
            print(&String::from_utf8_lossy(&script)).map(succeeded)
        }
    };
    result.unwrap_or_else(|error| {
        error.to_string().lines().for_each(|line| terminal::note(&format!("error: {line}")));
        ExitCode::FAILURE
    })
}

fn as_client(
    command: impl Future<Output = Result<ExitCode, Failure>>,
) -> Result<ExitCode, Failure> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

fn load(file: &Path, steps: &Steps) -> Result<Config, Failure> {
    let config = Config::load(file, steps)?;
    if config.channels.is_empty() {
        return Err(format!(
            "{}: there are no `channels`; `culvert init` writes an example",
            file.display()
        )
        .into());
    }
    Ok(config)
}

fn check(ConfigFile { config: file }: &ConfigFile) -> Result<(), Failure> {
    let config = load(file, &Steps::default())?;
    let names: Vec<_> = config.channels.iter().map(|it| it.hosted.channel.name()).collect();

    print(&format!("{} is valid; channels: {}", file.display(), names.join(", ")))
}
