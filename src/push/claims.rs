//! Checks a JSON Web Token, with the algorithms that the config names.

use jsonwebtoken::{
    Algorithm, DecodingKey, EncodingKey, Header, Validation, crypto::rust_crypto,
    errors::ErrorKind, jwk::Jwk,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Cause, Push, Refusal, key_cache::KeyCache};
use crate::{net::WebUrl, setting::Secrets};

pub type Claims = Map<String, Value>;
/// With their ids.
type KeySet = Vec<(Option<String>, DecodingKey)>;

pub enum KeySource {
    Shared(Secrets),
    Public(DecodingKey),
    Published(Box<KeyCache<KeySet>>),
}

impl KeySource {
    pub fn published_at(url: WebUrl) -> Result<Self, String> {
        KeyCache::new(url, key_set).map(|cache| Self::Published(cache.into()))
    }
}

/// Keys of kinds that cannot be used are left out.
fn key_set(json: &[u8]) -> Result<KeySet, String> {
    #[derive(Deserialize)]
    struct Document {
        keys: Vec<Value>,
    }
    let Document { keys } = serde_json::from_slice(json).map_err(|_| "it is not a JWKS")?;
    let keys = keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
    Ok(keys
        .filter_map(|it| Some((it.common.key_id.clone(), DecodingKey::from_jwk(&it).ok()?)))
        .collect())
}

pub struct Verifier {
    keys: KeySource,
    /// One for each algorithm, since the library takes only one family at a time.
    validations: Vec<Validation>,
    /// Claims, and the values that each may have.
    pub pinned: Vec<(String, Vec<String>)>,
}

impl Verifier {
    /// An empty `issuers` or `audiences` allows any.
    pub fn new(
        keys: KeySource,
        algorithms: &[Algorithm],
        issuers: &[String],
        audiences: &[String],
    ) -> Self {
        // Without this the library panics in a program that has switched on both of its providers.
        rust_crypto::DEFAULT_PROVIDER.install_default().ok();
        let validation = |algorithm: &Algorithm| {
            let mut rules = Validation::new(*algorithm);
            (rules.validate_nbf, rules.validate_aud) = (true, !audiences.is_empty());
            for (name, rule, allowed) in
                [("iss", &mut rules.iss, issuers), ("aud", &mut rules.aud, audiences)]
            {
                if !allowed.is_empty() {
                    *rule = Some(allowed.iter().cloned().collect());
                    rules.required_spec_claims.insert(name.into());
                }
            }
            rules
        };
        Self { keys, validations: algorithms.iter().map(validation).collect(), pinned: Vec::new() }
    }

    /// Of the token in the header `name`, with or without `Bearer`.
    pub async fn verify(&self, push: &Push, name: &str) -> Result<Claims, Refusal> {
        let token = push.required(name)?.rsplit(' ').next().unwrap_or_default();
        let not_a_token =
            |_| Cause::MalformedProof.because(format!("the {name} header holds no JWT"));
        let Header { alg, kid, .. } = jsonwebtoken::decode_header(token).map_err(not_a_token)?;
        let rules = self.validations.iter().find(|it| it.algorithms == [alg]).ok_or_else(|| {
            Cause::WrongSignature.because(format!("the token's algorithm, {alg:?}, is not allowed"))
        })?;
        for key in self.keys_for(kid).await? {
            match jsonwebtoken::decode::<Claims>(token, &key, rules) {
                Ok(token) => return self.check_pinned(token.claims),
                Err(error) => explain(error.into_kind(), token).map_or(Ok(()), Err)?,
            }
        }
        Err(Cause::WrongSignature.because("the token's signature matches no key"))
    }

    async fn keys_for(&self, id: Option<String>) -> Result<Vec<DecodingKey>, Refusal> {
        Ok(match &self.keys {
            KeySource::Shared(secrets) => {
                secrets.iter().flat_map(|it| DecodingKey::from_secret(it.as_bytes())).collect()
            }
            KeySource::Public(key) => vec![key.clone()],
            KeySource::Published(cache) => {
                let fits = |(its_id, _): &&(_, _)| id.is_none() || *its_id == id;
                let path = cache.endpoint.url.target();
                let set = cache.get(&path, |set| set.iter().any(|it| fits(&it))).await?;
                set.iter().filter(fits).map(|(_, key)| key.clone()).collect()
            }
        })
    }

    fn check_pinned(&self, claims: Claims) -> Result<Claims, Refusal> {
        for (name, allowed) in &self.pinned {
            let value = claims.get(name).unwrap_or(&Value::Null);
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if value.is_null() || !allowed.contains(&text) {
                return Err(wrong_claim(name, value));
            }
        }
        Ok(claims)
    }

    /// A token that this would accept, with `claims` added, if it has a secret to make one with.
    pub fn issue(&self, mut claims: Claims) -> Option<String> {
        let (KeySource::Shared(secrets), rules) = (&self.keys, self.validations.first()?) else {
            return None;
        };
        let now = jiff::Timestamp::now().as_second();
        claims.extend([("nbf".into(), now.into()), ("exp".into(), (now + 300).into())]);
        let named = [("iss", &rules.iss), ("aud", &rules.aud)];
        let named =
            named.into_iter().filter_map(|(name, all)| Some((name, all.as_ref()?.iter().next()?)));
        let pinned =
            self.pinned.iter().filter_map(|(name, all)| Some((name.as_str(), all.first()?)));
        claims.extend(named.chain(pinned).map(|(name, value)| (name.into(), value.clone().into())));
        let key = EncodingKey::from_secret(secrets.first().as_bytes()).ok()?;
        jsonwebtoken::encode(&Header::new(*rules.algorithms.first()?), &claims, &key).ok()
    }
}

/// `None` if another key might do. The claims are looked at only after the signature has matched.
fn explain(error: ErrorKind, token: &str) -> Option<Refusal> {
    let claim = |name: &str| {
        let claims: Value =
            jsonwebtoken::dangerous::insecure_decode_claims(token).unwrap_or_default();
        wrong_claim(name, &claims[name])
    };
    Some(match error {
        ErrorKind::ExpiredSignature => Cause::StaleTimestamp.because("the token has expired"),
        ErrorKind::ImmatureSignature => Cause::StaleTimestamp.because("the token is not valid yet"),
        ErrorKind::InvalidIssuer => claim("iss"),
        ErrorKind::InvalidAudience => claim("aud"),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => claim(&name),
        _ => return None,
    })
}

fn wrong_claim(name: &str, value: &Value) -> Refusal {
    // An audience is often a URL, whose query may hold a token.
    let shown = value.to_string();
    Cause::WrongClaim.because(match shown.split('?').next().filter(|_| !value.is_null()) {
        Some(shown) => format!("the token's {name} is {shown}, which is not allowed"),
        None => format!("the token has no {name}"),
    })
}
