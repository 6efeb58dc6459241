//! `culvert status`, `dlq` and `jobs`.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_is_worked_through_from_the_command_line() {
    const CODES: &str = "\u{1b}[2J\u{9b}31m\u{202e}";
    let sink = Sink::with(|it| {
        Answer::saying(if it.json()["qty"] == 1 { 200 } else { 422 }, &format!("bad qty {CODES}"))
    })
    .await;
    let site = Site::new(
        Store::Sqlite,
        &one(&sink, "").replace("    destinations", "    key: .note\n    destinations"),
    );
    let bare = || {
        let mut command = site.command();
        command.env_remove("CULVERT_ADMIN_TOKEN").stdin(std::process::Stdio::null());
        command
    };
    let run = async |arguments: &str, status: i32, expected: &str| {
        let output = bare().args(arguments.split(' ')).output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            output.status.code() == Some(status) && text.contains(expected),
            "{arguments}: {}\n{text}",
            output.status
        );
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{arguments}: {text:?}");
        text
    };
    run("status", 1, "no token was found").await;
    let server = Culvert::start(bare()).await.unwrap();
    for n in 0..30 {
        server
            .push_and_wait(format!(
                r#"{{"n": {n}, "qty": 0, "big": 9007199254740993.10, "note": {}}}"#,
                json!(CODES)
            ))
            .await;
    }

    run("status", 0, "orders/a").await;
    run("dlq causes", 0, "HTTP 422: bad qty").await;
    run("dlq list -n 2", 0, "raise --limit").await;
    run("dlq show latest", 0, "9007199254740993.10").await;
    let listed: Value =
        serde_json::from_str(&run("dlq list --json --where .n<7", 0, "").await).unwrap();
    assert_eq!(
        (listed["items"].as_array().unwrap().len(), &listed["items"][0]["key"]),
        (7, &json!(CODES))
    );
    run("dlq list --since yesterdayish", 1, "not a time").await;
    run("dlq list --channel x", 0, "Nothing matches").await;
    run("status --token wrong", 1, "refused the token").await;
    run("dlq list --chanel x", 2, "--channel").await;

    run("dlq replay latest", 3, "dead").await;
    run("dlq replay", 2, "--all").await;
    run("dlq replay --all", 1, "Replay 30 letters?").await;
    run("dlq replay --all --yes", 3, "culvert jobs resume").await;
    run("jobs cancel latest", 0, "cancelled").await;
    run("dlq replay --all --dry-run --patch .qty=1", 0, ".qty: 0 -> 1").await;
    std::fs::write(site.path("fixed.json"), "\u{feff}{\"qty\": 1}\r\n").unwrap();
    run("dlq replay latest --content fixed.json", 0, "delivered").await;

    run("dlq export -o letters.jsonl", 0, "Exported 29").await;
    run("dlq clear --all --yes", 0, "Cleared 29").await;
    run("dlq restore --where .n<9 -y", 0, "Restored 9").await;
    run("dlq restore latest", 0, "Restored 1").await;
    run("dlq clear --channel ordrs -y", 0, "Nothing matches").await;
    run("dlq clear --all --purge", 1, "Delete for good 29 letters?").await;
    run("dlq clear --all --purge -y", 0, "Deleted 29").await;
    run("dlq import letters.jsonl", 0, "Imported 29").await;
    run("dlq replay --channel orders --patch .qty=1 -y", 0, "29 of 29 succeeded").await;
    run("jobs", 0, "done").await;
    run("completions bash", 0, "--dry-run").await;
    server.stop().await;
    run("status", 1, "is the server running?").await;
}

#[tokio::test]
async fn every_help_has_an_example() {
    let (site, mut commands, mut seen) = (Site::new(Store::Sqlite, ""), vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let (_, help) =
            site.run(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).await;
        assert!(help.contains("Example:\n"), "{command}: {help}");
        let listed = help.lines().skip_while(|it| *it != "Commands:").skip(1);
        let names = listed.map_while(|it| it.split_whitespace().next()).filter(|it| *it != "help");
        commands.extend(names.map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(seen > 20);
}
