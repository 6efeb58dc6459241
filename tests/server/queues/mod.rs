//! Queues as sources and destinations.

mod contract;
mod ironmq;
mod particulars;
mod served;

use crate::support::*;

/// Runs both halves of the contract on one broker, which is slow to start.
async fn meets_the_contract(kind: Kind) {
    let mut broker = Broker::start(kind).await;
    contract::all(Some(&mut broker)).await;
    served::all(&mut broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory() {
    contract::all(None).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn ironmq() {
    meets_the_contract(Kind::IronMq).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the packages of tests/sdk"]
async fn sqs() {
    meets_the_contract(Kind::Sqs).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn rabbitmq() {
    meets_the_contract(Kind::RabbitMq).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs NATS"]
async fn nats() {
    meets_the_contract(Kind::Nats).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis"]
async fn redis() {
    meets_the_contract(Kind::Redis).await;
}
