//! Kinds of value that several components' settings share.

use std::{fmt, io::Read, path::Path, time::Duration};

use hyper::header::HeaderName;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use subtle::ConstantTimeEq;

use crate::channel::{Content, Format};

const MAX_FILE_BYTES: u64 = 16 << 20;
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A length of time, such as `250ms`, `15s`, `10m`, `2h` or `7d`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", !try_from)]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Upper case would make `5M` five months.
        match humantime::parse_duration(text.trim().to_lowercase().as_str()) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("{text:?} is longer than 100 years")),
            Err(_) => Err(format!(
                "{text:?} is not a duration; give a number and ms, s, m, h or d, such as 15s"
            )),
        }
    }
}

/// A number of bytes, such as `65536`, `500 KB` or `32 MiB`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", !try_from)]
pub struct Size(pub usize);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size =
            text.trim().parse::<bytesize::ByteSize>().ok().and_then(|it| it.0.try_into().ok());
        size.map(Self)
            .ok_or_else(|| format!("{text:?} is not a size; give one such as 500KB or 32MiB"))
    }
}

/// One secret, or several while they are rotated.
#[derive(Clone, JsonSchema)]
#[schemars(with = "Texts")]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Space around a secret is dropped: files leave a newline there, and no header can carry it.
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Result<Self, &'static str> {
        let secrets: Vec<_> = secrets.into_iter().map(|secret| secret.trim().to_owned()).collect();
        if secrets.is_empty() || secrets.iter().any(String::is_empty) {
            return Err("a token or secret cannot be empty");
        }
        Ok(Self(secrets))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn first(&self) -> &str {
        self.iter().next().unwrap_or_default()
    }

    /// Compares in constant time.
    pub fn contains(&self, offered: &[u8]) -> bool {
        self.0.iter().any(|secret| secret.as_bytes().ct_eq(offered).into())
    }

    /// Whether the request's `Authorization: Bearer` header holds one of these.
    pub fn authorize(&self, headers: &hyper::HeaderMap) -> bool {
        let value = headers.get(hyper::header::AUTHORIZATION).map(|value| value.as_bytes());
        value.and_then(|value| value.split_at_checked("Bearer ".len())).is_some_and(
            |(scheme, token)| {
                scheme.eq_ignore_ascii_case(b"Bearer ") && self.contains(token.trim_ascii())
            },
        )
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(***)")
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::<String>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// One value, or a list.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[allow(dead_code, reason = "it only describes settings that are read as lists")]
pub enum Texts {
    One(String),
    Several(Vec<String>),
}

/// The name of an HTTP header.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", !try_from)]
pub struct Header(pub HeaderName);

impl TryFrom<String> for Header {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().parse::<HeaderName>() {
            Ok(name) if matches!(name.as_str(), "content-length" | "transfer-encoding") => {
                Err(format!("{name} is set from the body"))
            }
            Ok(name) => Ok(Self(name)),
            Err(_) => Err(format!("{name:?} is not a valid header name")),
        }
    }
}

/// A file that a person may have saved, by its byte order mark or else as UTF-8.
pub fn read_text(path: &Path) -> Result<String, String> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read =
        std::fs::File::open(path).and_then(|it| it.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {name}: {error}"))? as u64 == MAX_FILE_BYTES {
        return Err(format!("{name} is larger than 16 MiB"));
    }
    let content = Content::new(Format::Text, bytes, None);
    let text = content.text().map_err(|_| format!("{name} is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.into_owned())
}

/// Whether a header or query parameter of this name carries a credential or a signature.
pub fn is_credential(name: &str) -> bool {
    const PARTS: [&str; 10] = [
        "auth",
        "cookie",
        "credential",
        "hmac",
        "jwt",
        "passw",
        "secret",
        "session",
        "signature",
        "token",
    ];
    const WORDS: [&str; 6] = ["key", "apikey", "sig", "sas", "pass", "assertion"];
    let lower;
    let name = if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        lower = name.to_ascii_lowercase();
        &lower
    } else {
        name
    };
    let harmless =
        matches!(name, "host" | "accept" | "content-type" | "content-length" | "user-agent")
            || name.ends_with("idempotency-key");
    !harmless
        && (PARTS.iter().any(|part| name.contains(part))
            || name.split(['-', '_']).any(|word| WORDS.contains(&word)))
}

/// For an optional JSON field in which null is a value too.
pub fn present<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Box<serde_json::value::RawValue>>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}
