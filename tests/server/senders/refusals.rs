use super::Rig;
use crate::support::*;

#[tokio::test]
async fn any_one_right_signature_will_do_and_the_operator_is_told_of_the_rest() {
    let rig = Rig::new("stripe: { secret: whsec_right }").await;
    let push = async |id: &str, age: i64, secrets: &[&str]| {
        let (body, time) = (json!({"id": id}).to_string(), now() - age);
        let sign = |secret| {
            format!(",v1={}", hex::encode(hmac256(secret, &format!("{time}."), body.as_bytes())))
        };
        let header = format!("t={time}{}", secrets.iter().copied().map(sign).collect::<String>());
        rig.post(&[("stripe-signature", &header)], body).await
    };
    push("1", 0, &["wrong", "whsec_right"]).await.expect(200);
    push("2", 0, &["whsec_right", "wrong"]).await.expect(200);
    rig.assert_refused(push("3", 0, &["wrong", "other"]).await, 401, "matches no secret").await;
    rig.assert_refused(push("4", 725, &["whsec_right"]).await, 401, "12 minutes old").await;
    rig.assert_refused(push("5", -750, &["whsec_right"]).await, 401, "12 minutes in the future")
        .await;
    rig.assert_refused(push("6", 0, &[]).await, 401, "holds no signature").await;
    for _ in 0..200 {
        rig.post(&[], "{}").await;
    }
    let refusals = rig.server.get("channels/orders").await["refusals"].take();
    let missing =
        refusals.as_array().unwrap().iter().find(|it| it["cause"] == "no_header").unwrap();
    assert_eq!((refusals.as_array().unwrap().len(), &missing["count"]), (4, &json!(200)));
    assert!((1..10).contains(&rig.server.log().matches("no stripe-signature header").count()));
}

#[tokio::test]
async fn strangers_large_bodies_cannot_use_up_a_channels_memory() {
    use tokio::io::AsyncWriteExt;
    let small = |_: &mut Site, config| format!("limits: {{ body: 1MiB, memory: 3MiB }}\n{config}");
    let rig = Rig::with(Store::Sqlite, "github: { secret: right }", small).await;
    let mut strangers = Vec::new();
    for _ in 0..8 {
        let mut stream =
            tokio::net::TcpStream::connect(rig.server.url.trim_start_matches("http://"))
                .await
                .unwrap();
        let head = "POST /push/orders HTTP/1.1\r\nhost: a\r\ncontent-length: 1000000\r\n\r\n";
        stream.write_all((head.to_owned() + &" ".repeat(750_000)).as_bytes()).await.ok();
        strangers.push(stream);
    }
    rig.server.until("channels/orders", "/refusals/0/cause", "unavailable").await;
    super::contract::github("right", "1", b"{}").send(&rig.server).await.expect(200);
}

#[tokio::test]
async fn a_source_that_would_be_open_by_mistake_does_not_start() {
    let sink = Sink::answering(200).await;
    for (source, cause) in [
        ("github: {}", "`public: true`"),
        ("event_grid: {}", "`public: true`"),
        ("pubsub: { audience: us }", "service_account"),
        ("pubsub: { service_account: a@example.test }", "`audience`"),
        ("sns: { topics: [] }", "name the `topics`"),
        ("sns: { topics: 'arn:aws:sns:example.test/:1:t' }", "is not like"),
        ("standard_webhooks: { secret: 'whsec_%%' }", "base64"),
        ("hmac: { secret: s, header: h, signed: nothing }", "{body}"),
        ("jwt: { secret: s, algorithms: RS256 }", "HS algorithms"),
        ("jwt: { jwks_url: 'http://127.0.0.1:1' }", "`audience` or `claims`"),
    ] {
        let site = Site::new(Store::Sqlite, &fed_by(source, &sink));
        let log = Culvert::start(site.command()).await.err().expect(source);
        assert!(log.contains(cause) && log.contains("culvert.yaml:3"), "{source}: {log}");
    }
}
