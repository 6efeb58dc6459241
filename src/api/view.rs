//! The one shape in which a message is shown.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    channel::{
        Attempt, Content, Context, Delivery, DeliveryStatus, Event, FailureKind, Fields, Format,
        Mask, PROCESSORS, Record, Stage, Status, time,
    },
    store::turns::Place,
};

/// A message and what became of it. Lists leave out `original`, `edit`, `context`, `attempts` and `history`.
#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
pub struct MessageView {
    id: String,
    channel: String,
    /// The business key.
    key: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    received_at: Timestamp,
    status: Status,
    /// The channel's filter that dropped it.
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped_by: Option<String>,
    /// As it arrived. Missing once `keep_bodies: false` has discarded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    original: Option<ContextView>,
    /// The content that replays use in place of the original.
    #[serde(skip_serializing_if = "Option::is_none")]
    edit: Option<ContentView>,
    /// At the first failure, or as it waits to be sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<ContextView>,
    /// Each failure that is final.
    pub failures: Vec<FailureView>,
    /// The channel's own processors, if they have failed or wait to be tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    processors: Option<DeliveryView>,
    #[schema(value_type = std::collections::HashMap<String, DeliveryView>)]
    pub destinations: IndexMap<String, DeliveryView>,
    /// Each replay, edit, resend and clear, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<Event>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Content)]
pub struct ContentView {
    /// JSON as it is, a form as an object, and text as a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    content: Option<Box<RawValue>>,
    /// In place of `content`, for what is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    content_base64: Option<String>,
    content_type: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Context)]
pub struct ContextView {
    #[serde(flatten)]
    content: ContentView,
    #[schema(value_type = Object)]
    metadata: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    properties: Option<Fields>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Failure)]
pub struct FailureView {
    stage: Stage,
    /// The processor or destination.
    step: String,
    /// The destination whose delivery failed, unless it was the channel's own processors.
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<String>,
    kind: FailureKind,
    /// Shared by failures that differ only in ids and numbers.
    cause: String,
    error: String,
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    pub status: DeliveryStatus,
    /// The filter that kept the message from this destination.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped_by: Option<String>,
    /// While it is pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<String>,
    /// While it is pending: the earliest, since a pause, rate or breaker may hold it longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    next_attempt_at: Option<Timestamp>,
    /// What it would send, where that differs from the message's `context`.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<ContextView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order: Option<OrderView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Vec<Attempt>>,
}

/// A delivery's place among those with the same `order_by` key.
#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView {
    key: String,
    /// The message at the front, unless that is this one.
    held_by: Option<String>,
    /// How many messages wait behind this one.
    waiting_behind: u64,
    /// The first of them.
    next: Option<String>,
}

impl MessageView {
    pub fn summary(record: &Record) -> Self {
        Self::new(record, false)
    }

    pub fn whole(record: &Record) -> Self {
        let original = ContextView {
            properties: None,
            ..ContextView::new(&Context::new(record.message.clone()))
        };
        let mut view = Self {
            original: (!record.body_discarded).then_some(original),
            edit: record.edit.as_ref().map(ContentView::new),
            context: record.context().map(ContextView::new),
            ..Self::new(record, true)
        };
        let content = |context: &Context| context.message.content.clone();
        for (name, delivery) in record.destinations() {
            let own = delivery
                .context
                .as_ref()
                .filter(|it| Some(content(it)) != record.context().map(content));
            view.destinations
                .entry(name.to_owned())
                .and_modify(|it| it.context = own.map(ContextView::new));
        }
        view
    }

    pub fn with_places(mut self, places: Vec<Place>, mask: &Mask) -> Self {
        for Place { destination, key, held_by, waiting_behind, next } in places {
            let (held_by, next) = (held_by.map(String::from), next.map(String::from));
            let untried = || DeliveryView::new(&Delivery::default(), true);
            let delivery = self.destinations.entry(destination.to_string()).or_insert_with(untried);
            delivery.order =
                Some(OrderView { key: mask.apply(&key), held_by, waiting_behind, next });
        }
        self
    }

    fn new(record: &Record, with_attempts: bool) -> Self {
        let show = |delivery| DeliveryView::new(delivery, with_attempts);
        let (processors, untried) = (record.parts.get(PROCESSORS), Delivery::default());
        let running = processors.is_some_and(|it| it.status == DeliveryStatus::Pending);
        let expected = record.route.iter().filter(|_| running).map(|name| (&**name, &untried));
        let destinations =
            expected.chain(record.destinations()).map(|(name, it)| (name.to_owned(), show(it)));
        let mut destinations: IndexMap<_, _> = destinations.collect();
        destinations.sort_by_cached_key(|name, _| record.place_in_route(name));
        let failed = record.parts.iter().filter(|(_, part)| part.status != DeliveryStatus::Pending);
        let channel = record.message.channel();
        Self {
            id: record.id().into(),
            channel: channel.to_owned(),
            key: record.key.clone(),
            received_at: record.message.received_at,
            status: record.status(),
            dropped_by: record.dropped_by().map(str::to_owned),
            original: None,
            edit: None,
            context: None,
            failures: failed.filter_map(|(name, it)| FailureView::new(channel, name, it)).collect(),
            processors: processors.filter(|it| !it.attempts.is_empty()).map(show),
            destinations,
            history: with_attempts.then(|| record.history.clone()),
        }
    }
}

impl ContentView {
    fn new(content: &Content) -> Self {
        let structured = || serde_json::from_slice(&content.to_json().ok()?).ok();
        let text = || {
            let text = content.text().ok().filter(|text| !text.contains(['\0', '\u{feff}']))?;
            // On a bytes channel, only what would come back as the same bytes.
            let exact = content.format() != Format::Bytes || text.as_bytes() == content.bytes();
            exact.then(|| serde_json::value::to_raw_value(&text).ok())?
        };
        let shown = (content.format() != Format::Bytes).then(structured).flatten().or_else(text);
        Self {
            content_base64: shown.is_none().then(|| content.to_base64()),
            content: shown,
            content_type: content.content_type().to_owned(),
        }
    }
}

impl ContextView {
    pub fn new(context: &Context) -> Self {
        let (metadata, properties) =
            (context.message.metadata.clone(), Some(context.properties.clone()));
        Self { content: ContentView::new(&context.message.content), metadata, properties }
    }
}

impl FailureView {
    fn new(channel: &str, destination: &str, part: &Delivery) -> Option<Self> {
        let failure = part.failure.as_ref()?;
        Some(Self {
            stage: failure.stage,
            step: failure.step.to_string(),
            destination: (destination != PROCESSORS).then(|| destination.to_owned()),
            kind: failure.kind?,
            cause: part.cause.clone().unwrap_or_else(|| failure.cause(channel, destination)),
            error: failure.error.clone(),
            at: failure.at,
        })
    }
}

impl DeliveryView {
    fn new(delivery: &Delivery, with_attempts: bool) -> Self {
        let pending = Some(delivery).filter(|it| it.status == DeliveryStatus::Pending);
        let due_at = pending.map(|it| it.progress.due_at).filter(|due_at| *due_at > 0);
        let retried = pending.and_then(|it| it.failure.as_ref()).filter(|it| it.kind.is_none());
        Self {
            status: delivery.status,
            skipped_by: delivery.filter.as_deref().map(str::to_owned),
            last_error: retried.map(|failure| failure.error.clone()),
            next_attempt_at: due_at.map(time::from_millis),
            context: None,
            order: None,
            attempts: with_attempts.then(|| delivery.attempts.clone()),
        }
    }
}
