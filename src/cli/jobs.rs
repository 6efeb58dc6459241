//! `culvert jobs`, and following a job to its end.

use std::{process::ExitCode, time::Duration};

use hyper::Method;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::value::RawValue;

use super::{
    Failure,
    client::{self, Client, Remote},
    dlq::{STILL_DEAD, show_rehearsal},
    json::Json,
    terminal::{line, note, table},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    List,
    Follow,
    Pause,
    Resume,
    Cancel,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(default_value = "list")]
    action: Action,
    /// A job's id, or `latest`
    #[arg(value_parser = client::id, required_if_eq_any = [("action", "follow"), ("action", "pause"), ("action", "resume"), ("action", "cancel")])]
    id: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Arguments {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let (client, path) =
            (self.remote.client()?, format!("jobs/{}", self.id.unwrap_or_default()));
        let post =
            async |action| client.call(Method::POST, &format!("{path}/{action}"), &[], ()).await;
        let reply = match self.action {
            Action::Follow => return follow(&client, client.get(&path, &[]).await?).await,
            Action::Resume => return follow(&client, post("resume").await?).await,
            Action::Pause => post("pause").await?,
            Action::Cancel => post("cancel").await?,
            Action::List => client.get("jobs", &[("limit", "30".into())]).await?,
        };
        client.show(&reply, |reply| {
            let jobs = reply.find("items").map_or(vec![reply], |items| items.items().collect());
            let headers = [
                "id",
                "status",
                "kind",
                "total",
                "succeeded",
                "dropped",
                "failed",
                "started",
                "filter",
            ];
            let cell = |job: Json, column| match column {
                "started" => job.age("created_at"),
                "kind" if job.text("dry_run") == "true" => "dry run".into(),
                _ => job.text(column),
            };
            table(headers, jobs.into_iter().map(|job| headers.map(|column| cell(job, column))))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Shows a job's progress until it stops running, and then how it went.
pub async fn follow(client: &Client, mut job: Box<RawValue>) -> Result<ExitCode, Failure> {
    let id = Json(&job).text("id");
    let style =
        ProgressStyle::with_template("{bar:30} {human_pos}/{human_len}  {msg}  {eta} left")?;
    let bar = ProgressBar::new(Json(&job).number("total")).with_style(style);
    while Json(&job).text("status") == "running" {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let asked = client.get(&format!("jobs/{id}"), &[]).await;
        job = asked
            .map_err(|error| format!("{error}. The job goes on; see: culvert jobs follow {id}"))?;
        bar.set_position(
            ["succeeded", "dropped", "failed"].map(|count| Json(&job).number(count)).iter().sum(),
        );
        bar.set_message(format!("{} failed", Json(&job).number("failed")));
    }
    bar.finish_and_clear();
    client.show(&job, |job| {
        for example in job.get("examples").entries().filter_map(|(_, examples)| examples.items().next()) {
            line(&format!("Example {}", example.text("id")))?;
            show_rehearsal(example)?;
        }
        let [status, total, succeeded, dropped, failed] = ["status", "total", "succeeded", "dropped", "failed"].map(|key| job.text(key));
        line(&match job.text("dry_run").as_str() {
            "true" => format!("Rehearsed {total}: {succeeded} would be sent, {dropped} dropped, {failed} would still fail."),
            _ => format!("Job {id} is {status}: {succeeded} of {total} succeeded, {dropped} dropped, {failed} failed."),
        })
    })?;
    let job = Json(&job);
    if job.text("status") == "halted" {
        note(&format!("It halted: {}", job.text("halted_by")));
        note(&format!("Fix that, then: culvert jobs resume {id}"));
    } else if job.number("total") == 0 {
        note(super::dlq::NO_MATCH);
    } else if job.number("failed") > 0 && job.text("dry_run") != "true" {
        note("Those that failed, even before a fix, stay dead until you replay them again.");
    }
    Ok(if job.text("status") == "done" && job.number("failed") == 0 {
        ExitCode::SUCCESS
    } else {
        STILL_DEAD.into()
    })
}
