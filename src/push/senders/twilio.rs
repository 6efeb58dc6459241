//! `twilio`: a Twilio webhook, whose signature covers the URL and a form's fields.

use std::collections::BTreeSet;

use async_trait::async_trait;
use hyper::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    channel::Format,
    net::WebUrl,
    push::{
        Cause, Draft, Item, Opened, Push, Refusal, Sender, Source, Surroundings, metadata,
        public_url::PublicUrl, request::answer, token::one_proof,
    },
    setting::Secrets,
    signature::{Algorithm, Encoding, Keys},
};

const ID: &str = "i-twilio-idempotency-token";
const SIGNATURE: &str = "x-twilio-signature";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Twilio")]
pub struct Settings {
    /// The auth token or a shared key's secret, or a list while you rotate.
    secret: Option<Secrets>,
    /// The whole URL that Twilio calls.
    public_url: Option<WebUrl>,
    /// Lets anyone push.
    public: bool,
}

pub fn source(settings: Settings, around: &Surroundings) -> Result<Source, String> {
    one_proof("`secret`", settings.secret.is_some(), settings.public)?;
    let keys =
        |it: Secrets| [Algorithm::Sha1, Algorithm::Sha256].map(|hash| Keys::new(hash, it.iter()));
    let url = PublicUrl::new(settings.public_url, around)?;
    let source = Source::new(None, Twilio { keys: settings.secret.map(keys), url });
    Ok(Source { has_forms: true, ..source.also_taking(&[Method::GET]) })
}

struct Twilio {
    keys: Option<[Keys; 2]>,
    url: PublicUrl,
}

#[async_trait]
impl Sender for Twilio {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let hash = metadata::query(&push.head).into_iter().find(|(name, _)| name == "bodySHA256");
        let hash = hash.map(|(_, hash)| hash);
        self.verify(push, hash.as_deref())?;
        let mut item = Item { format: hash.is_none().then_some(Format::Form), ..push.whole() };
        if push.head.method == Method::GET {
            let query = push.head.uri.query().unwrap_or_default().to_owned();
            (item.body, item.content_type) = (Some(query.into()), None);
        }
        let nothing_to_say = answer(&[("content-type", "text/xml")], "<Response/>");
        Ok(Opened::Answered(item.with_id(push.header(ID)).into(), nothing_to_say))
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        draft.put_id_in(ID);
        let (mut url, mut fields) =
            (self.url.configured().unwrap_or_else(|| draft.url.clone()), String::new());
        if draft.body.first().is_some_and(u8::is_ascii_alphabetic) {
            fields = sorted_fields(&draft.body);
        } else {
            let query = format!("?bodySHA256={}", hex::encode(Sha256::digest(&draft.body)));
            url = url.split('?').next().unwrap_or_default().to_owned() + &query;
            draft.url += &query;
        }
        let tag = self
            .keys
            .as_ref()
            .and_then(|[keys, _]| keys.sign(&[url.as_bytes(), fields.as_bytes()]).next());
        tag.inspect(|it| draft.set(SIGNATURE, &Encoding::Base64.encode(it.as_ref())));
        Ok(())
    }
}

impl Twilio {
    fn verify(&self, push: &Push, body_hash: Option<&str>) -> Result<(), Refusal> {
        let Some(keys) = &self.keys else { return Ok(()) };
        let offered = Vec::from_iter(Encoding::Base64.decode(push.required(SIGNATURE)?));
        let fields = match body_hash.map(|it| Encoding::Hex.decode(it).unwrap_or_default()) {
            Some(hash) if push.signed_bodies().any(|body| Sha256::digest(body)[..] == hash) => {
                String::new()
            }
            Some(_) => {
                return Err(Cause::WrongSignature.because("the body does not match bodySHA256"));
            }
            // Any other body reads as a form too, and so cannot go unsigned.
            None => sorted_fields(&push.body),
        };
        let signed = |url: String| {
            keys.iter().any(|it| it.made_any(&offered, &[url.as_bytes(), fields.as_bytes()]))
        };
        if self.url.of(push).into_iter().flat_map(with_and_without_port).flatten().any(signed) {
            return Ok(());
        }
        let hint = self.url.hint(push);
        Err(Cause::WrongSignature.because(format!("the signature matches no secret; {hint}")))
    }
}

fn sorted_fields(form: &[u8]) -> String {
    let fields: BTreeSet<_> = form_urlencoded::parse(form).collect();
    fields.into_iter().flat_map(|(name, value)| [name, value]).collect()
}

/// Twilio signs one or the other, by product.
fn with_and_without_port(url: String) -> Option<[String; 2]> {
    let url = WebUrl::try_from(url).ok()?;
    let (scheme, host, target) = (url.0.scheme_str()?, url.0.host()?, url.target());
    let port = url.0.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    Some([format!("{scheme}://{host}{target}"), format!("{scheme}://{host}:{port}{target}")])
}
