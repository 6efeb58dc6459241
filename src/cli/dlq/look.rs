//! Shows causes, letters and rehearsals.

use serde_json::value::{RawValue, to_raw_value};

use super::{Filter, flag, given};
use crate::cli::{
    Failure,
    client::Client,
    json::Json,
    terminal::{line, note, table},
};

pub async fn causes(client: &Client, filter: Filter) -> Result<(), Failure> {
    client.show(&client.get("causes", &filter.parameters()).await?, |reply| {
        if !reply.text("next_cursor").is_empty() {
            note("These counts cover only the newest letters; narrow the search with --since or --channel.");
        }
        let rows = reply.get("items").items().map(|cause| {
            let [id, count, retrying, channel, step, error] = ["id", "count", "retrying", "channel", "step", "error"].map(|key| cause.text(key));
            [id, count, retrying, format!("{channel}/{step}"), cause.age("first_at"), cause.age("last_at"), error]
        });
        table(["cause", "dead", "retrying", "at", "first", "last", "error"], rows)
    })
}

#[derive(clap::Args)]
pub struct List {
    /// The most to show
    #[arg(short = 'n', long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// List the trash instead
    #[arg(long)]
    trash: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(serde::Serialize)]
struct Listing {
    items: Vec<Box<RawValue>>,
    next_cursor: Option<String>,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<(), Failure> {
        let (filter, limit) = (self.filter.parameters(), self.limit as usize);
        let mut all = Listing { items: Vec::new(), next_cursor: None };
        loop {
            let wanted = (limit - all.items.len()).min(1000).to_string();
            let paging = given([
                ("trash", flag(self.trash)),
                ("limit", Some(wanted)),
                ("cursor", all.next_cursor),
            ]);
            let page = client.get("dead-letters", &[&filter[..], &paging].concat()).await?;
            all.items.extend(Json(&page).get("items").items().map(|item| item.0.to_owned()));
            all.next_cursor =
                Some(Json(&page).text("next_cursor")).filter(|cursor| !cursor.is_empty());
            if all.next_cursor.is_none() || all.items.len() >= limit {
                break;
            }
        }
        client.show(&to_raw_value(&all)?, |reply| {
            let rows = reply.get("items").items().map(|letter| {
                let failures = letter
                    .get("failures")
                    .items()
                    .map(|it| format!("{}: {}", it.text("step"), it.text("error")));
                [
                    letter.text("id"),
                    letter.text("channel"),
                    letter.text("key"),
                    letter.age("received_at"),
                    failures.collect::<Vec<_>>().join("; "),
                ]
            });
            table(["id", "channel", "key", "received", "failure"], rows)?;
            if all.items.is_empty() {
                note(super::NO_MATCH);
            }
            all.next_cursor
                .iter()
                .for_each(|_| note("There may be more; raise --limit to see them."));
            Ok(())
        })
    }
}

fn field(name: &str, value: &str) -> Result<(), Failure> {
    if value.is_empty() { Ok(()) } else { line(&format!("{name:<11} {value}")) }
}

pub fn show_message(message: Json) -> Result<(), Failure> {
    for name in ["id", "status", "channel", "key", "received_at", "dropped_by"] {
        field(name, &message.text(name))?;
    }
    for failure in message.get("failures").items() {
        let [step, kind, error, cause] =
            ["step", "kind", "error", "cause"].map(|key| failure.text(key));
        field("failure", &format!("{step} ({kind}, cause {cause}): {error}"))?;
    }
    for name in ["original", "edit", "context"] {
        let view = message.get(name);
        field(name, &view.find("content").map_or_else(|| view.text("content_base64"), Json::line))?;
    }
    field("properties", message.get("context").text("properties").trim_start_matches("{}"))?;
    for (name, delivery) in message.get("destinations").entries() {
        let due = delivery.age("next_attempt_at");
        field(
            "destination",
            &format!(
                "{name}: {}{}{due}",
                delivery.text("status"),
                if due.is_empty() { "" } else { ", due " }
            ),
        )?;
        for attempt in delivery.get("attempts").items() {
            let result =
                attempt.find("error").map_or("delivered".into(), |_| attempt.text("error"));
            field(
                "",
                &format!("  {}  {} ms  {result}", attempt.text("at"), attempt.text("duration_ms")),
            )?;
        }
    }
    let event =
        |it: Json| format!("{}  {}  {}", it.text("at"), it.text("action"), it.text("reason"));
    message.get("history").items().try_for_each(|it| field("history", event(it).trim_end()))
}

pub fn show_rehearsal(rehearsal: Json) -> Result<(), Failure> {
    let Some(destinations) = rehearsal.find("destinations") else {
        return line(&format!("  {}", rehearsal.text("error")));
    };
    for (name, plan) in destinations.entries() {
        let (request, step) = (plan.get("request"), plan.text("step"));
        line(&match plan.text("outcome").as_str() {
            "send" => format!(
                "  {name}: would be sent: {} {}",
                request.text("method"),
                request.text("url")
            ),
            "dropped" => format!("  {name}: would be dropped by {step}"),
            "failing" => format!("  {name}: would still fail at {step}: {}", plan.text("error")),
            _ => format!("  {name}: skipped"),
        })?;
        request
            .find("content")
            .into_iter()
            .try_for_each(|content| line(&format!("    {}", content.line())))?;
        for change in plan.get("changes").items() {
            let [before, after] = ["before", "after"].map(|side| change.find(side).map(Json::line));
            line(&match (before, after) {
                (None, None) => format!("    {} changed", change.text("path")),
                (before, after) => format!(
                    "    {}: {} -> {}",
                    change.text("path"),
                    before.unwrap_or("(none)".into()),
                    after.unwrap_or("(none)".into())
                ),
            })?;
        }
        if plan.text("changes") == "[]" {
            line("    the same as last time")?;
        }
    }
    Ok(())
}
