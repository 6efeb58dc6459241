//! A marker in every kind of outgoing secret. `senders/contract.rs` does the same for the senders'.

use crate::support::*;

const MARKER: &str = "M4rker";

/// Answers with all that it was sent.
fn echo(request: &Received) -> Answer {
    let body = String::from_utf8_lossy(&request.body);
    Answer::saying(400, &format!("{} {:?} {body}", request.target, request.headers))
}

/// All that an operator, a log collector or a reader of the database can see.
async fn everything_shown(site: &Site, server: &Culvert, config: &str) -> String {
    let rehearsal = json!({"dry_run": true, "config": config}).to_string();
    let mut shown = server.run_job("dead-letters/replay?all=true", &rehearsal).await.to_string();
    shown +=
        &server.api("POST", "dead-letters/latest/replay", rehearsal).await.expect(200).to_string();
    for path in ["dead-letters/latest", "dead-letters/export", "causes", "channels", "jobs"] {
        shown += &server.api("GET", path, "").await.text();
    }
    for command in [
        &["check"][..],
        &["status"],
        &["dlq", "to-test", "latest"],
        &["serve", "--help"],
        &["dlq", "--help"],
    ] {
        shown += &site.run(command).await.1;
    }
    shown + &server.metrics().await + &server.log() + &site.stored()
}

#[track_caller]
fn assert_clean(shown: &str, others: &[&str]) {
    for secret in others.iter().chain(&[MARKER, ADMIN_TOKEN]) {
        let place = shown.find(secret).map(|at| shown.floor_char_boundary(at.saturating_sub(200)));
        assert_eq!(place.map(|at| shown[at..].chars().take(300).collect::<String>()), None);
    }
}

async fn no_secret_is_shown_or_stored(store: Store) {
    let (url, closed) = (Sink::with(echo).await.url, format!("127.0.0.1:{}", free_port()));
    let tokens = Sink::with(|_| Answer::saying(200, r#"{"access_token":"M4rker-issued"}"#)).await;
    let grant = |url: &str| {
        format!("oauth2: {{ token_url: '{url}', client_id: us, client_secret: M4rker-client }}")
    };
    let (issued, refused, key) = (grant(&tokens.url), grant(&url), base64("M4rker-signing"));
    let config = channel(&format!(
        "destinations:
  path: {{ http: {{ url: '{url}/hooks/M4rker0123456789abc?token=M4rker-query' }} }}
  header: {{ http: {{ url: '{url}', headers: {{ X-Api-Key: M4rker-header, X-Plain: '${{PLAIN}}' }} }} }}
  form: {{ http: {{ url: '{url}', form: {{ password: M4rker-form }} }} }}
  text: {{ http: {{ url: '{url}', text: 'key=${{PLAIN}}' }} }}
  basic: {{ http: {{ url: '{url}', auth: {{ basic: {{ username: us, password: M4rker-basic }} }} }} }}
  issued: {{ http: {{ url: '{url}', auth: {{ {issued} }} }} }}
  refused: {{ http: {{ url: '{url}', auth: {{ {refused} }} }}, retry: &once {{ attempts: 1 }} }}
  signed: {{ http: {{ url: '{url}', signing_secret: whsec_{key} }} }}
  lookup: {{ log: {{}}, processors: [{{ name: l, lookup: {{ url: '{url}/?key=M4rker-lookup', headers: {{ Authorization: Bearer M4rker-bearer }} }} }}] }}
  postgres: {{ postgres: {{ url: 'postgres://us:M4rker@{closed}/db', statement: SELECT }}, retry: *once }}
  rabbitmq: {{ rabbitmq: {{ url: 'amqp://us:M4rker@{closed}', queue: q }}, retry: *once }}
  nats: {{ nats: {{ url: 'nats://M4rker@{closed}', subject: s }}, retry: *once }}
  redis: {{ redis: {{ url: 'redis://:M4rker@{closed}', stream: s }}, retry: *once }}
  ironmq: {{ ironmq: {{ url: '{url}', project: p, queue: q, token: M4rker-iron }}, retry: *once }}
  sqs: {{ sqs: {{ queue_url: '{url}/1/q', region: r, keys: {{ access_key_id: us, secret_access_key: M4rker-aws }} }}, retry: *once }}"
    ));
    let mut site = Site::new(store, &config);
    site.database = site.database.replace("culvert@", "culvert:M4rker@");
    let variables = [
        ("PLAIN", "M4rker-variable"),
        ("CULVERT_READ_TOKEN", "M4rker-reader"),
        ("RUST_LOG", "trace"),
    ];
    site.variables.extend(variables.map(|(name, value)| (name, value.to_owned())));
    let server = site.start().await;
    let headers = [("authorization", "Bearer M4rker"), ("cookie", "id=M4rker")];
    server.send("POST", "/push/orders?wait=50s&token=M4rker", &headers, "{}").await.expect(200);
    assert_eq!(server.get("dead-letters/latest").await["failures"].as_array().unwrap().len(), 15);
    let encoded = [&key[..], &base64("us:M4rker-basic"), &base64("us:M4rker-client")];
    assert_clean(&everything_shown(&site, &server, &config).await, &encoded);
}

on_both_stores!(no_secret_is_shown_or_stored);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the brokers"]
async fn no_password_is_shown_when_a_broker_is_offered_it() {
    for kind in [Kind::RabbitMq, Kind::Nats, Kind::Redis] {
        let broker = Broker::start(kind).await;
        let queue =
            broker.yaml("missing").replace("guest:guest@", "").replace("://", "://us:M4rker@");
        let config =
            channel(&format!("destinations: {{ out: {{ {queue}, retry: {{ attempts: 1 }} }} }}"));
        let mut site = Site::new(Store::Sqlite, &config);
        site.variables.push(("RUST_LOG", "trace".into()));
        let server = site.start().await;
        assert_eq!(server.push_and_wait("{}").await.expect(200)["status"], "dead", "{kind:?}");
        assert_clean(&everything_shown(&site, &server, &config).await, &[]);
    }
}
