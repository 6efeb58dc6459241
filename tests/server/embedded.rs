//! `Server::builder()` with steps written in Rust.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use culvert::{Channel, Destination, HttpSource, Processor, RetryPolicy, Server, StepError};

use crate::support::*;

on_both_stores!(rust_channels_and_steps_run_on_the_durable_engine);

async fn rust_channels_and_steps_run_on_the_durable_engine(store: Store) {
    let yaml = channel(
        "processors: [{ name: twice, rust: double }]\ndestinations: { out: { rust: collect, when: . > 2 } }",
    );
    let site = Site::new(store, &yaml.replace("orders", "from-yaml"));
    let (calls, (sent, mut received)) =
        (Arc::new(AtomicU32::new(0)), tokio::sync::mpsc::channel(8));
    let collect =
        Destination::new("collect", async move |cx| Ok(sent.send(cx.content::<u32>()?).await?));
    let flaky = Processor::process("flaky", move |cx| {
        cx.set_content(&(cx.content::<u32>()? + 1))?;
        if calls.fetch_add(1, Ordering::Relaxed) == 0 {
            Err(StepError::transient("not yet"))
        } else {
            Ok(())
        }
    });
    let quickly =
        RetryPolicy { delay: std::time::Duration::from_millis(1), ..RetryPolicy::default() };
    let orders = Channel::builder("orders")
        .filter("panicky", |cx| Ok(10 / cx.content::<u32>()? > 0))
        .destination(collect.clone().with_processor(flaky).with_retry(quickly))
        .build()
        .unwrap();
    let builder = Server::builder()
        .config_file(site.path("culvert.yaml"))
        .database(&site.database)
        .admin_token(ADMIN_TOKEN);
    let builder = builder
        .processor(Processor::transform("double", |cx| Ok(cx.content::<u32>()? * 2)))
        .destination(collect);
    let server = builder.channel(orders, HttpSource::public()).build().await.unwrap();

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(&format!("http://{}/culvert", listener.local_addr().unwrap()));
    tokio::spawn(
        axum::serve(listener, axum::Router::new().nest("/culvert", server.router())).into_future(),
    );
    assert_eq!(client.push_and_wait("0").await.expect(200)["status"], "dead");
    assert!(
        client.get("dead-letters/latest").await["failures"][0]["error"]
            .as_str()
            .unwrap()
            .contains("divide by zero")
    );
    assert_eq!(client.push_and_wait("5").await.expect(200)["status"], "delivered");
    assert_eq!(received.recv().await, Some(6));
    client.send("POST", "/push/from-yaml", &[], "21").await.expect(200);
    assert_eq!(received.recv().await, Some(42));
    for (method, path) in [("POST", "/push/ordres"), ("PUT", "/healthz")] {
        assert_eq!(client.send(method, path, &[], "1").await.headers["connection"], "close");
    }
    server.shutdown().await;
}
