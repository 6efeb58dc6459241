//! HMAC signatures in a header, described as data, for senders that are checked and receivers that check.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use ring::hmac;
use schemars::JsonSchema;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::setting::Secrets;

const LENIENT: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
/// Writes padding, and reads with or without it.
pub const BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
pub const BASE64_URL: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "HashAlgorithm")]
pub enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
    Base64url,
}

impl Encoding {
    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => BASE64.encode(bytes),
            Self::Base64url => BASE64_URL.encode(bytes),
        }
    }

    pub fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => BASE64.decode(text).ok(),
            Self::Base64url => BASE64_URL.decode(text).ok(),
        }
    }
}

/// One key, or several while they are rotated.
#[derive(Clone)]
pub struct Keys(Vec<hmac::Key>);

impl Keys {
    pub fn new(algorithm: Algorithm, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let algorithm = match algorithm {
            Algorithm::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Algorithm::Sha256 => hmac::HMAC_SHA256,
            Algorithm::Sha384 => hmac::HMAC_SHA384,
            Algorithm::Sha512 => hmac::HMAC_SHA512,
        };
        Self(keys.into_iter().map(|key| hmac::Key::new(algorithm, key.as_ref())).collect())
    }

    /// Standard Webhooks secrets, whose key is the base64 after `whsec_`.
    pub fn standard(secrets: &Secrets) -> Result<Self, &'static str> {
        let decode = |secret: &str| {
            BASE64.decode(secret.trim_start_matches("whsec_")).ok().filter(|key| !key.is_empty())
        };
        let keys: Option<Vec<_>> = secrets.iter().map(decode).collect();
        Ok(Self::new(Algorithm::Sha256, keys.ok_or("the secret must be `whsec_` and then base64")?))
    }

    /// Each key's signature of `parts`, joined.
    pub fn sign<'a>(&'a self, parts: &'a [&[u8]]) -> impl Iterator<Item = hmac::Tag> + 'a {
        self.0.iter().map(move |key| {
            let mut context = hmac::Context::with_key(key);
            parts.iter().for_each(|part| context.update(part));
            context.sign()
        })
    }

    /// Compares in constant time.
    pub fn made_any(&self, offered: &[Vec<u8>], parts: &[&[u8]]) -> bool {
        self.sign(parts).any(|tag| offered.iter().any(|it| it.ct_eq(tag.as_ref()).into()))
    }
}

/// Where a request gives the time of its signature, in seconds since 1970.
#[derive(Clone, Debug)]
pub enum Stamp {
    Header(HeaderName),
    /// The item of the signature's header that starts with this.
    Item(String),
}

#[derive(Clone, Debug)]
pub struct Scheme {
    pub header: HeaderName,
    /// Stands before each signature.
    pub prefix: String,
    /// Stands between the header's items.
    pub separator: char,
    pub encoding: Encoding,
    /// What is signed, in which `{body}`, `{timestamp}`, `{id}` and `{url}` are filled in.
    pub signed: String,
    pub stamp: Option<Stamp>,
    pub id_header: Option<HeaderName>,
}

/// What a signature may cover.
#[derive(Clone, Copy)]
pub struct Covered<'a> {
    pub body: &'a [u8],
    pub timestamp: &'a str,
    pub id: &'a str,
    pub url: &'a str,
}

impl Scheme {
    /// The body alone, in hex.
    pub fn in_header(header: HeaderName) -> Self {
        Self {
            header,
            prefix: String::new(),
            separator: ',',
            encoding: Encoding::Hex,
            signed: "{body}".into(),
            stamp: None,
            id_header: None,
        }
    }

    /// Standard Webhooks, under these names for the id, the timestamp and the signature.
    pub fn standard_as(names: [&'static str; 3]) -> Self {
        let [id, timestamp, header] = names.map(HeaderName::from_static);
        Self {
            header,
            prefix: "v1,".into(),
            separator: ' ',
            encoding: Encoding::Base64,
            signed: "{id}.{timestamp}.{body}".into(),
            stamp: Some(Stamp::Header(timestamp)),
            id_header: Some(id),
        }
    }

    pub fn standard() -> Self {
        Self::standard_as(["webhook-id", "webhook-timestamp", "webhook-signature"])
    }

    pub fn parts<'a>(&'a self, covered: Covered<'a>) -> Vec<&'a [u8]> {
        let mut parts = Vec::new();
        for piece in self.signed.split_inclusive('}') {
            let (literal, value) = match piece.rsplit_once('{') {
                Some((literal, "body}")) => (literal, covered.body),
                Some((literal, "timestamp}")) => (literal, covered.timestamp.as_bytes()),
                Some((literal, "id}")) => (literal, covered.id.as_bytes()),
                Some((literal, "url}")) => (literal, covered.url.as_bytes()),
                _ => (piece, &[][..]),
            };
            parts.extend([literal.as_bytes(), value]);
        }
        parts
    }

    /// Adds the headers of a request that is sent now, with one signature for each key.
    pub fn sign(&self, keys: &Keys, [id, url]: [&str; 2], body: &[u8], headers: &mut HeaderMap) {
        let timestamp = &jiff::Timestamp::now().as_second().to_string();
        let mut set = |name: &HeaderName, value: &str| {
            headers.extend(HeaderValue::try_from(value).map(|value| (name.clone(), value)));
        };
        let mut items = Vec::new();
        match &self.stamp {
            Some(Stamp::Header(name)) => set(name, timestamp),
            Some(Stamp::Item(prefix)) => items.push(format!("{prefix}{timestamp}")),
            None => {}
        }
        self.id_header.iter().for_each(|name| set(name, id));
        for tag in keys.sign(&self.parts(Covered { body, timestamp, id, url })) {
            items.push(format!("{}{}", self.prefix, self.encoding.encode(tag.as_ref())));
        }
        set(&self.header, &items.join(&self.separator.to_string()));
    }
}
