use super::Rig;
use crate::support::*;

pub const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:orders";
pub const SOURCE_WITH_TOKEN: &str = "sns: { topics: 'arn:aws:sns:eu-west-1:123456789012:orders', token: SECRETS, endpoint: 'MOCK' }";

fn signed(mut message: Value) -> Value {
    let names = [
        "Message",
        "MessageId",
        "Subject",
        "SubscribeURL",
        "Timestamp",
        "Token",
        "TopicArn",
        "Type",
    ];
    let lines =
        names.iter().filter_map(|name| Some(format!("{name}\n{}\n", message[name].as_str()?)));
    message["Signature"] = base64(RSA.sign(lines.collect::<String>().as_bytes())).into();
    message
}

pub fn notification(id: &str, message: &str) -> Value {
    signed(json!({
        "Type": "Notification", "MessageId": id, "TopicArn": TOPIC, "Message": message, "Subject": null,
        "Timestamp": jiff::Timestamp::now().to_string(), "SignatureVersion": "2",
        "SigningCertURL": "https://sns.eu-west-1.amazonaws.com/cert.pem",
        "UnsubscribeURL": "https://sns.eu-west-1.amazonaws.com/?Action=Unsubscribe",
        "MessageAttributes": {"a": {"Type": "String", "Value": "b"}},
    }))
}

fn with(changes: Value) -> String {
    let mut message = notification("m-1", r#"{"order":"é-7"}"#);
    message.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    signed(message).to_string()
}

async fn rig() -> (Rig, Sink) {
    let amazon = Sink::with(|_| Answer::saying(200, &RSA.certificate())).await;
    (Rig::new(&format!("sns: {{ topics: ['{TOPIC}'], endpoint: '{}' }}", amazon.url)).await, amazon)
}

#[tokio::test]
async fn the_inner_message_is_delivered_and_a_confirmation_is_not() {
    let (rig, amazon) = rig().await;
    for kind in ["SubscriptionConfirmation", "UnsubscribeConfirmation"] {
        let url = format!("{}/?Action=ConfirmSubscription&Token=t", amazon.url);
        assert_eq!(
            rig.post(&[], with(json!({"Type": kind, "SubscribeURL": url, "Token": "t"})))
                .await
                .status,
            200
        );
    }
    let reply = rig.post(&[("content-type", "text/plain; charset=UTF-8")], with(json!({}))).await;
    assert!(!rig.outcome(&reply).await.to_string().contains("Unsubscribe"));
    assert_eq!(rig.sink.received()[0].body, r#"{"order":"é-7"}"#);
    assert_eq!(rig.counts().await["accepted"], 1);
    let fetched: Vec<_> = amazon.received().into_iter().map(|it| it.target).collect();
    assert_eq!(fetched, ["/cert.pem", "/?Action=ConfirmSubscription&Token=t"]);
}

#[tokio::test]
async fn only_what_the_config_allows_is_fetched() {
    let ((rig, amazon), stranger) = (rig().await, Sink::answering(200).await);
    let other = with(json!({"TopicArn": "arn:aws:sns:eu-west-1:999999999999:orders"}));
    rig.assert_refused(rig.post(&[], other).await, 401, "999999999999:orders\\\" is not allowed")
        .await;
    for url in [
        &format!("{}/cert.pem", stranger.url),
        "https://sns.s3-us-west-2.amazonaws.com/cert.pem",
        "https://sns.eu-west-1.amazonaws.com:8443/cert.pem",
        "https://sns.eu-west-1.amazonaws.com@example.test/cert.pem",
        "http://sns.eu-west-1.amazonaws.com/cert.pem",
        "https://sns.eu-west-1.amazonaws.com/?Action=Unsubscribe&x=.pem",
    ] {
        rig.assert_refused(
            rig.post(&[], with(json!({"SigningCertURL": url}))).await,
            401,
            "SigningCertURL",
        )
        .await;
    }
    let raw = [("x-amz-sns-rawdelivery", "true"), ("x-amz-sns-topic-arn", TOPIC)];
    rig.assert_refused(rig.post(&raw, "{}").await, 401, "raw message delivery is not signed").await;
    assert_eq!(amazon.count(), 0);
    let elsewhere = with(
        json!({"Type": "SubscriptionConfirmation", "SubscribeURL": stranger.url, "Token": "t"}),
    );
    rig.assert_refused(rig.post(&[], elsewhere).await, 401, "SubscribeURL is not at").await;
    assert_eq!(stranger.count(), 0);
}

#[tokio::test]
async fn a_certificate_that_cannot_be_fetched_is_a_passing_fault() {
    let (rig, amazon) = rig().await;
    amazon.answer(500);
    rig.assert_refused(rig.post(&[], with(json!({}))).await, 503, "HTTP 500").await;
    amazon.behave(|_| Answer::saying(200, &RSA.certificate()));
    eventually("the retry", async || {
        (rig.post(&[], with(json!({}))).await.status == 200).then_some(())
    })
    .await;
}
