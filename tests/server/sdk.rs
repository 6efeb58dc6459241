//! Senders' own libraries, in `tests/sdk`, against the real server.

use crate::{
    senders::{Rig, sns},
    support::*,
};

const SECRET: &str = "a-secret-that-is-long-enough-for-any-library";
const BODY: &str = r#"{"order":4711,"note":"é"}"#;

async fn run(script: &str, arguments: &[&str], server: &Client) {
    let mut command =
        sdk_command(if script.ends_with(".py") { ".venv/bin/python" } else { "node" });
    command.arg(script).args(arguments).env("PUSH_URL", format!("{}/push/orders", server.url));
    let output = command.env("SECRET", SECRET).env("BODY", BODY).output().await.unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the packages of tests/sdk"]
async fn what_each_senders_library_sends_is_delivered() {
    let keys = Sink::with(|it| {
        Answer::saying(200, &if it.target == "/jwks" { RSA.jwks("k1") } else { RSA.certificate() })
    })
    .await;
    let (secret, whsec) =
        (format!("secret: {SECRET}"), format!("secret: whsec_{}", base64(SECRET)));
    let (token, topic) =
        (format!("token: {SECRET}"), format!("topics: '{}', endpoint: '{}'", sns::TOPIC, keys.url));
    let oidc = format!(
        "service_account: pusher@example.test, audience: us, jwks_url: '{}/jwks'",
        keys.url
    );
    let (key, certificate, notification) =
        (RSA.private_pem(), RSA.certificate(), sns::notification("1", BODY).to_string());
    for (kind, settings, script, arguments, count) in [
        ("standard_webhooks", &whsec, "senders.py", &["standard_webhooks"][..], 1),
        ("standard_webhooks", &whsec, "senders.py", &["svix"], 1),
        ("gitlab", &whsec, "senders.py", &["standard_webhooks"], 1),
        ("stripe", &secret, "senders.py", &["stripe"], 1),
        ("slack", &secret, "senders.py", &["slack"], 1),
        ("twilio", &secret, "senders.py", &["twilio"], 2),
        ("qstash", &secret, "senders.py", &["qstash"], 1),
        ("pubsub", &oidc, "senders.py", &["google", &key], 1),
        ("cloud_tasks", &oidc, "senders.py", &["google", &key], 1),
        ("event_grid", &token, "senders.py", &["event_grid"], 3),
        ("cloudevents", &token, "senders.py", &["cloudevents"], 2),
        ("github", &secret, "senders.mjs", &["github"], 1),
        ("shopify", &secret, "senders.mjs", &["shopify"], 1),
        ("sns", &topic, "senders.mjs", &["sns", &notification, &certificate], 1),
    ] {
        let rig = Rig::new(&format!("{kind}: {{ {settings} }}")).await;
        run(script, arguments, &rig.server).await;
        let counts = rig.counts().await;
        assert_eq!([&counts["accepted"], &counts["delivered"]], [count; 2], "{kind}");
        for received in rig.sink.received() {
            match kind {
                "twilio" => assert!(received.body.starts_with(b"order=4711&")),
                _ => assert_eq!(
                    received.json(),
                    serde_json::from_str::<Value>(BODY).unwrap(),
                    "{kind}"
                ),
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs the packages of tests/sdk"]
async fn the_standard_webhooks_library_verifies_our_signature() {
    let sink = Sink::answering(200).await;
    let http = format!("url: '{}', signing_secret: whsec_{}", sink.url, base64(SECRET));
    let site = Site::new(
        Store::Sqlite,
        &channel(&format!("destinations: {{ a: {{ http: {{ {http} }} }} }}")),
    );
    let server = site.start().await;
    server.push_and_wait(BODY).await;
    let headers = sink.received().remove(0).headers;
    let headers = Value::from_iter(
        headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())),
    );
    run("senders.py", &["verify_outbound", &headers.to_string()], &server).await;
}
