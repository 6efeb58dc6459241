//! Replays, clears and restores. A bulk change says how many letters it means, and asks first.

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::ExitCode,
};

use hyper::Method;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Filter, NO_MATCH, STILL_DEAD, flag, given, look};
use crate::{
    channel::{Content, Format},
    cli::{
        Failure,
        client::{self, Client, Parameters},
        jobs,
        json::Json,
        terminal::{confirm, line},
    },
};

#[derive(clap::Args)]
pub struct Choice {
    /// One letter's id, or `latest`
    #[arg(value_parser = client::id, conflicts_with_all = ["all", "Filter"])]
    id: Option<String>,
    /// Every letter, where no filter is given
    #[arg(long)]
    all: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// For the history
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

/// A bulk choice that has been counted and agreed to.
async fn agreed(
    client: &Client,
    filter: Filter,
    all: bool,
    ask: Option<(&str, &[bool])>,
) -> Result<Parameters, Failure> {
    let mut parameters = filter.parameters();
    if parameters.is_empty() && !all {
        let hint = "give an id, a filter such as --channel, or --all\n";
        clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, hint).exit();
    }
    if let Some((verb, in_trash)) = ask {
        let mut count = 0;
        for trash in in_trash {
            let counted = client
                .get(
                    "dead-letters/count",
                    &[parameters.clone(), given([("trash", flag(*trash))])].concat(),
                )
                .await?;
            count += Json(&counted).number("count");
            // What dies while the question waits was not agreed to.
            parameters.retain(|(name, _)| *name != "until");
            parameters.push(("until", Json(&counted).text("until").to_string()));
        }
        if count > 0 {
            confirm(&format!("{verb} {count} letter{}?", if count == 1 { "" } else { "s" }))?;
        }
    }
    Ok([parameters, given([("all", flag(all))])].concat())
}

async fn latest_in_trash(client: &Client) -> Result<String, Failure> {
    let page =
        client.get("dead-letters", &[("trash", "true".into()), ("limit", "1".into())]).await?;
    Ok(Json(&page).get("items").items().next().ok_or("the trash is empty")?.text("id"))
}

impl Choice {
    pub async fn clear(self, client: &Client, purge: bool) -> Result<(), Failure> {
        let ask: (_, &[_]) =
            if purge { ("Delete for good", &[false, true]) } else { ("Clear", &[false]) };
        let (path, filter) = match self.id {
            Some(id) => (format!("dead-letters/{id}"), Vec::new()),
            None => (
                "dead-letters".into(),
                agreed(client, self.filter, self.all, (!self.yes).then_some(ask)).await?,
            ),
        };
        let parameters =
            [filter, given([("purge", flag(purge)), ("reason", self.reason)])].concat();
        client.show(&client.call(Method::DELETE, &path, &parameters, ()).await?, |reply| {
            match (purge, reply.text("cleared")) {
                (_, count) if count == "0" => line(NO_MATCH),
                (true, count) => line(&format!("Deleted {count}.")),
                (false, count) => {
                    line(&format!("Cleared {count}. For 7 days, `culvert dlq restore` undoes it."))
                }
            }
        })
    }

    pub async fn restore(self, client: &Client) -> Result<(), Failure> {
        let filter = match &self.id {
            Some(id) if id == "latest" => vec![("id", latest_in_trash(client).await?)],
            Some(id) => vec![("id", id.clone())],
            None => {
                agreed(client, self.filter, self.all, (!self.yes).then_some(("Restore", &[true])))
                    .await?
            }
        };
        let reply = client
            .call(
                Method::POST,
                "dead-letters/restore",
                &[filter, given([("reason", self.reason)])].concat(),
                (),
            )
            .await?;
        if let Some(id) = self.id.filter(|_| Json(&reply).number("restored") == 0) {
            return Err(format!("{id} is not in the trash").into());
        }
        client.show(&reply, |reply| line(&format!("Restored {}.", reply.text("restored"))))
    }
}

#[derive(clap::Args)]
pub struct Replay {
    /// Send and change nothing, and show what would happen
    #[arg(long)]
    dry_run: bool,
    /// Rehearse under this config instead of the server's
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    with_config: Option<PathBuf>,
    /// jq that makes each letter's new content
    #[arg(long, value_name = "JQ")]
    patch: Option<String>,
    /// New content for one letter, as JSON; `-` for standard input
    #[arg(long, value_name = "FILE", requires = "id", conflicts_with = "patch")]
    content: Option<PathBuf>,
    /// Send only to this destination, which may be new; can be repeated
    #[arg(long, value_name = "DESTINATION")]
    to: Option<Vec<String>>,
    /// Use a new Idempotency-Key even where an earlier outcome is unknown
    #[arg(long)]
    new_key: bool,
    /// The most letters a second
    #[arg(long, conflicts_with = "id")]
    rate: Option<f64>,
    /// How many go first; with 0 the job never halts over failures [default: 10]
    #[arg(long, conflicts_with = "id")]
    canary: Option<u32>,
    /// Also replay deliveries that may have taken effect
    #[arg(long, conflicts_with = "id")]
    in_doubt: bool,
    /// Start the job, and do not wait for it
    #[arg(long, conflicts_with = "id")]
    no_wait: bool,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Body {
    dry_run: bool,
    config: Option<String>,
    patch: Option<String>,
    destinations: Option<Vec<String>>,
    new_key: bool,
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    canary: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    in_doubt: Option<bool>,
}

impl Replay {
    pub async fn run(self, client: &Client) -> Result<ExitCode, Failure> {
        let Self { dry_run, patch, to: destinations, new_key, rate, canary, choice, .. } = self;
        let content = self.content.map(|path| {
            RawValue::from_string(read(&path)?)
                .map_err(|it| Failure::from(format!("{}: {it}", path.display())))
        });
        let (config, content) =
            (self.with_config.as_deref().map(read).transpose()?, content.transpose()?);
        let (reason, in_doubt) = (choice.reason, self.in_doubt.then_some(true));
        let body = serde_json::to_vec(&Body {
            dry_run,
            config,
            patch,
            destinations,
            new_key,
            reason,
            content,
            rate,
            canary,
            in_doubt,
        })?;

        if let Some(id) = choice.id {
            let reply =
                client.call(Method::POST, &format!("dead-letters/{id}/replay"), &[], body).await?;
            client.show(&reply, if dry_run { look::show_rehearsal } else { look::show_message })?;
            let failed =
                Json(&reply).text("status") == "dead" || Json(&reply).text("outcome") == "failing";
            return Ok(if failed { STILL_DEAD.into() } else { ExitCode::SUCCESS });
        }
        let filter = agreed(
            client,
            choice.filter,
            choice.all,
            (!choice.yes && !dry_run).then_some(("Replay", &[false])),
        )
        .await?;
        let job = client.call(Method::POST, "dead-letters/replay", &filter, body).await?;
        if self.no_wait {
            return client.show(&job, |job| line(&job.text("id"))).map(|()| ExitCode::SUCCESS);
        }
        jobs::follow(client, job).await
    }
}

fn read(path: &Path) -> Result<String, Failure> {
    const MAX_BYTES: u64 = 1 << 30;
    let failed = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
    let input: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(|it| failed(&it))?)
    };
    let mut bytes = Vec::new();
    input.take(MAX_BYTES).read_to_end(&mut bytes).map_err(|it| failed(&it))?;
    Ok(Content::new(Format::Text, bytes, None)
        .text()
        .map_err(|_| failed(&"save it as UTF-8"))?
        .into_owned())
}
