//! The proof that Pub/Sub and Cloud Tasks give: an OIDC token of one service account.

use jsonwebtoken::Algorithm;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Draft, Push, Refusal, Surroundings,
    claims::{KeySource, Verifier},
    public_url::PublicUrl,
    token::{Token, one_proof},
};
use crate::{net::WebUrl, setting::Secrets};

const KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";
const ISSUERS: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GoogleSettings {
    /// The email of the account whose OIDC tokens are accepted, or a list.
    #[schemars(with = "crate::setting::Texts")]
    service_account: Vec<String>,
    /// The tokens' audience. By default the channel's URL under `public_url`.
    #[schemars(with = "crate::setting::Texts")]
    audience: Vec<String>,
    /// Where the signing keys are, in place of Google's own address.
    jwks_url: Option<WebUrl>,
    /// Sent as `?token=`, in place of OIDC or as well.
    token: Option<Secrets>,
    /// Lets anyone push.
    public: bool,
}

pub struct Oidc(Option<Verifier>);

impl GoogleSettings {
    pub fn proofs(self, around: &Surroundings) -> Result<(Option<Token>, Oidc), String> {
        let Self { service_account, mut audience, jwks_url, token, public } = self;
        let uses_oidc = !service_account.is_empty();
        if !uses_oidc && (!audience.is_empty() || jwks_url.is_some()) {
            return Err(
                "name the `service_account`: anyone can get a token for any audience".into()
            );
        }
        one_proof("`service_account` or `token`", uses_oidc || token.is_some(), public)?;
        if !uses_oidc {
            return Ok((token.map(Token::new), Oidc(None)));
        }
        if audience.is_empty() {
            let url = PublicUrl::new(None, around)?.configured();
            audience.push(url.ok_or("give the tokens' `audience`, or set `public_url`")?);
        }
        let keys =
            KeySource::published_at(jwks_url.map_or_else(|| KEYS.to_owned().try_into(), Ok)?)?;
        let mut verifier =
            Verifier::new(keys, &[Algorithm::RS256], &ISSUERS.map(String::from), &audience);
        let accounts = service_account.iter().map(|it| it.trim().to_lowercase()).collect();
        verifier.pinned =
            vec![("email".into(), accounts), ("email_verified".into(), vec!["true".into()])];
        Ok((token.map(Token::new), Oidc(Some(verifier))))
    }
}

impl Oidc {
    pub async fn verify(&self, push: &Push) -> Result<(), Refusal> {
        let Some(verifier) = &self.0 else { return Ok(()) };
        verifier.verify(push, "authorization").await.map(drop)
    }

    pub fn imitate(&self, _: &mut Draft) -> Result<(), &'static str> {
        self.0.as_ref().map_or(Ok(()), |_| Err("only Google can sign for a `service_account`"))
    }
}
