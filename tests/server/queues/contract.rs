//! What holds for every queue under a `QueueHost`.

use std::{sync::Arc, time::Duration};

use culvert::*;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::support::{Broker, DEADLINE, Kind, eventually, fill};

const LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, serde::Deserialize)]
struct Numbered {
    n: usize,
}

/// Tells the consumer how long the mock's fast reservations really last.
struct Hurried(Arc<dyn Queue>);

#[async_trait]
impl Queue for Hurried {
    async fn receive(&self, max: usize) -> Result<Vec<QueueMessage>, StepError> {
        self.0.receive(max).await
    }
    async fn ack(&self, receipts: &[String]) -> Result<(), StepError> {
        self.0.ack(receipts).await
    }
    async fn release(&self, receipt: &str, delay: Duration) -> Result<(), StepError> {
        self.0.release(receipt, delay).await
    }
    async fn extend(&self, receipts: &mut [String]) -> Result<(), StepError> {
        self.0.extend(receipts).await
    }
    async fn push(&self, message: QueueMessage) -> Result<(), StepError> {
        self.0.push(message).await
    }
    fn lease(&self) -> Option<Duration> {
        Some(LEASE)
    }
    fn max_batch(&self) -> usize {
        self.0.max_batch()
    }
}

/// One queue, and what its handler and error handler have seen.
struct Trial {
    name: &'static str,
    queue: Arc<dyn Queue>,
    memory: MemoryQueue,
    seen: Arc<Mutex<Vec<(usize, Instant)>>>,
    errors: Arc<Mutex<Vec<ConsumerError>>>,
}

impl Trial {
    async fn new(broker: Option<&Broker>, name: &'static str) -> Self {
        let memory = MemoryQueue::new().with_lease(LEASE);
        let queue: Arc<dyn Queue> = match broker {
            Some(broker) => {
                broker.create(name).await;
                if broker.kind == Kind::IronMq {
                    Arc::new(Hurried(broker.queue(name)))
                } else {
                    broker.queue(name)
                }
            }
            None => Arc::new(memory.clone()),
        };
        Self { name, queue, memory, seen: Arc::default(), errors: Arc::default() }
    }

    /// The handler takes `time`, and fails until it has been called `failures` times.
    fn start(&self, concurrency: usize, time: Duration, failures: usize) -> RunningHost {
        let (seen, errors) = (self.seen.clone(), self.errors.clone());
        let consumer =
            Consumer::<Numbered>::shared(self.queue.clone()).with_concurrency(concurrency);
        let host = QueueHost::new().consumer(consumer.on_error(move |it| errors.lock().push(it)));
        let handler = async move |message: Numbered| {
            seen.lock().push((message.n, Instant::now()));
            let fails = seen.lock().len() <= failures;
            tokio::time::sleep(time).await;
            if fails { Err(StepError::transient("not yet")) } else { Ok(()) }
        };
        host.handle(handler).start().unwrap()
    }

    async fn until(&self, holds: impl Fn(&[usize]) -> bool) -> Vec<usize> {
        eventually(self.name, async || {
            let mut numbers: Vec<_> = self.seen.lock().iter().map(|(n, _)| *n).collect();
            numbers.sort_unstable();
            holds(&numbers).then_some(numbers)
        })
        .await
    }

    async fn until_error(&self, stage: ConsumerStage) -> ConsumerError {
        eventually("an error", async || {
            self.errors.lock().iter().find(|it| it.stage == stage).cloned()
        })
        .await
    }

    async fn until_left(&self, broker: Option<&Broker>, count: usize) {
        let left = async || match broker {
            Some(broker) => broker.unacknowledged(self.name).await,
            None => self.memory.len(),
        };
        eventually("the acknowledgements", async || (left().await == count).then_some(())).await;
    }
}

pub async fn all(broker: Option<&mut Broker>) {
    let shared = broker.as_deref();
    round_trip(shared).await;
    tokio::join!(
        redelivery(shared),
        slow_handler(shared),
        undecodable(shared),
        killed_host(shared)
    );
    if let Some(broker) = broker {
        restart(broker).await;
    }
}

async fn round_trip(broker: Option<&Broker>) {
    let trial = Trial::new(broker, "round-trip").await;
    fill(&*trial.queue, 0..150).await;
    let host = trial.start(16, Duration::ZERO, 0);
    fill(&*trial.queue, 150..300).await;
    trial.until(|it| it.len() >= 300).await;
    host.stop(DEADLINE).await;
    trial.until_left(broker, 0).await;
    assert!(trial.until(|_| true).await.into_iter().eq(0..300));
    assert!(trial.errors.lock().is_empty(), "{:?}", trial.errors);
}

async fn redelivery(broker: Option<&Broker>) {
    let trial = Trial::new(broker, "redelivery").await;
    fill(&*trial.queue, 7..8).await;
    let host = trial.start(16, Duration::ZERO, 2);
    assert_eq!(trial.until(|it| it.len() == 3).await, [7; 3]);
    host.stop(DEADLINE).await;
    trial.until_left(broker, 0).await;
    let error = trial.until_error(ConsumerStage::Handle).await;
    let raw = error.message.unwrap();
    assert_eq!(
        (&raw.body[..], raw.attempt, error.error.to_string()),
        (&br#"{"n":7}"#[..], Some(1), "not yet".into())
    );
    let times: Vec<_> = trial.seen.lock().iter().map(|(_, at)| *at).collect();
    assert!(
        times[1] - times[0] > Duration::from_millis(900)
            && times[2] - times[1] > Duration::from_millis(1900)
    );
}

/// Half of them also wait for longer than a lease before their turn.
async fn slow_handler(broker: Option<&Broker>) {
    let trial = Trial::new(broker, "slow").await;
    fill(&*trial.queue, 0..50).await;
    let host = trial.start(25, Duration::from_secs(5), 0);
    trial.until(|it| it.len() >= 50).await;
    trial.until_left(broker, 0).await;
    host.stop(DEADLINE).await;
    trial.until_left(broker, 0).await;
    assert_eq!(trial.until(|_| true).await, Vec::from_iter(0..50));
}

async fn undecodable(broker: Option<&Broker>) {
    let trial = Trial::new(broker, "undecodable").await;
    trial.queue.push(QueueMessage::new("not JSON é")).await.unwrap();
    fill(&*trial.queue, 0..3).await;
    let _host = trial.start(1, Duration::ZERO, 0);
    assert_eq!(trial.until_error(ConsumerStage::Decode).await.message.unwrap().body, "not JSON é");
    trial.until(|it| it == [0, 1, 2]).await;
    eventually("its return", async || (trial.errors.lock().len() >= 2).then_some(())).await;
}

async fn killed_host(broker: Option<&Broker>) {
    let mut trial = Trial::new(broker, "killed").await;
    fill(&*trial.queue, 0..5).await;
    let host = trial.start(16, DEADLINE, 0);
    trial.until(|it| it.len() == 5).await;
    drop(host);
    // A RabbitMQ subscription lasts as long as its queue value.
    if let Some(rabbit) = broker.filter(|it| it.kind == Kind::RabbitMq) {
        trial.queue = rabbit.queue(trial.name);
    }
    let _host = trial.start(16, Duration::ZERO, 0);
    trial.until(|it| it == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]).await;
}

async fn restart(broker: &mut Broker) {
    let trial = Trial::new(Some(broker), "restart").await;
    fill(&*trial.queue, 0..20).await;
    let _host = trial.start(2, Duration::from_millis(100), 0);
    trial.until(|it| it.len() >= 4).await;
    broker.down().await;
    trial.until_error(ConsumerStage::Fetch).await;
    assert!(trial.queue.push(QueueMessage::new("{}")).await.is_err());
    broker.up().await;
    let push = async || trial.queue.push(QueueMessage::new(r#"{"n":20}"#)).await;
    eventually("a push", async || push().await.inspect_err(|error| eprintln!("{error}")).ok())
        .await;
    trial.until(|it| (0..=20).all(|n| it.contains(&n))).await;
    trial.until_left(Some(broker), 0).await;
}
