//! Closed-loop senders and two counting receivers, with a ledger between them.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::{TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use tokio_rustls::{TlsConnector, rustls};

use crate::{
    shape::{SECRET, Shape},
    support::hmac256,
};

pub const MARK: &str = "evt_";
const DIGITS: usize = 10;
/// With no arrival for this long, what is still owed counts as lost.
const PATIENCE: Duration = Duration::from_secs(40);

#[derive(Default)]
pub struct Ledger {
    /// For each event: whether it was acknowledged, and how often each receiver took it.
    events: Vec<(bool, [u8; 2])>,
    pub acked: usize,
    pub taken: [usize; 2],
    pub repeats: [usize; 2],
    pub refused: usize,
    owed: [usize; 2],
    pub latencies: Vec<Duration>,
}

impl Ledger {
    /// In milliseconds.
    pub fn percentile(&mut self, percent: usize) -> f64 {
        self.latencies.sort_unstable();
        self.latencies[self.latencies.len() * percent / 100].as_secs_f64() * 1e3
    }
}

#[derive(Clone, Copy)]
pub struct Load {
    pub connections: usize,
    pub time: Duration,
    pub events: usize,
    /// Between one sender's pushes.
    pub interval: Duration,
}

impl Load {
    pub fn for_seconds(seconds: usize) -> Self {
        Self {
            connections: 64,
            time: Duration::from_secs(seconds as u64),
            events: 20_000_000,
            interval: Duration::ZERO,
        }
    }

    pub fn at_rate(self, per_second: u32) -> Self {
        Self { interval: Duration::from_secs(self.connections as u64) / per_second, ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Healthy,
    Hanging,
    Refusing,
}

pub struct Traffic {
    pub shape: Shape,
    /// Trusted by the senders, who then speak TLS.
    pub certificate: Option<rcgen::Certificate>,
    /// The third is not in the ledger.
    pub urls: [String; 3],
    pub ledger: Arc<Mutex<Ledger>>,
    /// Of the second receiver.
    pub mood: watch::Sender<Mood>,
    _receivers: JoinSet<()>,
}

impl Traffic {
    pub fn new() -> Self {
        Self::of(Shape::STANDARD)
    }

    pub fn of(shape: Shape) -> Self {
        let (ledger, mood, mut receivers) =
            (Arc::<Mutex<Ledger>>::default(), watch::Sender::new(Mood::Healthy), JoinSet::new());
        let urls = [0, 1, 2].map(|which| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            let (url, listener) =
                (format!("http://{}/", socket.local_addr().unwrap()), socket.listen(4096).unwrap());
            let (ledger, mood) = (ledger.clone(), mood.subscribe());
            receivers.spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(receive(stream, shape, which, ledger.clone(), mood.clone()));
                }
            });
            url
        });
        Self { shape, certificate: None, urls, ledger, mood, _receivers: receivers }
    }

    pub fn config(&self) -> String {
        self.shape.config(&self.urls)
    }

    /// `url` may be several, with spaces between them.
    pub async fn push(&self, url: &str, load: Load) {
        let load = Load { events: load.events + self.ledger.lock().events.len(), ..load };
        let (addresses, end) = (
            url.split(' ').map(|it| it.rsplit('/').next().unwrap()).cycle(),
            Instant::now() + load.time,
        );
        let tls = self.certificate.as_ref().map(|certificate| {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(certificate.der().clone()).unwrap();
            #[allow(deprecated, reason = "the same provider as the binary")]
            let config = rustls::ClientConfig::builder();
            TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
        });
        let event = Arc::new(self.shape.event());
        let sender = |address: &str| {
            send(
                address.to_owned(),
                tls.clone(),
                (self.shape, event.clone()),
                load,
                end,
                self.ledger.clone(),
            )
        };
        let senders = addresses.take(load.connections).map(sender);
        senders.collect::<JoinSet<_>>().join_all().await;
    }

    /// The next event, which counts as acknowledged.
    pub fn owe(&self, (head, tail): &(String, String)) -> String {
        let ledger = &mut *self.ledger.lock();
        ledger.events.push((true, [0; 2]));
        ledger.owed.iter_mut().for_each(|owed| *owed += 1);
        format!("{head}{:0DIGITS$}{tail}", ledger.events.len() - 1)
    }

    /// Waits until these receivers have every acknowledged event.
    pub async fn drain(&self, receivers: &[usize]) {
        let owed = || receivers.iter().map(|which| self.ledger.lock().owed[*which]).sum::<usize>();
        let (mut last, mut changed) = (owed(), Instant::now());
        while last > 0 {
            sleep(Duration::from_millis(2)).await;
            if std::mem::replace(&mut last, owed()) != last {
                changed = Instant::now();
            }
            assert!(changed.elapsed() < PATIENCE, "{last} acknowledged deliveries never arrived");
        }
    }
}

async fn receive(
    stream: TcpStream,
    shape: Shape,
    which: usize,
    ledger: Arc<Mutex<Ledger>>,
    mood: watch::Receiver<Mood>,
) {
    stream.set_nodelay(true).ok();
    let (ledger, mood) = (&ledger, &mood);
    let service = service_fn(move |request: Request<Incoming>| async move {
        let body = request.into_body().collect().await.map(|it| it.to_bytes()).unwrap_or_default();
        if which == 1 && *mood.borrow() == Mood::Hanging {
            mood.clone().wait_for(|it| *it != Mood::Hanging).await.ok();
        }
        if which == 1 && *mood.borrow() == Mood::Refusing {
            let why = ["unknown tax code", "no such customer", "the account is closed"]
                [fastrand::usize(..3)];
            return Ok(Response::builder()
                .status(422)
                .body(format!("order {}: {why}", fastrand::u32(..)).into())
                .unwrap());
        }
        if !shape.receiver_time.is_zero() {
            sleep(shape.receiver_time).await;
        }
        let start = str::from_utf8(&body[..body.len().min(200)]).ok().filter(|_| which < 2);
        let shaped = start.filter(|text| !shape.jq || text.contains("\"amount_cents\":40950"));
        if let Some((_, rest)) = shaped.and_then(|text| text.split_once(MARK)) {
            let ledger = &mut *ledger.lock();
            let (acked, times) = &mut ledger.events[rest[..DIGITS].parse::<usize>().unwrap()];
            times[which] = times[which].saturating_add(1);
            let first = times[which] == 1;
            *if first { &mut ledger.taken[which] } else { &mut ledger.repeats[which] } += 1;
            ledger.owed[which] -= usize::from(first && *acked);
        }
        Ok::<_, Infallible>(Response::new(Full::<Bytes>::default()))
    });
    hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok();
}

async fn converse(
    stream: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + Send + 'static,
) -> hyper::client::conn::http1::SendRequest<Full<Bytes>> {
    let (sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    sender
}

async fn send(
    address: String,
    tls: Option<TlsConnector>,
    (shape, event): (Shape, Arc<(String, String)>),
    load: Load,
    end: Instant,
    ledger: Arc<Mutex<Ledger>>,
) {
    let ((head, tail), mut next) =
        (&*event, Instant::now() + load.interval.mul_f64(fastrand::f64()));
    let going = || Instant::now() < end && ledger.lock().events.len() < load.events;
    while going() {
        let Ok(stream) = TcpStream::connect(&address).await else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let mut sender = match &tls {
            Some(tls) => {
                converse(tls.connect("localhost".try_into().unwrap(), stream).await.unwrap()).await
            }
            None => converse(stream).await,
        };
        while sender.ready().await.is_ok() && going() {
            if !load.interval.is_zero() {
                sleep_until(next).await;
                next += load.interval;
            }
            let number = ledger.lock().events.len();
            ledger.lock().events.push(Default::default());
            let body = format!("{head}{number:0DIGITS$}{tail}");
            let mut request = Request::post(shape.path(number))
                .header("host", "localhost")
                .header("content-type", "application/json");
            let random = || uuid::Uuid::from_u128(fastrand::u128(..)).to_string();
            if shape.signs {
                let signature =
                    format!("sha256={}", hex::encode(hmac256(SECRET, "", body.as_bytes())));
                request = request
                    .header("x-hub-signature-256", signature)
                    .header("x-github-delivery", random());
            }
            if shape.keys {
                request = request.header("idempotency-key", random());
            }
            let (request, started) =
                (request.body(Full::<Bytes>::from(body)).unwrap(), Instant::now());
            let Ok(response) = sender.send_request(request).await else { break };
            let stored = response.status() == 200;
            response.into_body().collect().await.ok();
            let ledger = &mut *ledger.lock();
            if stored {
                ledger.latencies.push(started.elapsed());
                ledger.acked += 1;
                let (acked, times) = &mut ledger.events[number];
                *acked = true;
                (0..2).for_each(|which| ledger.owed[which] += usize::from(times[which] == 0));
            } else {
                ledger.refused += 1;
            }
        }
    }
}
