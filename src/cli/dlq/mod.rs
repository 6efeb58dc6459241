//! `culvert dlq`.

mod change;
mod look;
mod to_test;
mod transfer;

use std::process::ExitCode;

pub use look::show_rehearsal;

use super::{
    Failure,
    client::{self, Parameters, Remote},
};

/// The exit status when the command ran, but not every letter got through.
pub const STILL_DEAD: u8 = 3;
pub const NO_MATCH: &str =
    "Nothing matches. `culvert dlq causes` lists the channels and causes that have letters.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Group failures by what went wrong
    #[command(after_help = "Example:\n  culvert dlq causes --channel orders --since 2h")]
    Causes(Filter),
    /// List dead letters, newest first
    #[command(after_help = "Example:\n  culvert dlq list --where '.total > 100'")]
    List(look::List),
    /// Show one message, dead or not
    #[command(after_help = "Example:\n  culvert dlq show latest")]
    Show {
        /// An id, or `latest` for the newest dead letter
        #[arg(value_parser = client::id)]
        id: String,
    },
    /// Print a dead letter, redacted, as a case for `culvert test`
    #[command(after_help = "Example:\n  culvert dlq to-test latest >> culvert.test.yaml")]
    ToTest {
        /// An id, or `latest` for the newest dead letter
        #[arg(value_parser = client::id)]
        id: String,
    },
    /// Replay one letter, or all that match
    #[command(
        after_help = "Example:\n  culvert dlq replay --channel orders --patch '.region = \"eu\"' --dry-run"
    )]
    Replay(change::Replay),
    /// Move letters to the trash, for 7 days
    #[command(after_help = "Example:\n  culvert dlq clear --key 4711 --reason 'refunded by hand'")]
    Clear {
        #[command(flatten)]
        choice: change::Choice,
        /// Delete for good, from the trash too
        #[arg(long)]
        purge: bool,
    },
    /// Bring letters back from the trash
    #[command(after_help = "Example:\n  culvert dlq restore --channel orders")]
    Restore(change::Choice),
    /// Write letters as JSON Lines
    #[command(after_help = "Example:\n  culvert dlq export --channel orders -o letters.jsonl")]
    Export(transfer::Export),
    /// Add letters from an export, delivering nothing
    #[command(
        after_help = "Example:\n  culvert dlq import letters.jsonl --url https://culvert.internal"
    )]
    Import(transfer::Import),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub struct Filter {
    #[arg(long)]
    channel: Option<String>,
    /// Failed at this destination; a change then touches only that delivery
    #[arg(long)]
    destination: Option<String>,
    #[arg(long, value_parser = ["decode", "processor", "destination"])]
    stage: Option<String>,
    /// As `culvert dlq causes` shows it
    #[arg(long)]
    cause: Option<String>,
    /// The business key, or the sender's id
    #[arg(long)]
    key: Option<String>,
    /// Failed at or after this: 2h, 2027-01-31 or 2027-01-31T09:30:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Failed at or before this
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Text in the body or in an error
    #[arg(short = 'q', long = "search", alias = "q", value_name = "TEXT")]
    q: Option<String>,
    /// A jq condition on the content
    #[arg(long, value_name = "JQ")]
    r#where: Option<String>,
}

impl Filter {
    fn parameters(self) -> Parameters {
        let Self { channel, destination, stage, cause, key, since, until, q, r#where } = self;
        let first = [
            ("channel", channel),
            ("destination", destination),
            ("stage", stage),
            ("cause", cause),
            ("key", key),
        ];
        given(first.into_iter().chain([
            ("since", since),
            ("until", until),
            ("q", q),
            ("where", r#where),
        ]))
    }
}

fn given(parameters: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Parameters {
    parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn flag(on: bool) -> Option<String> {
    on.then(|| "true".into())
}

impl Command {
    pub async fn run(self, remote: Remote) -> Result<ExitCode, Failure> {
        let client = remote.client()?;
        match self {
            Self::Replay(replay) => return replay.run(&client).await,
            Self::Causes(filter) => look::causes(&client, filter).await?,
            Self::List(list) => list.run(&client).await?,
            Self::Show { id } => {
                let path = if id == "latest" { "dead-letters" } else { "messages" };
                client
                    .show(&client.get(&format!("{path}/{id}"), &[]).await?, look::show_message)?;
            }
            Self::ToTest { id } => to_test::print(super::json::Json(
                &client.get(&format!("dead-letters/{id}"), &[]).await?,
            ))?,
            Self::Clear { choice, purge } => choice.clear(&client, purge).await?,
            Self::Restore(choice) => choice.restore(&client).await?,
            Self::Export(export) => export.run(&client).await?,
            Self::Import(import) => import.run(&client).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
