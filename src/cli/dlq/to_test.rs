//! `culvert dlq to-test`: a dead letter as a case for `culvert test`. The API has already redacted it.

use crate::cli::{Failure, json::Json, terminal::line};

/// JSON is YAML too, and keeps every value as it is.
pub fn print(letter: Json) -> Result<(), Failure> {
    let original = letter.find("original").ok_or("this message's content is no longer kept")?;
    let failure = letter.get("failures").items().next().ok_or("this message has not failed")?;
    let input = letter.find("edit").unwrap_or(original);
    let error: String = failure.text("error").chars().take(200).collect();
    let mut lines = vec![
        format!("# It failed at {}: {error}", failure.text("step")),
        "# This case passes as long as it goes the same way. Change `expect` to what should happen.".into(),
        format!("- name: dead letter {}", letter.text("id")),
        format!("  channel: {}", letter.get("channel").line()),
        format!("  content_type: {}", input.get("content_type").line()),
    ];
    let is_undecoded =
        failure.text("stage") == "decode" && input.get("content").line().starts_with('"');
    lines.push(match input.find("content") {
        Some(_) if is_undecoded => {
            format!(
                "  input_base64: {:?}",
                base64::Engine::encode(&crate::signature::BASE64, input.text("content"))
            )
        }
        Some(content) => format!("  input: {}", content.line()),
        None => format!("  input_base64: {}", input.get("content_base64").line()),
    });
    lines.push(format!("  metadata: {}", original.get("metadata").line()));
    let own = letter.get("destinations").get(&failure.text("destination")).find("context");
    let context = own.unwrap_or(letter.get("context"));
    if context.get("properties").entries().next().is_some() {
        lines.push(format!(
            "  lookups: {} # all its properties; only lookups' count",
            context.get("properties").line()
        ));
    }
    lines.push("  expect:".into());
    lines.push(match (&*failure.text("kind"), context.find("content")) {
        (kind, _) if kind == "error" || failure.text("stage") == "processor" => {
            format!("    failed: {{ step: {} }}", failure.get("step").line())
        }
        _ if failure.text("stage") != "destination" => "    destinations: {}".into(),
        (_, content) => {
            let content = content.map(|it| format!(" message: {} ", it.line())).unwrap_or_default();
            format!("    destinations: {{ {}: {{{content}}} }}", failure.get("step").line())
        }
    });
    lines.iter().try_for_each(|it| line(it))
}
