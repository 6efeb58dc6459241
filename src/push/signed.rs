//! Checks a request's signature and its age.

use std::time::Duration;

use hyper::header::HeaderName;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Cause, Draft, Push, Refusal, token::one_proof};
use crate::{
    setting::{Secrets, Span},
    signature::{Algorithm, Covered, Keys, Scheme, Stamp},
};

pub const DEFAULT_TOLERANCE: Duration = Duration::from_secs(300);
/// Of one header. Senders give one for each secret that is in use.
const MAX_SIGNATURES: usize = 16;

/// The settings of a sender that signs with a shared secret.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecretSettings {
    /// One, or a list while you rotate.
    pub secret: Option<Secrets>,
    /// Lets anyone push.
    pub public: bool,
    /// How far a signed timestamp may be from now. `5m` by default.
    pub tolerance: Option<Span>,
}

impl SecretSettings {
    /// For a sender whose key is the text of the secret.
    pub fn signed(self, scheme: Scheme) -> Result<Signed, String> {
        self.signed_with(scheme, |secrets| Ok(Keys::new(Algorithm::Sha256, secrets.iter())))
    }

    pub fn signed_with(
        self,
        scheme: Scheme,
        keys: impl FnOnce(&Secrets) -> Result<Keys, &'static str>,
    ) -> Result<Signed, String> {
        one_proof("`secret`", self.secret.is_some(), self.public)?;
        if self.tolerance.is_some() && scheme.stamp.is_none() {
            return Err("this sender signs no timestamp, so `tolerance` has no effect".into());
        }
        let tolerance = self.tolerance.map_or(DEFAULT_TOLERANCE, |it| it.0);
        Ok(Signed { keys: self.secret.as_ref().map(keys).transpose()?, scheme, tolerance })
    }
}

#[derive(Clone)]
pub struct Signed {
    pub scheme: Scheme,
    /// `None` if the source is public.
    pub keys: Option<Keys>,
    tolerance: Duration,
}

impl Signed {
    pub fn verify(&self, push: &Push, url: &str) -> Result<(), Refusal> {
        let Some(keys) = &self.keys else { return Ok(()) };
        let scheme = &self.scheme;
        let required = |name: &HeaderName| push.required(name.as_str());
        let header = required(&scheme.header)?;
        let items = |prefix| {
            header.split(scheme.separator).filter_map(move |it| it.trim().strip_prefix(prefix))
        };
        let lacks = |what: &str| {
            Cause::MalformedProof.because(format!("the {} header holds no {what}", scheme.header))
        };
        let timestamp = match &scheme.stamp {
            Some(Stamp::Header(name)) => required(name)?,
            Some(Stamp::Item(prefix)) => items(prefix).next().ok_or_else(|| lacks("timestamp"))?,
            None => "",
        };
        let id = match scheme.id_header.as_ref().filter(|_| scheme.signed.contains("{id}")) {
            Some(name) => required(name)?,
            None => "",
        };
        let offered = items(&scheme.prefix).filter_map(|it| scheme.encoding.decode(it));
        let offered: Vec<_> = offered.take(MAX_SIGNATURES).collect();
        if offered.is_empty() {
            return Err(lacks("signature in the expected form"));
        }
        let covers =
            |body| keys.made_any(&offered, &scheme.parts(Covered { body, timestamp, id, url }));
        if !push.signed_bodies().any(covers) {
            return Err(Cause::WrongSignature.because("the signature matches no secret"));
        }
        if scheme.stamp.is_none() {
            return Ok(());
        }
        let signed_at = timestamp.parse().ok().and_then(|it| Timestamp::from_second(it).ok());
        let unreadable =
            || Cause::MalformedProof.because("the timestamp is not seconds since 1970");
        check_age(signed_at.ok_or_else(unreadable)?, self.tolerance)
    }

    pub fn imitate(&self, draft: &mut Draft) {
        if let Some(keys) = &self.keys {
            self.scheme.sign(keys, [&draft.id, &draft.url], &draft.body, &mut draft.headers);
        }
    }
}

pub fn check_age(signed_at: Timestamp, tolerance: Duration) -> Result<(), Refusal> {
    let age = Timestamp::now().duration_since(signed_at);
    if age.unsigned_abs() <= tolerance {
        return Ok(());
    }
    let amount = match age.as_secs().unsigned_abs() {
        seconds @ ..120 => format!("{seconds} seconds"),
        seconds @ ..7200 => format!("{} minutes", seconds / 60),
        seconds => format!("{} hours", seconds / 3600),
    };
    let side = if age.is_negative() { "in the future" } else { "old" };
    let tolerance = humantime::format_duration(tolerance);
    Err(Cause::StaleTimestamp
        .because(format!("the timestamp is {amount} {side}; the tolerance is {tolerance}")))
}
