//! Each line of `jq.txt` is an expression, `@@`, and an input.

use crate::support::*;

#[tokio::test]
#[ignore = "needs jq"]
async fn expressions_give_the_same_answers_as_jq() {
    let (sink, mut differences) = (Sink::answering(200).await, Vec::new());
    for line in include_str!("jq.txt").lines() {
        let (expression, input) = line.rsplit_once(" @@ ").unwrap();
        let all = format!("try [{expression}] catch \"an error\"");
        let theirs = std::process::Command::new("jq")
            .args(["-nc", &format!("{input} | {all}")])
            .output()
            .unwrap();
        assert!(theirs.status.success(), "{line}: {theirs:?}");
        let theirs: Value = serde_json::from_slice(&theirs.stdout).unwrap();
        let steps = format!("    processors: [{{ name: it, transform: {} }}]\n", Value::from(all));
        let site = Site::new(Store::Sqlite, &(fed_by("http: { public: true }", &sink) + &steps));
        let ours = match Culvert::start(site.command()).await {
            Ok(server)
                if server.push_and_wait(input).await.expect(200)["status"] == "delivered" =>
            {
                sink.received().pop().unwrap().json()
            }
            Ok(_) => json!("an error"),
            Err(log) => log.into(),
        };
        differences
            .extend((ours != theirs).then(|| format!("{line}\n  jq:   {theirs}\n  ours: {ours}")));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
