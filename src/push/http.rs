//! `http`: any caller with the channel's token.

use hyper::http::request::Parts;
use serde::Deserialize;

use super::metadata;
use crate::{
    channel::intake::{Reuse, SenderId},
    setting::Secrets,
};

/// Takes `POST /push/{channel}` from callers that hold a token, or from anyone.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Settings")]
pub struct HttpSource {
    access: Access,
    pub(crate) reply_with_context: bool,
}

#[derive(Clone, Debug)]
enum Access {
    Public,
    Token(Result<Secrets, &'static str>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    token: Option<Secrets>,
    public: bool,
    reply_with_context: bool,
}

impl TryFrom<Settings> for HttpSource {
    type Error = &'static str;

    fn try_from(
        Settings { token, public, reply_with_context }: Settings,
    ) -> Result<Self, Self::Error> {
        let access = match (token, public) {
            (Some(token), false) => Access::Token(Ok(token)),
            (None, true) => Access::Public,
            (None, false) => {
                return Err("give this source a `token`, or say `public: true` to let anyone push");
            }
            (Some(_), true) => return Err("a source has either a `token` or `public: true`"),
        };
        Ok(Self { access, reply_with_context })
    }
}

impl HttpSource {
    /// Callers send `token` as `Authorization: Bearer`, or as `?token=`.
    pub fn token(token: impl Into<String>) -> Self {
        Self { access: Access::Token(Secrets::new([token.into()])), reply_with_context: false }
    }

    /// Anyone may push.
    pub fn public() -> Self {
        Self { access: Access::Public, reply_with_context: false }
    }

    /// Answers `?wait=` with the final context and the failures too.
    pub fn reply_with_context(self) -> Self {
        Self { reply_with_context: true, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if let Access::Token(Err(why)) = self.access { Err(why) } else { Ok(()) }
    }

    pub(crate) fn authorize(&self, request: &Parts) -> bool {
        match &self.access {
            Access::Public => true,
            Access::Token(tokens) => tokens.as_ref().is_ok_and(|tokens| {
                // A space may be a `+` of a base64 token that was not escaped.
                let in_query = |(name, value): (String, String)| {
                    name == "token"
                        && [value.replace(' ', "+"), value]
                            .iter()
                            .any(|it| tokens.contains(it.as_bytes()))
                };
                tokens.authorize(&request.headers)
                    || metadata::query(request).into_iter().any(in_query)
            }),
        }
    }

    pub(crate) fn sender_id(&self, request: &Parts) -> Option<SenderId> {
        let key = request.headers.get("idempotency-key")?.as_bytes();
        // Escaped, not replaced, so that two keys that are not UTF-8 stay different.
        let id = str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), str::to_owned);
        Some(SenderId { id, reuse: Reuse::Refused })
    }
}
