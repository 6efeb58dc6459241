//! A shared token, which is checked before the body is read.

use hyper::http::request::Parts;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Cause, Draft, Refusal, metadata};
use crate::setting::Secrets;

/// The settings of a sender that does not sign.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TokenSettings {
    /// One, or a list while you rotate. Sent as `Authorization: Bearer` or `?token=`.
    pub token: Option<Secrets>,
    /// Lets anyone push.
    pub public: bool,
}

impl TokenSettings {
    pub fn token(self) -> Result<Option<Token>, String> {
        one_proof("`token`", self.token.is_some(), self.public)?;
        Ok(self.token.map(Token::new))
    }
}

/// A source is open only on purpose.
pub fn one_proof(proof: &str, given: bool, public: bool) -> Result<(), String> {
    match (given, public) {
        (false, false) => {
            Err(format!("give this source a {proof}, or say `public: true` to let anyone push"))
        }
        (true, true) => Err(format!("a source has either a {proof} or `public: true`")),
        _ => Ok(()),
    }
}

#[derive(Clone, Debug)]
pub struct Token {
    secrets: Secrets,
    /// The sender's own header for it.
    header: Option<&'static str>,
}

impl Token {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, header: None }
    }

    pub fn also_in(self, header: &'static str) -> Self {
        Self { header: Some(header), ..self }
    }

    pub fn check(&self, request: &Parts) -> Result<(), Refusal> {
        let own = self.header.and_then(|name| request.headers.get(name));
        if self.secrets.authorize(&request.headers)
            || own.is_some_and(|it| self.secrets.contains(it.as_bytes()))
        {
            return Ok(());
        }
        let mut query = metadata::query(request);
        query.retain(|(name, _)| name == "token" || name == "access_token");
        // A space may be a `+` of a base64 token that was not escaped.
        let mut offered = query.iter().flat_map(|(_, it)| [it.replace(' ', "+"), it.clone()]);
        if offered.any(|it| self.secrets.contains(it.as_bytes())) {
            Ok(())
        } else if own.is_some()
            || !query.is_empty()
            || request.headers.contains_key("authorization")
        {
            Err(Cause::WrongToken.because("the token matches none of the channel's"))
        } else {
            let header = self.header.unwrap_or("Authorization: Bearer");
            Err(Cause::NoHeader.because(format!("no {header} header, and no ?token=")))
        }
    }

    pub fn imitate(&self, draft: &mut Draft) {
        match self.header {
            Some(name) => draft.set(name, self.secrets.first()),
            None => draft.set("authorization", &format!("Bearer {}", self.secrets.first())),
        }
    }
}
