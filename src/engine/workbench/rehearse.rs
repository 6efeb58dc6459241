//! A replay that sends and changes nothing, and says what would happen.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::ReplayRequest;
use crate::{
    channel::{
        Channel, Content, Context, Delivery, DeliveryStatus, Mask, Name, PROCESSORS, Preview,
        Record, Rehearsed, Status,
    },
    engine::{Engine, EngineError},
    expr::{Difference, Redaction, diff},
    store::Refusal,
};

/// Builds the channels of a proposed config.
pub type Proposals = Arc<dyn Fn(&str) -> Result<Vec<Channel>, String> + Send + Sync>;

/// For a message, the first that applies to any of its destinations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RehearsalOutcome)]
pub enum Outcome {
    /// It would fail before anything is sent.
    Failing,
    /// A request would go. Only sending it can tell how it is answered.
    Send,
    /// A filter would keep it back.
    Dropped,
    /// The replay would leave it alone, as when it already has the message.
    Skipped,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Rehearsal {
    id: String,
    dry_run: bool,
    pub outcome: Outcome,
    /// Why it would fail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[schema(value_type = std::collections::HashMap<String, Plan>)]
    destinations: IndexMap<Name, Plan>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = RehearsalPlan)]
pub struct Plan {
    outcome: Outcome,
    /// The filter that would drop it, or the step that would fail.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Request>,
    /// How the request differs from the one that failed. Missing if there was none.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<Difference>>,
}

/// With secrets and redacted fields masked.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = RehearsalRequest)]
pub struct Request {
    method: Option<String>,
    url: Option<String>,
    #[schema(value_type = std::collections::HashMap<String, String>)]
    headers: IndexMap<String, String>,
    /// As expressions would see it.
    #[schema(value_type = serde_json::Value)]
    content: Option<Box<RawValue>>,
}

impl Engine {
    pub async fn propose(
        &self,
        config: Option<String>,
    ) -> Result<Option<Vec<Channel>>, EngineError> {
        let (Some(config), proposals) = (config, self.proposals.lock().clone()) else {
            return Ok(None);
        };
        let channels = tokio::task::spawn_blocking(move || proposals(&config))
            .await
            .map_err(|_| EngineError::Stopping)?;
        channels.map(Some).map_err(EngineError::Invalid)
    }

    /// Under the `proposed` channels, or else today's.
    pub async fn rehearse(
        &self,
        mut record: Record,
        request: &ReplayRequest,
        proposed: Option<&[Channel]>,
    ) -> Result<Rehearsal, EngineError> {
        let (id, name) = (record.id(), record.message.channel.clone());
        let channel = match proposed {
            Some(channels) => channels
                .iter()
                .find(|it| *it.name() == *name)
                .cloned()
                .ok_or(EngineError::NoSuchChannel(name.clone()))?,
            None => self.route(&name)?.channel.clone(),
        };
        if let Some(unknown) = request
            .options
            .destinations
            .iter()
            .flatten()
            .find(|it| channel.destination(it).is_none())
        {
            return Err(EngineError::NoSuchDestination(unknown.clone()));
        }
        let parts = match record.status() {
            Status::Dead if request.resend.is_none() => request.parts(&record),
            Status::Delivered | Status::Dropped if request.resend.is_some() => {
                request.reopen(&mut record).map(|_| vec![PROCESSORS.into()])?
            }
            _ => return Err(EngineError::Refused(id, Refusal::NotApplicable)),
        };
        let earlier_mask = self.mask_of(&record).await;
        if let Some(repair) = &request.repair {
            record.edit = Some(self.repaired(&record, repair).await.map_err(EngineError::Invalid)?);
        }
        // Today's redaction holds, whatever a proposed config says.
        let redaction = self.routes.get(&name).and_then(|route| route.redaction.clone());
        let shown = Shown {
            redaction: redaction.as_deref(),
            mask: earlier_mask.and(&self.mask_of(&record).await),
        };

        let Rehearsed { mut results, mut previews } =
            channel.rehearse(&record, &parts, &request.options).await;
        let stopped =
            results.shift_remove(PROCESSORS).filter(|run| run.status != DeliveryStatus::Delivered);
        let mut destinations = IndexMap::new();
        let names = channel
            .0
            .destinations
            .iter()
            .map(|it| &it.name)
            .chain(record.parts.keys().filter(|it| !it.is_empty()));
        for name in names.collect::<indexmap::IndexSet<_>>() {
            let result =
                results.get(name).or(stopped.as_ref().filter(|_| !record.has_reached(name)));
            destinations.insert(
                name.clone(),
                shown.plan(result, previews.shift_remove(name), record.parts.get(name)).await,
            );
        }
        let first = destinations.values().min_by_key(|plan| plan.outcome);
        let error = first
            .and_then(|plan| Some(format!("{}: {}", plan.step.as_ref()?, plan.error.as_ref()?)));
        Ok(Rehearsal {
            id: id.into(),
            dry_run: true,
            outcome: first.map_or(Outcome::Skipped, |it| it.outcome),
            error,
            destinations,
        })
    }
}

struct Shown<'a> {
    redaction: Option<&'a Redaction>,
    mask: Mask,
}

impl Shown<'_> {
    async fn content(&self, context: &Context) -> Content {
        match self.redaction {
            Some(redaction) => {
                redaction.content(&context.message.content, &self.mask.and(&context.hidden)).await
            }
            None if self.mask.is_nothing() => context.message.content.clone(),
            None => Content::new(crate::channel::Format::Text, crate::channel::PLACEHOLDER, None),
        }
    }

    async fn plan(
        &self,
        result: Option<&Delivery>,
        preview: Option<Preview>,
        earlier: Option<&Delivery>,
    ) -> Plan {
        let mut plan = Plan {
            outcome: Outcome::Skipped,
            step: None,
            error: None,
            request: None,
            changes: None,
        };
        let Some(result) = result else { return plan };
        let (Some(preview), Some(context)) = (preview, &result.context) else {
            plan.outcome =
                if result.failure.is_some() { Outcome::Failing } else { Outcome::Dropped };
            plan.step = result
                .failure
                .as_ref()
                .map(|it| &it.step)
                .or(result.filter.as_ref())
                .map(Name::to_string);
            plan.error = result.failure.as_ref().map(|it| self.mask.apply(&it.error));
            return plan;
        };
        let (content, url) =
            (self.content(context).await, preview.url.map(|url| self.mask.apply(&url)));
        if let Some((earlier, sent)) = earlier
            .filter(|it| it.progress.prepared)
            .and_then(|it| Some((it, it.context.as_ref()?)))
        {
            let whole = || vec![Difference { path: ".".into(), before: None, after: None }];
            let mut changes =
                diff(&self.content(sent).await, &content).await.unwrap_or_else(|_| whole());
            if changes.is_empty() && sent.message.content.bytes() != context.message.content.bytes()
            {
                // In a redacted field, or only in how it is written.
                changes = whole();
            }
            if let Some(last) = earlier.attempts.iter().rev().find(|attempt| attempt.url.is_some())
            {
                let before = last.url.as_ref().map(|url| self.mask.apply(url));
                if before != url {
                    changes.push(Difference {
                        path: "url".into(),
                        before: to_raw_value(&before).ok(),
                        after: to_raw_value(&url).ok(),
                    });
                }
                if last.headers_digest != preview.headers_digest {
                    changes.push(Difference { path: "headers".into(), before: None, after: None });
                }
            }
            plan.changes = Some(changes);
        }
        let headers = preview
            .headers
            .into_iter()
            .map(|(name, value)| (name, self.mask.apply(&value)))
            .collect();
        // Redaction's paths do not fit what a destination makes of the content, so that is not shown then.
        let content = preview
            .content
            .filter(|_| self.redaction.is_none() && self.mask.is_nothing())
            .unwrap_or(content);
        let content = content.to_json().ok().and_then(|json| serde_json::from_slice(&json).ok());
        Plan {
            outcome: Outcome::Send,
            request: Some(Request { method: preview.method, url, headers, content }),
            ..plan
        }
    }
}
