//! `http`: any caller with the channel's token. It reads the answer, and may wait for the outcome.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    channel::intake::{Reuse, SenderId},
    push::{Caller, Draft, Item, Opened, Push, Refusal, Sender, Source, TokenSettings},
    setting::Secrets,
};

/// Takes `POST /push/{channel}` from callers that hold a token, or from anyone.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HttpSource {
    /// One, or a list while you rotate. Sent as `Authorization: Bearer` or `?token=`.
    token: Option<Secrets>,
    /// Lets anyone push.
    public: bool,
    /// Answers `?wait=` with the final context and the failures too.
    reply_with_context: bool,
}

impl HttpSource {
    /// Callers send `token` as `Authorization: Bearer`, or as `?token=`.
    pub fn token(token: impl Into<String>) -> Self {
        Self { token: Secrets::new([token.into()]).ok(), ..Self::default() }
    }

    /// Anyone may push.
    pub fn public() -> Self {
        Self { public: true, ..Self::default() }
    }

    /// Answers `?wait=` with the final context and the failures too.
    pub fn reply_with_context(self) -> Self {
        Self { reply_with_context: true, ..self }
    }
}

pub fn source(
    HttpSource { token, public, reply_with_context }: HttpSource,
) -> Result<Source, String> {
    let source = Source::new(TokenSettings { token, public }.token()?, Http);
    Ok(Source { caller: Some(Caller { reply_with_context }), ..source })
}

struct Http;

#[async_trait]
impl Sender for Http {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let id = push.head.headers.get("idempotency-key").map(|key| {
            // Escaped, not replaced, so that two keys that are not UTF-8 stay different.
            let key = key.as_bytes();
            let id =
                str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), str::to_owned);
            SenderId { reuse: Reuse::Refused, ..SenderId::new(&id) }
        });
        Ok(Item { id, ..push.whole() }.into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        draft.put_id_in("idempotency-key");
        Ok(())
    }
}
