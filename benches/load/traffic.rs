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

use crate::support::channel;

const MARK: &str = "evt_";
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
    pub urls: [String; 2],
    pub ledger: Arc<Mutex<Ledger>>,
    /// Of the second receiver.
    pub mood: watch::Sender<Mood>,
    _receivers: JoinSet<()>,
}

impl Traffic {
    pub fn new() -> Self {
        let (ledger, mood, mut receivers) =
            (Arc::<Mutex<Ledger>>::default(), watch::Sender::new(Mood::Healthy), JoinSet::new());
        let urls = [0, 1].map(|which| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            let (url, listener) =
                (format!("http://{}/", socket.local_addr().unwrap()), socket.listen(4096).unwrap());
            let (ledger, mood) = (ledger.clone(), mood.subscribe());
            receivers.spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(receive(stream, which, ledger.clone(), mood.clone()));
                }
            });
            url
        });
        Self { urls, ledger, mood, _receivers: receivers }
    }

    /// The standard workload's channel.
    pub fn config(&self) -> String {
        let [a, b] = &self.urls;
        channel(&format!(
            "processors:
  - {{ name: orders-only, filter: .type == \"order.created\" }}
  - name: reshape
    transform: '{{event_id: .id, kind: .type, email: .user.email, amount_cents: (.amount * 100 | round), items, note}}'
destinations:
  a: {{ http: {{ url: '{a}' }} }}
  b: {{ http: {{ url: '{b}' }} }}"
        ))
    }

    pub async fn push(&self, url: &str, load: Load) {
        let load = Load { events: load.events + self.ledger.lock().events.len(), ..load };
        let (address, end) = (url.trim_start_matches("http://"), Instant::now() + load.time);
        let senders =
            (0..load.connections).map(|_| send(address.to_owned(), load, end, self.ledger.clone()));
        senders.collect::<JoinSet<_>>().join_all().await;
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
        let shaped =
            str::from_utf8(&body).ok().filter(|text| text.contains("\"amount_cents\":40950"));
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

/// An order of about 1 KB, split where its number goes.
fn event() -> (String, String) {
    let item = |n| {
        format!(
            r#"{{"sku":"PART-{n:04}","name":"A part from the catalogue {n}","qty":{n},"price":19.5}}"#
        )
    };
    let (items, note) =
        ((1..=6).map(item).collect::<Vec<_>>().join(","), "leave at the door ".repeat(20));
    let user = r#"{"id":1001,"email":"buyer@example.test","name":"Example Buyer"}"#;
    let rest = format!(
        r#"","type":"order.created","ts":"2027-01-01T00:00:00Z","user":{user},"amount":409.5,"currency":"EUR","items":[{items}],"note":"{note}"}}"#
    );
    (format!(r#"{{"id":"{MARK}"#), rest)
}

async fn send(address: String, load: Load, end: Instant, ledger: Arc<Mutex<Ledger>>) {
    let ((head, tail), mut next) =
        (event(), Instant::now() + load.interval.mul_f64(fastrand::f64()));
    let going = || Instant::now() < end && ledger.lock().events.len() < load.events;
    while going() {
        let Ok(stream) = TcpStream::connect(&address).await else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        while sender.ready().await.is_ok() && going() {
            if !load.interval.is_zero() {
                sleep_until(next).await;
                next += load.interval;
            }
            let number = ledger.lock().events.len();
            ledger.lock().events.push(Default::default());
            let request = Request::post("/push/orders")
                .header("host", "localhost")
                .header("content-type", "application/json");
            let (request, started) = (
                request
                    .body(Full::<Bytes>::from(format!("{head}{number:0DIGITS$}{tail}")))
                    .unwrap(),
                Instant::now(),
            );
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
