//! What holds for every sender. A new one is one row here.

use super::{Rig, sns};
use crate::support::*;

/// The newer of each channel's two secrets.
pub const SECRET: &str = "marker-of-a-secret";
pub const URL: &str = "https://hooks.example.test/push/orders";

#[derive(Clone)]
pub struct Request {
    pub query: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(body: impl Into<Vec<u8>>, headers: &[(&'static str, &str)]) -> Self {
        let headers = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
        Self { query: String::new(), headers, body: body.into() }
    }

    fn with_token(self, secret: &str) -> Self {
        Self { query: format!("?token={secret}"), ..self }
    }

    pub async fn send(&self, server: &Client) -> Reply {
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        server
            .send("POST", &format!("/push/orders{}", self.query), &headers, self.body.clone())
            .await
    }
}

pub struct Row {
    /// `SECRETS` and `WHSECS` stand for lists of secrets, and `MOCK` for a server with a certificate.
    pub source: &'static str,
    pub signs_body: bool,
    /// What the metadata holds besides the id.
    facts: Value,
    /// From a secret, an id and a body.
    pub request: fn(&str, &str, &[u8]) -> Request,
}

fn standard(names: [&'static str; 3], secret: &str, id: &str, body: &[u8]) -> Request {
    let time = now().to_string();
    let signature =
        format!("v1a,AAAA v1,{}", base64(hmac256(secret, &format!("{id}.{time}."), body)));
    Request::new(body, &[(names[0], id), (names[1], &time), (names[2], &signature)])
}

pub fn rows() -> Vec<Row> {
    let signed = |source, facts, request| Row { source, signs_body: true, facts, request };
    let unsigned = |source, facts, request| Row { source, signs_body: false, facts, request };
    let typed = || json!({"event_type": "paid"});
    vec![
        unsigned("http: { token: SECRETS }", json!({}), |secret, id, body| {
            Request::new(body, &[("idempotency-key", id)]).with_token(secret)
        }),
        unsigned("ironmq_push: { token: SECRETS }", json!({}), |secret, id, body| {
            let url = format!("https://mq.example.test/1/messages/1?oauth={secret}");
            let headers = [
                ("iron-message-id", id),
                ("iron-subscriber-message-url", &url),
                ("content-type", "text/plain; encoding=utf-8"),
            ];
            Request::new(body, &headers).with_token(secret)
        }),
        unsigned(
            "pubsub: { token: SECRETS }",
            json!({"attempt": 2, "attributes": {"a": "b"}}),
            |secret, id, body| {
                let message = json!({"data": base64(body), "messageId": id, "message_id": id, "attributes": {"a": "b"}});
                let wrapped =
                    json!({"message": message, "subscription": "s", "deliveryAttempt": 2});
                Request::new(wrapped.to_string(), &[]).with_token(secret)
            },
        ),
        unsigned("pubsub: { token: SECRETS }", json!({}), |secret, id, body| {
            Request::new(body, &[("x-goog-pubsub-message-id", id)]).with_token(secret)
        }),
        unsigned("cloud_tasks: { token: SECRETS }", json!({"attempt": 1}), |secret, id, body| {
            Request::new(
                body,
                &[("x-cloudtasks-taskname", id), ("x-cloudtasks-taskretrycount", "0")],
            )
            .with_token(secret)
        }),
        signed(sns::SOURCE_WITH_TOKEN, json!({"attributes": {"a": "b"}}), |secret, id, body| {
            Request::new(sns::notification(id, str::from_utf8(body).unwrap()).to_string(), &[])
                .with_token(secret)
        }),
        unsigned(sns::SOURCE_WITH_TOKEN, json!({}), |secret, id, body| {
            let headers = [
                ("x-amz-sns-rawdelivery", "true"),
                ("x-amz-sns-message-id", id),
                ("x-amz-sns-topic-arn", sns::TOPIC),
            ];
            Request::new(body, &headers).with_token(secret)
        }),
        unsigned(
            "event_grid: { token: SECRETS }",
            json!({"event_type": "paid", "attempt": 3}),
            |secret, id, body| {
                let event = format!(
                    r#"[{{"id":"{id}","eventType":"paid","topic":"t","data":{}}}]"#,
                    str::from_utf8(body).unwrap()
                );
                Request::new(event, &[("aeg-delivery-count", "2")]).with_token(secret)
            },
        ),
        unsigned(
            "cloudevents: { token: SECRETS }",
            json!({"event_type": "paid", "attributes": {"source": "a é"}}),
            |secret, id, body| {
                let bearer = format!("Bearer {secret}");
                Request::new(
                    body,
                    &[
                        ("ce-id", id),
                        ("ce-type", "paid"),
                        ("ce-source", "\"a %C3%A9\""),
                        ("authorization", &bearer),
                    ],
                )
            },
        ),
        signed("qstash: { secret: SECRETS }", json!({"attempt": 1}), |secret, id, body| {
            let claims = json!({"iss": "Upstash", "sub": URL, "exp": now() + 300, "body": base64url(sha256(body)) + "="});
            let token = shared_key_jwt(secret, &claims);
            Request::new(
                body,
                &[
                    ("upstash-message-id", id),
                    ("upstash-retried", "0"),
                    ("upstash-signature", &token),
                ],
            )
        }),
        signed("standard_webhooks: { secret: WHSECS }", typed(), |secret, id, body| {
            standard(["webhook-id", "webhook-timestamp", "webhook-signature"], secret, id, body)
        }),
        signed("standard_webhooks: { secret: WHSECS }", typed(), |secret, id, body| {
            standard(["svix-id", "svix-timestamp", "svix-signature"], secret, id, body)
        }),
        signed("github: { secret: SECRETS }", typed(), github),
        signed("github: { secret: SECRETS }", typed(), |secret, id, body| {
            let form =
                format!("payload={}", form_urlencoded::byte_serialize(body).collect::<String>());
            github(secret, id, form.as_bytes())
        }),
        unsigned("gitlab: { token: SECRETS }", typed(), |secret, id, body| {
            Request::new(
                body,
                &[("x-gitlab-token", secret), ("idempotency-key", id), ("x-gitlab-event", "paid")],
            )
        }),
        signed("gitlab: { secret: WHSECS }", json!({}), |secret, id, body| {
            standard(["webhook-id", "webhook-timestamp", "webhook-signature"], secret, id, body)
        }),
        signed("stripe: { secret: SECRETS }", typed(), |secret, _, body| {
            let time = now();
            let signature = hex::encode(hmac256(secret, &format!("{time}."), body));
            Request::new(body, &[("stripe-signature", &format!("t={time},v1={signature},v0=00"))])
        }),
        signed(
            "slack: { secret: SECRETS }",
            json!({"event_type": "paid", "attempt": 1}),
            |secret, _, body| {
                let time = now().to_string();
                let signature =
                    format!("v0={}", hex::encode(hmac256(secret, &format!("v0:{time}:"), body)));
                Request::new(
                    body,
                    &[("x-slack-request-timestamp", &time), ("x-slack-signature", &signature)],
                )
            },
        ),
        signed("shopify: { secret: SECRETS }", typed(), |secret, id, body| {
            let signature = base64(hmac256(secret, "", body));
            Request::new(
                body,
                &[
                    ("x-shopify-hmac-sha256", &signature),
                    ("x-shopify-webhook-id", id),
                    ("x-shopify-topic", "paid"),
                ],
            )
        }),
        signed("twilio: { secret: SECRETS }", json!({}), |secret, id, body| {
            let query = format!("?bodySHA256={}", hex::encode(sha256(body)));
            let signature = base64(hmac_with(
                ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
                secret,
                URL,
                query.as_bytes(),
            ));
            Request {
                query,
                ..Request::new(
                    body,
                    &[("x-twilio-signature", &signature), ("i-twilio-idempotency-token", id)],
                )
            }
        }),
        signed(
            "hmac: { secret: SECRETS, header: X-Seal, algorithm: sha512, encoding: base64, separator: ';', prefix: 'h1=', \
             timestamp_prefix: 'ts=', signed: '{url}|{timestamp}|{body}', id_header: X-Id, event_type_header: X-Kind }",
            typed(),
            |secret, id, body| {
                let time = now();
                let seal = base64(hmac_with(
                    ring::hmac::HMAC_SHA512,
                    secret,
                    &format!("{URL}|{time}|"),
                    body,
                ));
                Request::new(
                    body,
                    &[
                        ("x-seal", &format!("ts={time}; h1={seal}")),
                        ("x-id", id),
                        ("x-kind", "paid"),
                    ],
                )
            },
        ),
        unsigned(
            "jwt: { secret: SECRETS, audience: us, claims: { role: sender } }",
            json!({}),
            |secret, id, body| {
                let token = shared_key_jwt(
                    secret,
                    &json!({"aud": "us", "role": "sender", "exp": now() + 60}),
                );
                Request::new(
                    body,
                    &[("authorization", &format!("Bearer {token}")), ("idempotency-key", id)],
                )
            },
        ),
    ]
}

pub fn github(secret: &str, id: &str, body: &[u8]) -> Request {
    let signature = format!("sha256={}", hex::encode(hmac256(secret, "", body)));
    Request::new(
        body,
        &[
            ("x-hub-signature-256", &signature),
            ("x-github-delivery", id),
            ("x-github-event", "paid"),
        ],
    )
}

impl Row {
    pub async fn rig(&self, store: Store, format: &str) -> Rig {
        let mock = Sink::with(|_| Answer::saying(200, &RSA.certificate())).await;
        let whsecs = format!("[whsec_{}, whsec_{}]", base64("older"), base64(SECRET));
        let source = self
            .source
            .replace("WHSECS", &whsecs)
            .replace("SECRETS", &format!("[older, {SECRET}]"));
        let adjust = |site: &mut Site, config| {
            site.variables.push(("RUST_LOG", "debug".into()));
            format!("public_url: https://hooks.example.test\n{config}    {format}\n")
        };
        Rig::with(store, &source.replace("MOCK", &mock.url), adjust).await
    }
}

async fn every_sender_is_proven_unwrapped_and_deduped(store: Store) {
    let body = |id| {
        format!(r#"{{"id":"{id}", "event_id":"{id}","type":"paid","n":9007199254740993,"é":1.10}}"#)
    };
    for row in rows() {
        let (rig, source) = (row.rig(store, "").await, row.source);
        let request = |secret, id| (row.request)(secret, id, body(id).as_bytes());
        assert_eq!(request("wrong", "m-1").send(&rig.server).await.status, 401, "{source}");
        assert_eq!(rig.post(&[], body("m-1")).await.status, 401, "{source}");
        if row.signs_body {
            let mut changed = request(SECRET, "m-1");
            let digit = changed.body.windows(4).position(|it| it == b"9007").unwrap();
            changed.body[digit] = b'8';
            assert_eq!(changed.send(&rig.server).await.status, 401, "{source}");
        }
        for (secret, id) in [(SECRET, "m-1"), (SECRET, "m-1"), ("older", "m-2")] {
            let reply = request(secret, id).send(&rig.server).await;
            assert_eq!(reply.status, 200, "{source}: {}", reply.text());
        }
        let counts = rig.counts().await;
        assert_eq!(
            [&counts["accepted"], &counts["delivered"], &counts["duplicates"]],
            [2, 2, 1],
            "{source}"
        );
        let first =
            rig.sink.received().into_iter().find(|it| it.body == body("m-1")).expect(source);
        assert_eq!(first.headers["content-type"], "application/json", "{source}");

        let found = rig.server.items("messages?key=m-1").await;
        let message =
            rig.server.get(&format!("messages/{}", found[0]["id"].as_str().unwrap())).await;
        for (name, value) in row.facts.as_object().unwrap() {
            assert_eq!(&message["original"]["metadata"][name], value, "{source}");
        }
        assert_eq!(message["original"]["metadata"]["sender_id"], "m-1");
        let (status, metrics) =
            (rig.server.get("channels/orders").await, rig.server.metrics().await);
        let shown = format!("{message}{status}{metrics}{}{}", rig.server.log(), rig.site.stored());
        let proofs =
            request(SECRET, "m-1").headers.into_iter().filter(|(_, value)| value.len() > 43);
        for secret in
            proofs.map(|(_, value)| value).filter(|it| it != sns::TOPIC).chain([SECRET.into()])
        {
            assert!(!shown.contains(&secret), "{source}: {shown}");
        }
    }
}

on_both_stores!(every_sender_is_proven_unwrapped_and_deduped);
