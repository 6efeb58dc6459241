//! `qstash`: Upstash QStash, whose signature is a JWT that names the URL and the body's hash.

use async_trait::async_trait;
use base64::Engine;
use hyper::Method;
use jsonwebtoken::Algorithm;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    net::WebUrl,
    push::{
        Cause, Draft, Opened, Push, Refusal, Sender, Source, Surroundings,
        claims::{Claims, KeySource, Verifier},
        public_url::PublicUrl,
        token::{Token, one_proof},
    },
    setting::Secrets,
    signature::BASE64_URL,
};

const ID: &str = "upstash-message-id";
const SIGNATURE: &str = "upstash-signature";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "QStash")]
pub struct Settings {
    /// The current signing key, and the next.
    secret: Option<Secrets>,
    /// The whole URL that QStash calls.
    public_url: Option<WebUrl>,
    /// Sent as `Authorization: Bearer` or `?token=`, in place of a signature or as well.
    token: Option<Secrets>,
    /// Lets anyone push.
    public: bool,
}

pub fn source(settings: Settings, around: &Surroundings) -> Result<Source, String> {
    let Settings { secret, public_url, token, public } = settings;
    one_proof("`secret` or `token`", secret.is_some() || token.is_some(), public)?;
    let verifier = secret.map(|it| {
        Verifier::new(KeySource::Shared(it), &[Algorithm::HS256], &["Upstash".into()], &[])
    });
    let qstash = QStash { verifier, url: PublicUrl::new(public_url, around)? };
    Ok(Source::new(token.map(Token::new), qstash).also_taking(&[Method::PUT, Method::PATCH]))
}

struct QStash {
    verifier: Option<Verifier>,
    url: PublicUrl,
}

#[async_trait]
impl Sender for QStash {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        if let Some(verifier) = &self.verifier {
            let claims = verifier.verify(push, SIGNATURE).await?;
            let claim = |name| claims.get(name).and_then(|it| it.as_str()).unwrap_or_default();
            if !self.url.of(push).iter().any(|url| url == claim("sub")) {
                let hint = self.url.hint(push);
                return Err(
                    Cause::WrongClaim.because(format!("the token is for another URL; {hint}"))
                );
            }
            let hash = BASE64_URL.decode(claim("body")).unwrap_or_default();
            if !push.signed_bodies().any(|body| Sha256::digest(body)[..] == hash) {
                return Err(Cause::WrongSignature.because("the token is for another body"));
            }
        }
        let item = push.whole().with_id(push.header(ID));
        Ok(item.with_attempt(push.attempt_after("upstash-retried")).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        draft.put_id_in(ID);
        let url = self.url.configured().unwrap_or_else(|| draft.url.clone());
        let claims = [("sub", url), ("body", BASE64_URL.encode(Sha256::digest(&draft.body)))];
        let claims = Claims::from_iter(claims.map(|(name, value)| (name.into(), value.into())));
        self.verifier
            .as_ref()
            .and_then(|it| it.issue(claims))
            .inspect(|it| draft.set(SIGNATURE, it));
        Ok(())
    }
}
