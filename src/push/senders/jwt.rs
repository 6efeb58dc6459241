//! `jwt`: any other sender that proves itself with a JSON Web Token.

use std::path::PathBuf;

use async_trait::async_trait;
use hyper::header::{AUTHORIZATION, HeaderName};
use indexmap::IndexMap;
use jsonwebtoken::{Algorithm, DecodingKey};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    net::WebUrl,
    push::{
        Draft, Opened, Push, Refusal, Sender, Source, Surroundings,
        claims::{Claims, KeySource, Verifier},
    },
    setting::{Header, Secrets, Texts, read_text},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Jwt")]
pub struct Settings {
    /// A shared key, or a list while you rotate.
    secret: Option<Secrets>,
    /// A PEM file with an RSA, EC or Ed25519 public key.
    public_key: Option<PathBuf>,
    /// Where the sender publishes its keys.
    jwks_url: Option<WebUrl>,
    /// By default HS256 with a `secret`, and otherwise RS256, ES256 and EdDSA.
    #[schemars(with = "Texts")]
    algorithms: Vec<Algorithm>,
    #[schemars(with = "Texts")]
    issuer: Vec<String>,
    #[schemars(with = "Texts")]
    audience: Vec<String>,
    /// Other claims, and the values that each may have.
    #[schemars(with = "IndexMap<String, Texts>")]
    claims: IndexMap<String, Vec<String>>,
    /// The header that holds the token. `Authorization` by default.
    header: Option<Header>,
    id_header: Option<Header>,
}

pub fn source(settings: Settings, around: &Surroundings) -> Result<Source, String> {
    let keys = match (settings.secret, settings.public_key, settings.jwks_url) {
        (Some(secrets), None, None) => KeySource::Shared(secrets),
        (None, Some(path), None) => {
            let pem = read_text(&around.folder.join(path))?;
            let readers =
                [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
            let key = readers.iter().find_map(|read| read(pem.as_bytes()).ok());
            KeySource::Public(key.ok_or("`public_key` holds no public key in PEM form")?)
        }
        (None, None, Some(_)) if settings.audience.is_empty() && settings.claims.is_empty() => {
            return Err(
                "give an `audience` or `claims`: published keys sign tokens for others too".into(),
            );
        }
        (None, None, Some(url)) => KeySource::published_at(url)?,
        _ => return Err("give one of `secret`, `public_key` and `jwks_url`".into()),
    };
    let shared = matches!(keys, KeySource::Shared(_));
    let algorithms = match &settings.algorithms[..] {
        [] if shared => &[Algorithm::HS256][..],
        [] => &[Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA],
        chosen => chosen,
    };
    if algorithms
        .iter()
        .any(|it| matches!(it, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) != shared)
    {
        return Err("the HS algorithms go with a `secret`, and all others with public keys".into());
    }
    let mut verifier = Verifier::new(keys, algorithms, &settings.issuer, &settings.audience);
    verifier.pinned.extend(settings.claims);
    let header = settings.header.map_or(AUTHORIZATION, |it| it.0);
    let id_header =
        settings.id_header.map_or(HeaderName::from_static("idempotency-key"), |it| it.0);
    Ok(Source::new(None, Jwt { verifier, header: header.clone(), id_header })
        .hiding(header.as_str()))
}

struct Jwt {
    verifier: Verifier,
    header: HeaderName,
    id_header: HeaderName,
}

#[async_trait]
impl Sender for Jwt {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let claims = self.verifier.verify(push, self.header.as_str()).await?;
        // Its producer chooses the id, and may use it again.
        let mut item = push.whole().with_id(push.header(&self.id_header)).within(&[&push.body]);
        item.facts.note("subject", claims.get("sub").cloned());
        Ok(item.into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        let token =
            self.verifier.issue(Claims::new()).ok_or("only the sender has the private key")?;
        for (name, value) in
            [(&self.header, format!("Bearer {token}")), (&self.id_header, draft.id.clone())]
        {
            draft.headers.extend(value.parse().map(|value| (name.clone(), value)));
        }
        Ok(())
    }
}
