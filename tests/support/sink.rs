use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response,
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::DEADLINE;

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn key(&self) -> &str {
        self.headers["idempotency-key"].to_str().unwrap()
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Status(u16),
    Full(u16, Vec<(&'static str, String)>, String),
    After(Duration, u16),
    /// No answer until the sink's behaviour is changed, which then gives one.
    Hang,
    /// Closes the connection with no answer.
    Reset,
    /// A status, then a body that never ends.
    Drip(u16),
}

impl Answer {
    pub fn saying(status: u16, body: &str) -> Self {
        Self::Full(status, Vec::new(), body.to_owned())
    }
}

type Behaviour = Arc<Mutex<dyn FnMut(&Received) -> Answer + Send>>;

/// A receiver that records every request.
#[derive(Clone)]
pub struct Sink {
    pub url: String,
    behaviour: watch::Sender<Behaviour>,
    received: watch::Sender<Vec<Received>>,
}

impl Sink {
    pub async fn answering(status: u16) -> Self {
        Self::start(None, move |_| Answer::Status(status)).await
    }

    pub async fn with(behaviour: impl FnMut(&Received) -> Answer + Send + 'static) -> Self {
        Self::start(None, behaviour).await
    }

    pub async fn start(
        tls: Option<TlsAcceptor>,
        behaviour: impl FnMut(&Received) -> Answer + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr().unwrap()
        );
        let behaviour: Behaviour = Arc::new(Mutex::new(behaviour));
        let sink = Self {
            url,
            behaviour: watch::Sender::new(behaviour),
            received: watch::Sender::default(),
        };
        let serving = sink.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).ok();
                let (sink, tls) = (serving.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        None => sink.serve(stream).await,
                        Some(tls) => sink.serve(tls.accept(stream).await.ok()?).await,
                    }
                });
            }
        });
        sink
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let service = service_fn(|request| self.clone().handle(request));
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn handle(
        self,
        request: Request<Incoming>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, std::convert::Infallible>>, &'static str> {
        let (head, body) = request.into_parts();
        let body =
            Bytes::copy_from_slice(&body.collect().await.map_err(|_| "cut short")?.to_bytes());
        let copy = |(name, value): (&hyper::header::HeaderName, &hyper::header::HeaderValue)| {
            (name.clone(), value.as_bytes().try_into().unwrap())
        };
        let headers = head.headers.iter().map(copy).collect();
        let received = Received {
            at: Instant::now(),
            method: head.method.to_string(),
            target: head.uri.to_string(),
            headers,
            body,
        };
        let mut behaviour = self.behaviour.subscribe();
        let mut answer = behaviour.borrow().lock()(&received);
        self.received.send_modify(|all| all.push(received.clone()));
        while let Answer::Hang = answer {
            behaviour.changed().await.unwrap();
            answer = behaviour.borrow().lock()(&received);
        }
        let (status, headers, body) = match answer {
            Answer::Status(status) => (status, Vec::new(), String::new()),
            Answer::Full(status, headers, body) => (status, headers, body),
            Answer::After(delay, status) => {
                sleep(delay).await;
                (status, Vec::new(), String::new())
            }
            Answer::Hang | Answer::Reset => return Err("reset"),
            Answer::Drip(status) => {
                let drops = futures_util::stream::unfold((), async |()| {
                    sleep(Duration::from_millis(50)).await;
                    Some((Ok(Frame::data(Bytes::from("."))), ()))
                });
                return Ok(Response::builder()
                    .status(status)
                    .body(StreamBody::new(drops).boxed_unsync())
                    .unwrap());
            }
        };
        let response = headers
            .into_iter()
            .fold(Response::builder().status(status), |it, (name, value)| it.header(name, value));
        Ok(response.body(Full::from(body).boxed_unsync()).unwrap())
    }

    pub fn behave(&self, behaviour: impl FnMut(&Received) -> Answer + Send + 'static) {
        self.behaviour.send_replace(Arc::new(Mutex::new(behaviour)));
    }

    pub fn answer(&self, status: u16) {
        self.behave(move |_| Answer::Status(status));
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.borrow().clone()
    }

    pub fn count(&self) -> usize {
        self.received.borrow().len()
    }

    /// The `n` of each request, in order of arrival.
    pub fn numbers(&self) -> Vec<u64> {
        self.received.borrow().iter().map(|it| it.json()["n"].as_u64().unwrap()).collect()
    }

    /// Asserts that it got each number below `count` exactly once.
    #[track_caller]
    pub fn assert_each_once(&self, count: u64) {
        let mut numbers = self.numbers();
        numbers.sort_unstable();
        assert!(
            numbers.iter().copied().eq(0..count),
            "{} requests for {count} messages",
            numbers.len()
        );
    }

    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        let mut received = self.received.subscribe();
        let arrived = timeout(DEADLINE, received.wait_for(|all| all.len() >= count)).await.is_ok();
        assert!(arrived, "{} of {count} requests arrived", self.count());
        self.received()
    }
}
