//! What only some queues have.

use super::served::site;
use crate::{support::*, tls::Certificates};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ, NATS and Redis"]
async fn brokers_are_reached_over_tls_and_verified() {
    for (kind, scheme) in [(Kind::Redis, "rediss"), (Kind::Nats, "tls"), (Kind::RabbitMq, "amqps")]
    {
        let (certificates, sink) = (Certificates::new(), Sink::answering(200).await);
        let broker = Broker::start_with(
            kind,
            Some([certificates.certificate.pem(), certificates.key.serialize_pem()]),
        )
        .await;
        let ca = broker.folder.path().join("ca.pem");
        std::fs::write(&ca, certificates.authority).unwrap();
        broker.create("secure").await;
        let url =
            broker.url().replace(&broker.port.to_string(), &broker.tls_port.unwrap().to_string());
        let secure = broker
            .yaml("secure")
            .replace(&broker.url(), &format!("{scheme}:{}", url.split_once(':').unwrap().1));
        let trusting = secure.replace('{', &format!("{{ tls: {{ ca: {ca:?} }}, "));
        let pulling = |name, queue| fed_by(queue, &sink).replace("channels:\n  orders", name);
        let config = channel(&format!("destinations: {{ queue: {{ {trusting} }} }}"))
            + &pulling("  trusting", &trusting)
            + &pulling("  wary", &secure);
        let site = site(Store::Sqlite, &config);
        let server = site.start().await;
        server.push("{}").await;
        sink.wait_for(1).await;
        let outage = eventually("a refusal", async || {
            server.get("channels/wary").await["source"].get("outage").cloned()
        })
        .await;
        assert!(outage["error"].as_str().unwrap().contains("certificate"), "{kind:?}: {outage}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ, NATS and Redis"]
async fn two_hundred_consumers_have_no_thread_each() {
    for kind in [Kind::IronMq, Kind::Redis, Kind::Nats, Kind::RabbitMq] {
        let (broker, sink, mut config) =
            (Broker::start(kind).await, Sink::answering(200).await, "channels:\n".to_owned());
        for n in 0..200 {
            broker.create(&format!("q{n}")).await;
            fill(&*broker.queue(&format!("q{n}")), n..n + 1).await;
            config += &fed_by(&broker.yaml(&format!("q{n}")), &sink)
                .replace("channels:\n  orders", &format!("  c{n}"));
        }
        let site = site(Store::Sqlite, &config);
        let server = site.start().await;
        sink.wait_for(200).await;
        let threads = || std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().count();
        let few = 20 + std::thread::available_parallelism().unwrap().get();
        eventually("few threads", async || (threads() < few).then_some(())).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ and NATS"]
async fn a_send_that_the_broker_does_not_confirm_is_no_success() {
    let (rabbit, nats) = (Broker::start(Kind::RabbitMq).await, Broker::start(Kind::Nats).await);
    nats.create("orders").await;
    let subject = format!("nats: {{ url: '{}', subject: '{{{{ .to }}}}' }}", nats.url());
    let destinations = format!(
        "destinations: {{ rabbit: {{ {} }}, nats: {{ {subject}, retry: {{ attempts: 1 }} }} }}",
        rabbit.yaml("missing")
    );
    let site = site(Store::Sqlite, &channel(&destinations));
    let server = site.start().await;
    for (to, status) in [
        ("orders", "delivered"),
        ("elsewhere", "dead"),
        ("$JS.API.STREAM.DELETE.orders", "dead"),
        ("orders", "delivered"),
    ] {
        let reply = server.push_and_wait(json!({"to": to}).to_string()).await.expect(200);
        assert_eq!(
            [&reply["destinations"]["nats"]["status"], &reply["destinations"]["rabbit"]["status"]],
            [status, "dead"]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn a_redis_entry_without_a_body_reads_as_an_object() {
    let (broker, sink) = (Broker::start(Kind::Redis).await, Sink::answering(200).await);
    let mut connection = redis::Client::open(broker.url())
        .unwrap()
        .get_multiplexed_async_connection()
        .await
        .unwrap();
    for fields in [&[&b"order"[..], b"7", b"note", "é".as_bytes()][..], &[b"raw", b"\xff"]] {
        redis::cmd("XADD").arg("s").arg("*").arg(fields).exec_async(&mut connection).await.unwrap();
    }
    let site = site(Store::Sqlite, &fed_by(&broker.yaml("s"), &sink));
    let server = site.start().await;
    assert_eq!(sink.wait_for(1).await[0].body, r#"{"order":"7","note":"é"}"#);
    let letter = server.until("dead-letters/latest", "/failures/0/stage", "decode").await;
    assert_eq!(letter["original"]["content"], json!([[base64("raw"), base64(b"\xff")]]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the packages of tests/sdk"]
async fn a_fifo_queue_keeps_each_groups_order() {
    let (broker, sink) = (Broker::start(Kind::Sqs).await, Sink::answering(200).await);
    broker.create("q.fifo").await;
    let (queue, order) = (broker.yaml("q.fifo"), "order_by: .n % 2");
    let pushing = format!(
        "destinations: {{ queue: {{ {}, {order} }} }}",
        queue.replace('{', "{ group: 'g{{ .n % 2 }}', ")
    );
    let pulling = fed_by(&queue, &sink)
        .replace("channels:\n  orders", "  pulled")
        .replace("{ http", "{ order_by: $metadata.envelope.group, http");
    let site = site(Store::Sqlite, &(channel(&pushing) + &pulling));
    let server = site.start().await;
    for n in 0..40 {
        server.push(json!({"n": n}).to_string()).await;
    }
    sink.wait_for(40).await;
    assert!((0..2).all(|group| sink.numbers().into_iter().filter(|n| n % 2 == group).is_sorted()));
}

#[tokio::test]
#[ignore = "needs the packages of tests/sdk"]
async fn amazons_library_makes_the_same_signature() {
    let amazon = Sink::with(|_| Answer::saying(200, r#"{"MessageId":"1"}"#)).await;
    let mut site = Site::new(
        Store::Sqlite,
        &channel(&format!(
            "destinations: {{ q: {{ sqs: {{ queue_url: '{}/1/q' }} }} }}",
            amazon.url
        )),
    );
    std::fs::write(
        site.path("credentials"),
        "[ours]\naws_access_key_id = test\naws_secret_access_key = from-a-profile\n",
    )
    .unwrap();
    let variables = [
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ("AWS_PROFILE", "ours"),
        ("AWS_REGION", "eu-west-1"),
        Broker::AWS[2],
    ];
    site.variables.extend(variables.map(|(name, value)| (name, value.to_owned())));
    assert_eq!(site.start().await.push_and_wait("\"é\"").await.expect(200)["status"], "delivered");
    let request = amazon.received().remove(0);
    let headers = Value::from_iter(
        request.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())),
    );
    let arguments = [
        "brokers.py",
        "aws_signature",
        &amazon.url,
        &headers.to_string(),
        str::from_utf8(&request.body).unwrap(),
        "from-a-profile",
    ];
    let output = sdk_command(".venv/bin/python").args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
