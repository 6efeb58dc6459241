//! The `http`, `file` and `log` destinations.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn each_destination_works_on_its_own_copy() {
    let sink = Sink::answering(200).await;
    let config = channel(&format!(
        r#"processors: [{{ name: route, set_metadata: {{ via: '$metadata.headers["x-via"] + $message.channel' }} }}]
destinations:
  billing:
    http:
      url: "{}/orders/{{{{ .id }}}}?via={{{{ $metadata.via }}}}"
      method: put
      headers: {{ X-Note: "for {{{{ .note }}}}" }}
  archive:
    processors: [{{ name: strip, transform: del(.email) }}]
    file: {{ path: out/stripped.jsonl }}
  raw: {{ file: {{ path: raw.jsonl }} }}
  big: {{ when: .id == 0, log: {{}} }}
  console: {{ log: {{}} }}"#,
        sink.url
    ));
    let site = Site::new(Store::Sqlite, &config);
    std::fs::write(site.path("raw.jsonl"), "{\"torn").unwrap();
    let server = site.start().await;
    let body = "{\"id\": \"a/b c\",\r\n \"email\": \"e\", \"note\": \"é\"}";
    let id = server.send("POST", "/push/orders?wait=50s", &[("x-via", "&")], body).await.id();

    let sent = &sink.received()[0];
    assert_eq!(
        (&*sent.method, &*sent.target, &sent.body[..]),
        ("PUT", "/orders/a%2Fb%20c?via=%26orders", body.as_bytes())
    );
    assert_eq!(sent.headers["x-note"].as_bytes(), "for é".as_bytes());
    let read = |name| std::fs::read_to_string(site.path(name)).unwrap();
    assert_eq!(read("out/stripped.jsonl"), "{\"id\":\"a/b c\",\"note\":\"é\"}\n");
    assert_eq!(read("raw.jsonl"), format!("{{\"torn\n{}\n", body.replace("\r\n", "")));
    assert_eq!(
        server.get(&format!("messages/{id}")).await["destinations"]["big"]["skipped_by"],
        "when"
    );
    eventually("the log line", async || {
        server.log().contains(r#""destination":"console""#).then_some(())
    })
    .await;

    for (body, cause) in [
        (r#"{"id": "..", "note": 1}"#, "change the path"),
        (r#"{"note": 1}"#, "gave null"),
        (r#"{"id": 1, "note": "a\r\nX: y"}"#, "line break"),
    ] {
        let id = server.push_and_wait(body).await.id();
        let letter = server.get(&format!("dead-letters/{id}")).await;
        assert!(letter["failures"][0]["error"].as_str().unwrap().contains(cause), "{letter}");
        assert_eq!(letter["destinations"]["archive"]["status"], "delivered");
    }
    assert_eq!(sink.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_answer_is_retried_or_rejected_as_documented() {
    let sink = Sink::with(|it| match it.json() {
        Value::Number(status) => Answer::Full(
            status.as_u64().unwrap() as u16,
            vec![("location", "/elsewhere".into())],
            String::new(),
        ),
        word if word == "hang" => Answer::Hang,
        word if word == "drip" => Answer::Drip(200),
        word if word == "flood" => Answer::saying(400, &"\0x".repeat(5 << 20)),
        _ => Answer::Reset,
    })
    .await;
    let settings = "timeout: 2s, retry: { attempts: 2, delay: 1ms";
    let config = channel(&format!(
        "destinations:
  a: {{ http: {{ url: '{0}' }}, {settings} }} }}
  custom: {{ when: 'IN(404, 503)', http: {{ url: '{0}' }}, {settings}, on: [4xx] }} }}
  closed: {{ when: . == 204, http: {{ url: 'http://127.0.0.1:{1}' }}, {settings} }} }}",
        sink.url,
        free_port()
    ));
    let site = Site::new(Store::Sqlite, &config);
    let server = site.start().await;
    let check = async |body: &'static str, destination: &str, kind: &str, attempts: usize| {
        let message =
            server.get(&format!("messages/{}", server.push_and_wait(body).await.id())).await;
        let failure =
            message["failures"].as_array().unwrap().iter().find(|it| it["step"] == destination);
        assert_eq!(failure.map_or("none", |it| it["kind"].as_str().unwrap()), kind, "{message}");
        assert_eq!(
            message["destinations"][destination]["attempts"].as_array().unwrap().len(),
            attempts,
            "{message}"
        );
        assert!(message.to_string().len() < 16 << 10);
    };
    let checks = [
        (&["204", "\"drip\""][..], "a", "none", 1),
        (&["408", "425", "429", "500", "503", "\"hang\"", "\"reset\""], "a", "exhausted", 2),
        (&["301", "400", "401", "404", "409", "422", "\"flood\""], "a", "rejected", 1),
        (&["404"], "custom", "exhausted", 2),
        (&["503"], "custom", "rejected", 1),
        (&["204"], "closed", "exhausted", 2),
    ];
    let all = checks.iter().flat_map(|(bodies, to, kind, attempts)| {
        bodies.iter().map(|body| check(body, to, kind, *attempts))
    });
    futures_util::future::join_all(all).await;
    assert!(sink.received().iter().all(|it| it.target == "/"));
}

#[tokio::test]
async fn a_retry_waits_for_retry_after_and_repeats_its_bytes_and_key() {
    let mut answers = vec![
        Answer::Status(200),
        Answer::Status(409),
        Answer::Full(500, vec![("retry-after", "1".into())], String::new()),
    ];
    let sink = Sink::with(move |_| answers.pop().unwrap()).await;
    let steps = format!(
        "processors: [{{ name: stamp, transform: now }}]\ndestinations: {{ a: {{ http: {{ url: '{}' }}, retry: {{ delay: 1ms }} }} }}",
        sink.url
    );
    let site = Site::new(Store::Sqlite, &channel(&steps));
    let server = site.start().await;
    assert_eq!(server.push_and_wait("{}").await.expect(200)["status"], "delivered");
    let sent = sink.received();
    assert!(sent[1].at - sent[0].at >= Duration::from_millis(995));
    assert!(
        sent.len() == 3
            && sent.iter().all(|it| it.body == sent[0].body && it.key() == sent[0].key())
    );
}

#[tokio::test]
async fn secrets_that_a_receiver_echoes_are_not_kept() {
    let sink =
        Sink::with(|it| Answer::saying(401, &format!("{} {:?}", it.target, it.headers))).await;
    let config = channel(&format!(
        "destinations:\n  a:\n    http:\n      url: {}/hook/${{HOOK}}?api_key=s3cret-in-query\n      headers: {{ Authorization: Bearer s3cret-in-header }}",
        sink.url
    ));
    let mut site = Site::new(Store::Sqlite, &config);
    site.variables.push(("HOOK", "s3cret-in-path".into()));
    let server = site.start().await;
    let letter = server
        .get(&format!("dead-letters/{}", server.push_and_wait("{}").await.id()))
        .await
        .to_string();
    assert!(letter.contains("/hook/***?api_key=***") && !letter.contains("s3cret"), "{letter}");
    assert!(!server.log().contains("s3cret"));
}

#[tokio::test]
async fn a_file_that_cannot_be_written_is_retried() {
    let site = Site::new(
        Store::Sqlite,
        &channel(
            "destinations: { a: { file: { path: blocked/out.jsonl }, retry: { delay: 1h } } }",
        ),
    );
    std::fs::write(site.path("blocked"), "").unwrap();
    let server = site.start().await;
    let id = server.push("1").await.id();
    server.until("channels/orders", "/destinations/a/pending", 1).await;
    let waiting = &server.get(&format!("messages/{id}")).await["destinations"]["a"];
    assert!(
        waiting["last_error"].as_str().unwrap().contains("cannot write")
            && waiting["next_attempt_at"].is_string()
    );
    std::fs::remove_file(site.path("blocked")).unwrap();
    server.post("channels/orders/retry").await;
    server.until_count("delivered", 1).await;
    assert_eq!(std::fs::read_to_string(site.path("blocked/out.jsonl")).unwrap(), "1\n");
}
