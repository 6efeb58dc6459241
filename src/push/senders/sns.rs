//! `sns`: an Amazon SNS subscription over HTTP.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::Engine;
use jiff::Timestamp;
use ring::signature::{self, UnparsedPublicKey};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    net::WebUrl,
    push::{
        Cause, Draft, Item, Opened, Push, Refusal, Sender, Source, key_cache::KeyCache,
        request::answer, signed::check_age, token::Token,
    },
    setting::{Secrets, Span},
    signature::BASE64,
};

/// A retry repeats the first timestamp, and a refusal is final.
const DEFAULT_TOLERANCE: Duration = Duration::from_secs(48 * 3600);
const RAW: &str = "x-amz-sns-rawdelivery";

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Sns")]
pub struct Settings {
    /// The ARNs of the topics that may push.
    #[schemars(with = "crate::setting::Texts")]
    topics: Vec<String>,
    /// Sent as `?token=`. Raw message delivery, which is not signed, needs it.
    token: Option<Secrets>,
    /// Where certificates and confirmations are fetched, in place of the topic's region.
    endpoint: Option<WebUrl>,
    /// How old a message may be. `2d` by default.
    tolerance: Option<Span>,
}

pub fn source(settings: Settings) -> Result<Source, String> {
    let (mut topics, mut regions) = (HashMap::new(), HashMap::<String, Arc<Region>>::new());
    for topic in settings.topics.iter().map(|it| it.trim()) {
        let is_name =
            |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let origin = match topic.split(':').collect::<Vec<_>>()[..] {
            ["arn", partition, "sns", region, _, _] if is_name(region) => {
                let country = if partition == "aws-cn" { ".cn" } else { "" };
                format!("https://sns.{region}.amazonaws.com{country}")
            }
            _ => {
                return Err(format!(
                    "{topic:?} is not like arn:aws:sns:us-east-1:123456789012:orders"
                ));
            }
        };
        if !regions.contains_key(&origin) {
            let host = settings.endpoint.clone().map_or_else(|| origin.clone().try_into(), Ok)?;
            let certificates = KeyCache::new(host, certificate)?;
            regions.insert(origin.clone(), Region { origin: origin.clone(), certificates }.into());
        }
        topics.insert(topic.to_owned(), regions[&origin].clone());
    }
    if topics.is_empty() {
        return Err("name the `topics`: every AWS account's topics make valid signatures".into());
    }
    let tolerance = settings.tolerance.map_or(DEFAULT_TOLERANCE, |it| it.0);
    let sns = Sns { topics, has_token: settings.token.is_some(), tolerance };
    Ok(Source::new(settings.token.map(Token::new), sns))
}

struct Sns {
    topics: HashMap<String, Arc<Region>>,
    has_token: bool,
    tolerance: Duration,
}

struct Region {
    origin: String,
    certificates: KeyCache<Certificate>,
}

struct Certificate {
    key: Vec<u8>,
    /// In seconds since 1970.
    valid: std::ops::RangeInclusive<i64>,
}

fn certificate(pem: &[u8]) -> Result<Certificate, String> {
    const UNREADABLE: &str = "it is not a certificate";
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).map_err(|_| UNREADABLE)?;
    let parsed = pem.parse_x509().map_err(|_| UNREADABLE)?;
    let valid = parsed.validity().not_before.timestamp()..=parsed.validity().not_after.timestamp();
    Ok(Certificate { key: parsed.public_key().subject_public_key.data.to_vec(), valid })
}

#[async_trait]
impl Sender for Sns {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let confirms = push.header("x-amz-sns-message-type").is_some_and(|it| it != "Notification");
        if push.header(RAW).is_some_and(|it| it.eq_ignore_ascii_case("true")) && !confirms {
            return self.open_raw(push);
        }
        let body: Value = push.json().map_err(|_| malformed("the body is not an SNS message"))?;
        let field = |name: &str| body[name].as_str();
        let topic = field("TopicArn").ok_or_else(|| malformed("the body has no TopicArn"))?;
        let region = self.region(topic)?;
        let sent = field("Timestamp").and_then(|it| it.parse().ok());
        let sent = sent.ok_or_else(|| malformed("the body has no Timestamp"))?;
        region.verify(&body, sent).await?;
        check_age(sent, self.tolerance)?;
        match field("Type") {
            Some("Notification") => return Ok(notification(&body).into()),
            Some("SubscriptionConfirmation") => {
                let target = region.allowed(field("SubscribeURL"), "SubscribeURL")?.target();
                region.certificates.endpoint.get(&target).await.map_err(|error| {
                    Cause::FetchFailed.because(format!("cannot confirm the subscription: {error}"))
                })?;
                tracing::info!(topic, "confirmed an SNS subscription");
            }
            // Its SubscribeURL would subscribe again.
            _ => tracing::warn!(topic, "an SNS subscription has ended"),
        }
        Ok(Opened::Handshake(answer(&[], "")))
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        draft.set(RAW, "true");
        draft.set("x-amz-sns-topic-arn", self.topics.keys().min().map_or("", String::as_str));
        draft.put_id_in("x-amz-sns-message-id");
        self.has_token.then_some(()).ok_or("only Amazon can sign for an SNS source with no `token`")
    }
}

impl Sns {
    fn region(&self, topic: &str) -> Result<&Region, Refusal> {
        let refusal =
            || Cause::TopicNotAllowed.because(format!("the topic {topic:?} is not allowed"));
        self.topics.get(topic).map(|it| &**it).ok_or_else(refusal)
    }

    fn open_raw(&self, push: &Push) -> Result<Opened, Refusal> {
        if !self.has_token {
            return Err(malformed("raw message delivery is not signed; give the source a `token`"));
        }
        let topic = push.required("x-amz-sns-topic-arn")?;
        self.region(topic)?;
        let mut item = push.whole().with_id(push.header("x-amz-sns-message-id"));
        item.facts.note("topic", Some(topic));
        Ok(item.into())
    }
}

impl Region {
    /// Only the exact host will do: names such as `sns.s3-us-west-2.amazonaws.com` are anyone's.
    fn allowed(&self, url: Option<&str>, name: &str) -> Result<WebUrl, Refusal> {
        let ours = [&self.origin, &self.certificates.endpoint.url.origin()];
        let url = url.and_then(|it| WebUrl::try_from(it.to_owned()).ok());
        url.filter(|it| ours.contains(&&it.origin())).ok_or_else(|| {
            Cause::UrlNotAllowed.because(format!("the {name} is not at {}", self.origin))
        })
    }

    async fn verify(&self, body: &Value, sent: Timestamp) -> Result<(), Refusal> {
        let field = |name: &str| body[name].as_str();
        let names: &[&str] = match field("Type") {
            Some("Notification") => {
                &["Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"]
            }
            _ => {
                &["Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"]
            }
        };
        let signed: String =
            names.iter().filter_map(|it| Some(format!("{it}\n{}\n", field(it)?))).collect();
        let algorithm = match field("SignatureVersion") {
            Some("1") => &signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            Some("2") => &signature::RSA_PKCS1_2048_8192_SHA256,
            _ => return Err(malformed("the SignatureVersion is neither 1 nor 2")),
        };
        let offered = field("Signature").and_then(|it| BASE64.decode(it).ok());
        let offered = offered.ok_or_else(|| malformed("the body has no Signature"))?;
        let url = self.allowed(field("SigningCertURL"), "SigningCertURL")?.0;
        if url.query().is_some() || !url.path().ends_with(".pem") {
            return Err(
                Cause::UrlNotAllowed.because("the SigningCertURL does not name a .pem file")
            );
        }
        let certificate = self.certificates.get(url.path(), |_| true).await?;
        if !certificate.valid.contains(&sent.as_second()) {
            return Err(
                Cause::WrongSignature.because("the certificate was not valid at the Timestamp")
            );
        }
        UnparsedPublicKey::new(algorithm, &certificate.key)
            .verify(signed.as_bytes(), &offered)
            .map_err(|_| {
                Cause::WrongSignature.because("the signature does not match the certificate")
            })
    }
}

/// Leaves out the UnsubscribeURL, with which anyone could end the subscription.
fn notification(body: &Value) -> Item {
    let field = |name: &str| body[name].as_str();
    let mut item =
        Item { body: field("Message").map(|it| it.to_owned().into()), ..Item::default() };
    for (name, from) in
        [("topic", "TopicArn"), ("subject", "Subject"), ("publish_time", "Timestamp")]
    {
        item.facts.note(name, field(from));
    }
    let attributes = body["MessageAttributes"].as_object().into_iter().flatten();
    item.facts.attributes =
        attributes.map(|(name, it)| (name.clone(), it["Value"].clone())).collect();
    item.with_id(field("MessageId"))
}

fn malformed(detail: &str) -> Refusal {
    Cause::MalformedProof.because(detail)
}
