//! What goes in is what comes out, through failure, restart and replay.

use crate::support::*;

on_both_stores!(
    big_numbers_keep_their_digits,
    untouched_bytes_stay_the_same,
    every_format_reaches_its_destination,
    a_compressed_body_comes_back_whole_on_every_path,
    a_large_body_goes_through
);

fn to(sink: &Sink) -> String {
    format!("destinations: {{ a: {{ http: {{ url: '{}' }} }} }}", sink.url)
}

async fn big_numbers_keep_their_digits(store: Store) {
    let sink = Sink::answering(422).await;
    let processors = "processors:
  - { name: not-the-neighbour, filter: .id != 9007199254740992 }
  - { name: remember, set: { big: .big } }
  - { name: add, transform: '. + {seen: $properties.big}' }";
    let site = Site::new(store, &channel(&format!("{processors}\n{}", to(&sink))));
    let server = site.start().await;
    let numbers = r#"{"id":9007199254740993,"big":123456789012345678901234567890,"p":0.10"#;
    let transformed = format!(r#"{numbers},"seen":123456789012345678901234567890}}"#);
    let id = server.push_and_wait(format!("{numbers}}}")).await.id();

    let letter = server.api("GET", &format!("dead-letters/{id}"), "").await.text();
    assert!(letter.contains(&format!(r#""original":{{"content":{numbers}}}"#)), "{letter}");
    assert!(letter.contains(&format!(r#""context":{{"content":{transformed}"#)), "{letter}");
    sink.answer(200);
    assert_eq!(server.post(&format!("dead-letters/{id}/replay")).await["status"], "delivered");
    assert_eq!(sink.received().iter().map(|it| &it.body).collect::<Vec<_>>(), [&transformed; 2]);
}

async fn untouched_bytes_stay_the_same(store: Store) {
    let sink = Sink::answering(422).await;
    let site = Site::new(
        store,
        &channel(&format!("processors: [{{ name: last-wins, filter: .z == 2 }}]\n{}", to(&sink))),
    );
    let server = site.start().await;
    let body = "{ \"z\":1,  \"a\":1e3, \"z\":2, \"s\":\"\\u00e9\" }\n";
    let id = server.push_and_wait(body).await.id();
    server.kill().await;

    sink.answer(200);
    let server = site.start().await;
    assert_eq!(server.api("GET", &format!("dead-letters/{id}/body"), "").await.body, body);
    server.post(&format!("dead-letters/{id}/replay")).await;
    assert_eq!(sink.received().iter().map(|it| &it.body).collect::<Vec<_>>(), [body; 2]);
}

async fn every_format_reaches_its_destination(store: Store) {
    const FORM: &str = "application/x-www-form-urlencoded";
    const LATIN: &str = "text/plain; charset=ISO-8859-1";
    const JSON: &str = "application/json";
    type Body = (&'static str, &'static [u8]);
    let form: Body = (FORM, b"tag=a&tag=b&note=x+y%2Bz&empty=");
    let cases: [(&str, &str, Body, Body); _] = [
        ("form", r#"filter: '. == {tag: ["a", "b"], note: "x y+z", empty: ""}'"#, form, form),
        ("form", "transform: .tag", form, (JSON, br#"["a","b"]"#)),
        ("text", r#"filter: . == "café""#, (LATIN, b"caf\xe9"), (LATIN, b"caf\xe9")),
        (
            "text",
            r#"transform: . + "!""#,
            (LATIN, b"caf\xe9"),
            ("text/plain; charset=utf-8", "café!".as_bytes()),
        ),
        ("text", "transform: '{text: .}'", ("text/csv", b"a,b"), (JSON, br#"{"text":"a,b"}"#)),
        ("text", r#"filter: . == """#, ("text/plain", b""), ("text/plain", b"")),
        ("bytes", r#"filter: . == "AP8=""#, ("image/png", b"\0\xff"), ("image/png", b"\0\xff")),
        (
            "json",
            "filter: .a",
            (FORM, b"\xef\xbb\xbf{\"a\": true}\r\n"),
            (JSON, b"\xef\xbb\xbf{\"a\": true}\r\n"),
        ),
        ("json", "transform: .", ("text/plain", b"\xff\xfe[\x001\0]\0"), (JSON, b"[1]")),
    ];
    // Each is sent twice: from memory, and again from its stored context.
    let sink = Sink::with({
        let mut fail = false;
        move |_| {
            fail = !fail;
            Answer::Status(if fail { 503 } else { 200 })
        }
    })
    .await;
    let channels = cases.iter().enumerate().map(|(index, (format, step, ..))| {
        let steps =
            format!("format: {format}\nprocessors:\n  - name: step\n    {step}\n{}", to(&sink));
        channel(&steps.replace("' }", "' }, retry: { delay: 1ms }"))
            .replace("channels:\n  orders", &format!("  c{index}"))
    });
    let site = Site::new(store, &format!("channels:\n{}", channels.collect::<String>()));
    let server = site.start().await;
    for (index, (_, step, (content_type, body), expected)) in cases.into_iter().enumerate() {
        let reply = server
            .send(
                "POST",
                &format!("/push/c{index}?wait=50s"),
                &[("content-type", content_type)],
                body,
            )
            .await;
        assert_eq!(reply.expect(200)["status"], "delivered", "{step}");
        for sent in &sink.received()[index * 2..] {
            assert_eq!(
                (sent.headers["content-type"].to_str().unwrap(), &sent.body[..]),
                expected,
                "{step}"
            );
        }
    }
    assert_eq!(sink.count(), cases.len() * 2);
    let binary = &server.items("messages?channel=c6").await[0]["id"];
    assert_eq!(
        server.get(&format!("messages/{}", binary.as_str().unwrap())).await["original"]["content_base64"],
        "AP8="
    );
}

async fn a_compressed_body_comes_back_whole_on_every_path(store: Store) {
    let sink = Sink::answering(422).await;
    let site = Site::new(store, &channel(&to(&sink)));
    let server = site.start().await;
    let bodies = ["dead", "parked", "not begun"].map(|it| json!(vec![it; 500]).to_string());
    let id = server.push_and_wait(bodies[0].clone()).await.id();
    server.post("channels/orders/destinations/a/pause").await;
    server.push(bodies[1].clone()).await.expect(200);
    server.until("channels/orders", "/destinations/a/pending", 1).await;
    server.post("channels/orders/pause").await;
    server.push(bodies[2].clone()).await.expect(200);
    server.kill().await;
    let small = "SELECT count(*) FROM culvert.messages WHERE length(body) < 100";
    assert_eq!(site.query_number(small).await, 3);

    sink.answer(200);
    let server = site.start().await;
    assert_eq!(server.api("GET", &format!("dead-letters/{id}/body"), "").await.body, bodies[0]);
    server.post("channels/orders/resume").await;
    server.post("channels/orders/destinations/a/resume").await;
    server.post(&format!("dead-letters/{id}/replay")).await;
    let received = sink.wait_for(4).await;
    let times = bodies.map(|body| received.iter().filter(|it| it.body == body).count());
    assert_eq!(times, [2, 1, 1]);
}

async fn a_large_body_goes_through(store: Store) {
    let sink = Sink::answering(422).await;
    let site = Site::new(
        store,
        &channel(&format!("processors: [{{ name: look, filter: '.[-1].n > 0' }}]\n{}", to(&sink))),
    );
    let server = site.start().await;
    let body =
        json!((0..25_000).map(|n| json!({"n": n, "text": "x".repeat(1000)})).collect::<Vec<_>>())
            .to_string();
    let id = server.push_and_wait(body.clone()).await.id();
    sink.answer(200);
    server.run_job(&format!("dead-letters/replay?id={id}"), "").await;
    assert!(sink.wait_for(2).await.iter().all(|it| it.body == body));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expression_that_fails_or_runs_away_is_a_dead_letter() {
    let config = channel(
        r#"processors:
  - { name: verdict, filter: .keep }
  - { name: pad, transform: 'if .spin then last(repeat(0)) else {text: ("x" * .size)} end' }
destinations: { out: { log: {} } }"#,
    );
    let site = Site::new(Store::Sqlite, &format!("limits: {{ expression_time: 200ms }}\n{config}"));
    let server = site.start().await;
    for (body, step, cause) in [
        (r#"{"keep": 1}"#, "verdict", "true or false"),
        ("{}", "verdict", "gave null"),
        ("[]", "verdict", "cannot index"),
        (r#"{"keep": true, "size": 1e12}"#, "pad", "limits.expression_memory"),
        (r#"{"keep": true, "spin": true}"#, "pad", "limits.expression_time"),
    ] {
        let id = server.push_and_wait(body).await.id();
        let failure = &server.get(&format!("dead-letters/{id}")).await["failures"][0];
        assert_eq!(
            [&failure["stage"], &failure["step"], &failure["kind"]],
            ["processor", step, "error"]
        );
        assert!(failure["error"].as_str().unwrap().contains(cause), "{failure}");
    }

    server.kill().await;
    site.configure(&format!("limits: {{ expression_time: 1h }}\n{config}"));
    let server = site.start().await;
    for _ in 0..32 {
        server.push(r#"{"keep": true, "spin": true}"#).await.expect(200);
    }
    assert_eq!(
        server.push_and_wait(r#"{"keep": true, "size": 1}"#).await.expect(200)["status"],
        "delivered"
    );
}
