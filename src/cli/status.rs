//! `culvert status`.

use std::process::ExitCode;

use super::{
    Failure,
    client::Remote,
    json::{Json, span},
    terminal::{print, table},
};

pub async fn run(remote: Remote) -> Result<ExitCode, Failure> {
    let client = remote.client()?;
    client.show(&client.get("channels", &[]).await?, |reply| {
        let channels = || reply.get("items").items();
        let headers = [
            "channel",
            "accepted",
            "delivered",
            "dropped",
            "pending",
            "dead",
            "cleared",
            "oldest pending",
        ];
        table(headers, channels().map(|channel| headers.map(|column| cell(channel, column))))?;
        print("")?;
        let destinations = channels().flat_map(|channel| {
            channel.get("destinations").entries().map(move |(name, it)| {
                let [state, delivered, pending, dead] =
                    ["state", "delivered", "pending", "dead"].map(|key| it.text(key));
                [
                    format!("{}/{name}", channel.text("name")),
                    state,
                    delivered,
                    pending,
                    dead,
                    it.get("outage").text("error"),
                ]
            })
        });
        table(["destination", "state", "delivered", "waiting", "dead", "outage"], destinations)?;
        for channel in channels() {
            if let Some(outage) = channel.get("source").find("outage") {
                print(&format!(
                    "\n{} cannot reach its queue: {}",
                    channel.text("name"),
                    outage.text("error")
                ))?;
            }
        }
        let refusals = channels().flat_map(|channel| {
            let columns = move |it: Json| {
                [channel.text("name"), it.text("count"), it.text("last_at"), it.text("detail")]
            };
            channel.get("refusals").items().map(columns)
        });
        let refusals: Vec<_> = refusals.collect();
        if refusals.is_empty() {
            return Ok(());
        }
        print("")?;
        table(["channel", "refused", "last", "why"], refusals)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn cell(channel: Json, column: &str) -> String {
    match column {
        "channel" => {
            channel.text("name") + if channel.text("paused") == "true" { " (paused)" } else { "" }
        }
        "oldest pending" if channel.text("oldest_pending_seconds").is_empty() => String::new(),
        "oldest pending" => span(channel.number("oldest_pending_seconds")),
        count => channel.get("counts").text(count),
    }
}
