//! `channel`: hands the message on to another channel, once.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::SetOnce;

use crate::{
    channel::{
        Content, Context, Deliver, Format, Message, Name, Preview, Receipt, StepError,
        intake::{Incoming, Intake, Reuse, SenderId},
    },
    expr::{self, DecodeError, Limits},
};

/// Set once the engine runs, which is after its channels are built.
pub type IntakeSlot = Arc<SetOnce<Weak<dyn Intake>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a channel's name")]
#[schemars(rename = "ChannelName")]
pub enum Settings {
    Name(String),
    Named { name: String },
}

impl Settings {
    pub fn name(&self) -> &str {
        let (Self::Name(name) | Self::Named { name }) = self;
        name
    }
}

pub struct ToChannel {
    pub name: Name,
    /// The other channel's, if it names one.
    pub format: Option<Format>,
    pub limits: Limits,
    pub intake: IntakeSlot,
}

impl ToChannel {
    async fn content(&self, cx: &Context) -> Result<Content, StepError> {
        let content = cx.message().content();
        let Some(format) = self.format.filter(|it| *it != content.format()) else {
            return Ok(content.clone());
        };
        let content = Content::new(format, content.bytes().clone(), Some(content.content_type()));
        match expr::decode(&content, &self.limits).await {
            Ok(()) => Ok(content),
            Err(DecodeError::Invalid(why)) => {
                Err(StepError::permanent(why).about("not in that channel's format"))
            }
            Err(DecodeError::Unavailable(why)) => Err(StepError::transient(why)),
        }
    }
}

#[async_trait]
impl Deliver for ToChannel {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        let intake = self.intake.wait().await.upgrade();
        let intake = intake.ok_or_else(|| StepError::transient("the server has stopped"))?;
        let (from, mut metadata) = (cx.message(), cx.message().metadata().clone());
        metadata.remove("envelope_error")?;
        metadata.set("from", serde_json::json!({"channel": from.channel(), "id": from.id()}))?;
        let content = self.content(cx).await?;
        cx.hidden.hand_on(&content, &mut metadata)?;
        let context = Context::new(Message::on(self.name.clone(), content, metadata));
        let memory = intake.reserve(&self.name, context.size()).map_err(StepError::transient)?;
        let sender_id =
            Some(SenderId { reuse: Reuse::HandedOn, ..SenderId::new(&cx.idempotency_key()) });
        intake
            .accept(vec![Incoming { context, sender_id, wait: None, memory }])
            .await
            .map_err(StepError::unknown)?;
        Ok(Receipt::default())
    }

    async fn preview(&self, cx: &Context) -> Result<Preview, StepError> {
        self.content(cx).await?;
        Ok(Preview { url: Some(format!("channel:{}", self.name)), ..Preview::default() })
    }
}
