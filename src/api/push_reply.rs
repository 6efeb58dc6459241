//! The answer to a push that was stored.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::view::{ContextView, FailureView, MessageView};
use crate::channel::{DeliveryStatus, Status, intake::Accepted};

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PushStatus {
    #[default]
    Accepted,
    Duplicate,
    Pending,
    Delivered,
    Dropped,
    Dead,
    Cleared,
}

#[derive(Default, Serialize, ToSchema)]
pub struct PushReply {
    /// Of a batch, the first message's. An empty batch has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// `accepted` or `duplicate`; with `wait`, where the message stands.
    status: PushStatus,
    /// With `wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::HashMap<String, DestinationStatus>>)]
    destinations: Option<IndexMap<String, DestinationStatus>>,
    /// With `wait`, where the source says `reply_with_context: true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<ContextView>,
    /// With `wait`, where the source says `reply_with_context: true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<Vec<FailureView>>,
    /// Each message of a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    items: Option<Vec<PushReply>>,
}

#[derive(Serialize, ToSchema)]
struct DestinationStatus {
    status: DeliveryStatus,
}

impl PushReply {
    pub fn new(batch: Vec<Accepted>, with_context: bool) -> Self {
        let batch = match <[_; 1]>::try_from(batch) {
            Ok([only]) => return one(only, with_context),
            Err(batch) => batch,
        };
        let all_duplicates = !batch.is_empty() && batch.iter().all(|it| it.duplicate);
        Self {
            id: batch.first().map(|it| it.id.into()),
            status: if all_duplicates { PushStatus::Duplicate } else { PushStatus::Accepted },
            items: Some(batch.into_iter().map(|it| one(it, false)).collect()),
            ..Self::default()
        }
    }
}

fn one(Accepted { id, duplicate, record }: Accepted, with_context: bool) -> PushReply {
    let status = match record.as_ref().map(|record| record.status()) {
        None if duplicate => PushStatus::Duplicate,
        None => PushStatus::Accepted,
        Some(Status::Pending) => PushStatus::Pending,
        Some(Status::Delivered) => PushStatus::Delivered,
        Some(Status::Dropped) => PushStatus::Dropped,
        Some(Status::Dead) => PushStatus::Dead,
        Some(Status::Cleared) => PushStatus::Cleared,
    };
    let mut reply = PushReply { id: Some(id.into()), status, ..PushReply::default() };
    if let Some(record) = record {
        let view = MessageView::summary(&record);
        let statuses = view
            .destinations
            .into_iter()
            .map(|(name, it)| (name, DestinationStatus { status: it.status }));
        reply.destinations = Some(statuses.collect());
        if with_context {
            (reply.context, reply.failures) =
                (record.context().map(ContextView::new), Some(view.failures));
        }
    }
    reply
}
