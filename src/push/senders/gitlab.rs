//! `gitlab`: a GitLab webhook, with its secret token, its signing token, or both.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    push::{
        Draft, Opened, Push, Refusal, SecretSettings, Sender, Source,
        signed::Signed,
        token::{Token, one_proof},
    },
    setting::{Secrets, Span},
    signature::{Keys, Scheme},
};

const ID: &str = "idempotency-key";
const EVENT: &str = "x-gitlab-event";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "GitLab")]
pub struct Settings {
    /// The webhook's secret token.
    token: Option<Secrets>,
    /// Its signing token, which starts with `whsec_`.
    secret: Option<Secrets>,
    /// How far a signed timestamp may be from now. `5m` by default.
    tolerance: Option<Span>,
    /// Lets anyone push.
    public: bool,
}

pub fn source(Settings { token, secret, tolerance, public }: Settings) -> Result<Source, String> {
    one_proof("`token` or `secret`", token.is_some() || secret.is_some(), public)?;
    let signing = SecretSettings { public: secret.is_none(), secret, tolerance };
    let signed = signing.signed_with(Scheme::standard(), Keys::standard)?;
    Ok(Source::new(token.map(|it| Token::new(it).also_in("x-gitlab-token")), GitLab(signed)))
}

struct GitLab(Signed);

#[async_trait]
impl Sender for GitLab {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        self.0.verify(push, "")?;
        let id = push.header("webhook-id").or(push.header(ID));
        Ok(push.whole().with_id(id).with_type(push.header(EVENT)).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        draft.put_id_in(ID);
        draft.put_type_in(EVENT);
        self.0.imitate(draft);
        Ok(())
    }
}
