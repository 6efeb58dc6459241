//! The yardstick: a plain axum handler that does the standard workload's work and stores nothing.

use axum::{Router, http::StatusCode, routing::post, serve::ListenerExt};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Uri};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde_json::{Value, json};

type Pool = Client<HttpConnector, Full<Bytes>>;

async fn forward(pool: &Pool, url: &Uri, body: Bytes) -> Option<()> {
    let request =
        Request::post(url).header("content-type", "application/json").body(Full::new(body)).ok()?;
    let (head, body) = pool.request(request).await.ok()?.into_parts();
    body.collect().await.ok().filter(|_| head.status.is_success()).map(drop)
}

async fn relay(pool: &Pool, [a, b]: &[Uri; 2], body: Bytes) -> Option<()> {
    let mut event: Value = serde_json::from_slice(&body).ok()?;
    if event["type"] != "order.created" {
        return Some(());
    }
    let cents = (event["amount"].as_f64()? * 100.0).round() as i64;
    let mut shaped = json!({"event_id": event["id"], "kind": event["type"], "email": event["user"]["email"], "amount_cents": cents});
    for moved in ["items", "note"] {
        shaped[moved] = event[moved].take();
    }
    let body = Bytes::from(serde_json::to_vec(&shaped).ok()?);
    let (first, second) = tokio::join!(forward(pool, a, body.clone()), forward(pool, b, body));
    first.and(second)
}

#[tokio::main]
pub async fn run(port: &str, urls: [&str; 2]) {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    let shared: &(Pool, _) = Box::leak(Box::new((
        Client::builder(TokioExecutor::new()).build(tcp),
        urls.map(|it| it.parse().unwrap()),
    )));
    let handler = async move |body| {
        let body = axum::body::to_bytes(body, 32 << 20).await.unwrap();
        relay(&shared.0, &shared.1, body).await.map_or(StatusCode::BAD_GATEWAY, |()| StatusCode::OK)
    };
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    axum::serve(listener, Router::new().route("/push/orders", post(handler))).await.unwrap();
}
