//! The five queues as destinations. A send succeeds on the broker's confirmation.

use async_trait::async_trait;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{
    channel::{Context, Deliver, Preview, Receipt, StepError, Trace},
    expr::Template,
    queues::{QueueMessage, SharedQueue},
};

/// What would add a part to a subject or routing key, or match many.
const IN_KEYS: &AsciiSet = &CONTROLS.add(b' ').add(b'.').add(b'*').add(b'>').add(b'#').add(b'%');

pub struct ToQueue {
    pub queue: SharedQueue,
    pub route: Option<Template>,
    pub group: Option<Template>,
}

impl ToQueue {
    async fn message(&self, cx: &Context) -> Result<QueueMessage, StepError> {
        let content = cx.message().content();
        let mut message = QueueMessage::new(content.bytes().clone());
        message.content_type = Some(content.content_type().to_owned());
        message.id = Some(cx.idempotency_key());
        let trace = Trace::of(cx.message()).into_iter().flat_map(Trace::fields);
        message.attributes.extend(trace.map(|(name, value)| (name.into(), value)));
        for (template, key) in
            [(&self.route, &mut message.route), (&self.group, &mut message.group)]
        {
            if let Some(template) = template {
                *key = Some(
                    template
                        .render(cx, |value| utf8_percent_encode(&value, IN_KEYS).to_string())
                        .await
                        .map_err(|error| error.about("the subject, routing key or group"))?,
                );
            }
        }
        Ok(message)
    }
}

#[async_trait]
impl Deliver for ToQueue {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        let message = self.message(cx).await?;
        cx.check_lease()?;
        self.queue.push(message).await.map(|()| Receipt::default())
    }

    async fn preview(&self, cx: &Context) -> Result<Preview, StepError> {
        let QueueMessage { route, group, .. } = self.message(cx).await?;
        let keys = [("route", route), ("group", group)].into_iter();
        let headers = keys.filter_map(|(name, key)| Some((name.to_owned(), key?))).collect();
        Ok(Preview { headers, ..Preview::default() })
    }
}
