//! A channel with no server and no database.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use culvert::*;
use serde_json::{Value, json};

/// A destination that keeps what it gets, and fails while `error` is set.
#[derive(Clone, Default)]
struct Recorder {
    got: Arc<Mutex<Vec<Value>>>,
    error: Arc<Mutex<Option<StepError>>>,
}

#[async_trait]
impl Deliver for Recorder {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        self.got.lock().unwrap().push(cx.content()?);
        self.error.lock().unwrap().clone().map_or(Ok(Receipt::default()), Err)
    }
}

impl Recorder {
    fn named(&self, name: &str) -> Destination {
        Destination::from_deliver(name, self.clone())
    }

    fn got(&self) -> Vec<Value> {
        self.got.lock().unwrap().clone()
    }

    fn fail(&self, error: Option<StepError>) {
        *self.error.lock().unwrap() = error;
    }
}

#[tokio::test]
async fn processors_run_in_order_and_each_destination_gets_its_own_copy() {
    let (plain, changed, never) = <(Recorder, Recorder, Recorder)>::default();
    let channel = Channel::builder("numbers")
        .filter("positive", |cx| Ok(cx.content::<i32>()? > 0))
        .processor(Processor::process_async("step", async |mut cx| {
            cx.set_property("step", 10).map(|()| cx)
        }))
        .transform("add", |cx| Ok(cx.content::<i32>()? + cx.property::<i32>("step")?.unwrap()))
        .destination(
            changed
                .named("changed")
                .with_processor(Processor::transform_async("negate", async |cx| {
                    Ok(-cx.content::<i32>()?)
                })),
        )
        .destination(plain.named("plain"))
        .destination(
            never.named("never").with_processor(Processor::filter_async("no", async |_| Ok(false))),
        )
        .build()
        .unwrap();
    let result = channel.execute(&1).await.unwrap();
    assert_eq!((result.is_dropped(), result.context().content::<i32>().unwrap()), (false, 11));
    assert_eq!(result.record().destination("never").unwrap().status, DeliveryStatus::Skipped);
    let dropped = channel.execute(&-1).await.unwrap();
    assert_eq!((dropped.is_dropped(), dropped.record().dropped_by()), (true, Some("positive")));
    assert_eq!(
        [plain.got(), changed.got(), never.got()],
        [vec![json!(11)], vec![json!(-11)], vec![]]
    );
}

#[tokio::test(start_paused = true)]
async fn destinations_run_at_once_and_a_panic_or_hang_fails_only_its_own() {
    let barrier = Arc::new(tokio::sync::Barrier::new(2));
    let meeting = |name| {
        let barrier = barrier.clone();
        Destination::new(name, async move |_| {
            barrier.wait().await;
            Ok(())
        })
    };
    let channel = Channel::builder("c")
        .destination(meeting("left"))
        .destination(Destination::sync("panics", |_| panic!("oh no")))
        .destination(
            Destination::new("hangs", async |_| std::future::pending().await)
                .with_timeout(Duration::from_secs(3)),
        )
        .destination(meeting("right"))
        .build()
        .unwrap();
    let error = channel.execute(&()).await.unwrap_err();
    let failures: Vec<_> =
        error.failures().map(|it| (&*it.step, it.kind.unwrap(), it.error.as_str())).collect();
    assert_eq!(
        failures,
        [
            ("panics", FailureKind::Error, "panicked: oh no"),
            ("hangs", FailureKind::Exhausted, "timed out after 3s")
        ]
    );
}

#[tokio::test]
async fn a_failed_message_never_travels_on() {
    let sink = Recorder::default();
    let channel = Channel::builder("c")
        .process("mark", |cx| cx.set_metadata("seen", true))
        .filter("typed", |cx| cx.content::<bool>())
        .destination(sink.named("a"))
        .build()
        .unwrap();
    let error = channel.execute("not a bool").await.unwrap_err();
    assert_eq!(
        error.failures().map(|it| (it.stage, &*it.step)).collect::<Vec<_>>(),
        [(Stage::Processor, "typed")]
    );
    assert_eq!(error.context().unwrap().metadata("seen").unwrap(), Some(true));
    let unserializable = std::collections::HashMap::from([((1, 2), 3)]);
    assert_eq!(
        channel.execute(&unserializable).await.unwrap_err().failures().next().unwrap().stage,
        Stage::Decode
    );
    assert!(sink.got().is_empty());
}

#[tokio::test]
async fn a_letter_survives_json_and_replays_only_where_it_failed() {
    let (sick, healthy) = <(Recorder, Recorder)>::default();
    let channel = Channel::builder("c")
        .destination(sick.named("sick"))
        .destination(healthy.named("healthy"))
        .build()
        .unwrap();
    sick.fail(Some(StepError::transient("down")));
    let message = Message::new(Content::new(Format::Form, "a=1", None))
        .with_metadata("from", "test")
        .unwrap();
    let letter = channel.execute(message).await.unwrap_err().into_message();
    let letter: DeadLetter =
        serde_json::from_str(&serde_json::to_string(&letter).unwrap()).unwrap();
    sick.fail(None);
    let result = channel.replay(letter).await.unwrap();
    assert_eq!(result.context().metadata("from").unwrap(), Some("test".to_owned()));
    assert_eq!((sick.got(), healthy.got().len()), (vec![json!({"a": "1"}); 2], 1));
}

#[tokio::test]
async fn if_the_store_fails_the_error_says_so_and_carries_the_message() {
    let sink = Recorder::default();
    let channel = Channel::builder("c")
        .destination(sink.named("a"))
        .dead_letters(MemoryStore::with_capacity(0))
        .build()
        .unwrap();
    sink.fail(Some(StepError::rejected("no")));
    let error = channel.execute(&1).await.unwrap_err();
    assert!(!error.is_stored() && error.store_error().is_some());
    assert!(
        error.to_string().contains("a failed: no; the dead-letter store failed: it is full"),
        "{error}"
    );
    sink.fail(None);
    channel.replay(error.into_message()).await.unwrap();
}

#[test]
fn names_are_checked_and_futures_can_be_spawned() {
    let sink = Recorder::default();
    let error = |builder: ChannelBuilder| builder.build().unwrap_err().to_string();
    assert!(error(Channel::builder("c")).contains("at least one destination"));
    assert!(
        error(Channel::builder("a/b").destination(sink.named("a"))).contains("not a valid name")
    );
    assert!(
        error(Channel::builder("c").destination(sink.named("a")).destination(sink.named("a")))
            .contains("two destinations")
    );

    let channel = Channel::builder("c").destination(sink.named("a")).build().unwrap();
    let _: Box<dyn Send> = Box::new(async move {
        channel.replay(channel.execute(&1).await.unwrap_err().into_message()).await
    });
}

#[derive(Clone, serde::Deserialize)]
struct Order {
    id: u64,
}

#[tokio::test(start_paused = true)]
async fn a_message_goes_to_every_handler_of_its_type_until_all_succeed() {
    let (orders, notes, calls) =
        (MemoryQueue::new(), MemoryQueue::new(), Arc::new(Mutex::new(Vec::new())));
    let [first, second, third] = [(); 3].map(|()| calls.clone());
    let host = QueueHost::new()
        .consumer(Consumer::<Order>::new(orders.clone()))
        .consumer(Consumer::<String>::new(notes.clone()).with_format(Format::Text))
        .handle(async move |order: Order| {
            first.lock().unwrap().push(format!("a{}", order.id));
            Ok(())
        })
        .handle(async move |order: Order| {
            second.lock().unwrap().push(format!("b{}", order.id));
            let is_first = second.lock().unwrap().len() == 2;
            assert!(!is_first, "a panic is a failure too");
            Ok(())
        })
        .handle(async move |note: String| {
            third.lock().unwrap().push(note);
            Ok(())
        })
        .start()
        .unwrap();
    for (queue, body) in [(&orders, r#"{"id":1}"#), (&notes, "note")] {
        queue.push(QueueMessage::new(body)).await.unwrap();
        queue.drained().await;
    }
    host.stop(Duration::from_secs(1)).await;
    assert_eq!(*calls.lock().unwrap(), ["a1", "b1", "a1", "b1", "note"]);
    assert!(QueueHost::new().consumer(Consumer::<Order>::new(orders)).start().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_channels_stored_letter_counts_as_handled() {
    let (queue, store, healthy, sick) =
        (MemoryQueue::new(), MemoryStore::new(), Recorder::default(), Recorder::default());
    *sick.error.lock().unwrap() = Some(StepError::transient("down"));
    let channel =
        Channel::builder("orders").destination(healthy.named("a")).destination(sick.named("b"));
    let channel = channel.dead_letters(store.clone()).build().unwrap();
    let _host = QueueHost::new()
        .consumer(Consumer::<Order>::new(queue.clone()))
        .handler::<Order>(channel)
        .start()
        .unwrap();
    queue.push(QueueMessage::new(r#"{"id":1,"more":true}"#)).await.unwrap();
    queue.drained().await;
    assert_eq!(*healthy.got.lock().unwrap(), [json!({"id": 1, "more": true})]);
    assert!(store.retrieve("orders").await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_group_is_handled_in_order_through_a_failure() {
    let (queue, calls) = (MemoryQueue::new(), Arc::new(Mutex::new(Vec::new())));
    for id in 0..4 {
        let mut message = QueueMessage::json(&json!({"id": id})).unwrap();
        message.group = Some("g".into());
        queue.push(message).await.unwrap();
    }
    let seen = calls.clone();
    let handler = async move |order: Order| {
        seen.lock().unwrap().push(order.id);
        if *seen.lock().unwrap() == [0, 1] { Err(StepError::transient("once")) } else { Ok(()) }
    };
    let _host = QueueHost::new()
        .consumer(Consumer::<Order>::new(queue.clone()))
        .handle(handler)
        .start()
        .unwrap();
    queue.drained().await;
    assert_eq!(*calls.lock().unwrap(), [0, 1, 1, 2, 3]);
}
