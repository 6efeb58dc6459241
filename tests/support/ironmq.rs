//! A mock of IronMQ's API, version 3, since there is no server to install. It refuses what the
//! documentation does not allow, and is itself tested with the official client.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// Above what a 64-bit float holds exactly.
const FIRST_ID: u64 = 6_200_000_000_000_000_001;

#[derive(Clone)]
pub struct IronMock(Arc<Shared>);

struct Shared {
    port: u16,
    /// How much faster than real time reservations end.
    speed: u32,
    changed: Notify,
    store: Mutex<Store>,
}

#[derive(Default)]
struct Store {
    queues: HashMap<String, BTreeMap<u64, Entry>>,
    issued: u64,
    calls: usize,
    stale_calls: usize,
}

struct Entry {
    body: String,
    reserved_count: u32,
    reservation: Option<String>,
    hidden_until: Instant,
}

type Outcome = Result<Value, (u16, &'static str)>;

impl IronMock {
    pub const TOKEN: &str = "iron-token-marker";

    pub async fn start(speed: u32) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let mock =
            Self(Arc::new(Shared { port, speed, changed: Notify::new(), store: Mutex::default() }));
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(serve).with_state(mock.clone()))
                .into_future(),
        );
        mock
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn calls(&self) -> usize {
        self.0.store.lock().calls
    }

    /// Those that came with a reservation that had ended.
    pub fn stale_calls(&self) -> usize {
        self.0.store.lock().stale_calls
    }

    pub fn len(&self, queue: &str) -> usize {
        self.0.store.lock().queues[queue].len()
    }

    /// Also makes the queue.
    pub fn post(&self, queue: &str, bodies: impl IntoIterator<Item = String>) -> Vec<String> {
        let Store { queues, issued, .. } = &mut *self.0.store.lock();
        let entries = queues.entry(queue.to_owned()).or_default();
        let add = |body| {
            *issued += 1;
            entries.insert(
                FIRST_ID + *issued,
                Entry { body, reserved_count: 0, reservation: None, hidden_until: Instant::now() },
            );
            (FIRST_ID + *issued).to_string()
        };
        self.0.changed.notify_waiters();
        bodies.into_iter().map(add).collect()
    }

    fn reserve_for(&self, entry: &mut Entry, request: &Value) -> Outcome {
        let seconds = number(request, "timeout", 60, 30..=86_400)?;
        entry.hidden_until = Instant::now() + Duration::from_secs(seconds) / self.0.speed;
        entry.reserved_count += 1;
        Ok(entry.reservation.insert(format!("{:x}", fastrand::u128(..))).clone().into())
    }

    async fn reserve(&self, queue: &str, request: &Value) -> Outcome {
        let count = number(request, "n", 1, 1..=100)?;
        let deadline = Instant::now() + Duration::from_secs(number(request, "wait", 0, 0..=30)?);
        loop {
            let (changed, now, mut next, mut messages) =
                (self.0.changed.notified(), Instant::now(), deadline, Vec::new());
            for (id, entry) in
                self.0.store.lock().queues.get_mut(queue).ok_or((404, "Queue not found"))?
            {
                if entry.hidden_until > now {
                    next = next.min(entry.hidden_until);
                } else if messages.len() == count as usize {
                    break;
                } else {
                    let reservation = self.reserve_for(entry, request)?;
                    messages.push(json!({"id": id, "body": entry.body, "reserved_count": entry.reserved_count, "reservation_id": reservation}));
                }
            }
            if !messages.is_empty() || now >= deadline {
                return Ok(json!({"messages": messages}));
            }
            timeout_at(next, changed).await.ok();
        }
    }

    /// Each of `ids` with its reservation. One that is stale fails them all.
    fn settle(
        &self,
        queue: &str,
        ids: &[(String, &Value)],
        action: &str,
        request: &Value,
    ) -> Outcome {
        let Store { queues, stale_calls, .. } = &mut *self.0.store.lock();
        let entries = queues.get_mut(queue).ok_or((404, "Queue not found"))?;
        let ids = ids.iter().map(|(id, reservation)| (id.parse::<u64>().unwrap_or(0), reservation));
        for (id, reservation) in ids.clone() {
            let entry = entries.get(&id).ok_or((404, "Message not found"))?;
            if entry.reservation.as_deref() != reservation.as_str()
                || entry.hidden_until <= Instant::now()
            {
                *stale_calls += 1;
                return Err((403, "Reservation has timed out"));
            }
        }
        for (id, _) in ids {
            let entry = entries.get_mut(&id).unwrap();
            match action {
                "touch" => {
                    return Ok(
                        json!({"msg": "Touched", "reservation_id": self.reserve_for(entry, request)?}),
                    );
                }
                "release" => {
                    let delay = Duration::from_secs(number(request, "delay", 0, 0..=604_800)?);
                    (entry.reservation, entry.hidden_until) = (None, Instant::now() + delay);
                    self.0.changed.notify_waiters();
                    return Ok(json!({"msg": "Released"}));
                }
                _ => entries.remove(&id),
            };
        }
        Ok(json!({"msg": "Deleted"}))
    }

    async fn answer(&self, method: &str, path: &str, request: &Value) -> Outcome {
        let path = path.strip_prefix("/3/projects/project/queues/").ok_or((404, "Not found"))?;
        let (queue, rest) = path.split_once('/').ok_or((404, "Not found"))?;
        let queue = &*percent_encoding::percent_decode_str(queue).decode_utf8_lossy();
        let one = |id: &str| [(id.to_owned(), &request["reservation_id"])];
        match (method, &rest.split('/').collect::<Vec<_>>()[..]) {
            ("POST", ["reservations"]) => self.reserve(queue, request).await,
            ("POST", ["messages"]) => {
                let messages =
                    request["messages"].as_array().ok_or((406, "messages is missing"))?;
                let bodies: Option<Vec<_>> =
                    messages.iter().map(|it| it["body"].as_str().map(str::to_owned)).collect();
                Ok(
                    json!({"ids": self.post(queue, bodies.ok_or((400, "A body must be a string"))?), "msg": "Messages put on queue."}),
                )
            }
            ("POST", ["messages", id, action @ ("touch" | "release")]) => {
                self.settle(queue, &one(id), action, request)
            }
            ("DELETE", ["messages", id]) => self.settle(queue, &one(id), "delete", request),
            ("DELETE", ["messages"]) => match request["ids"].as_array().filter(|it| !it.is_empty())
            {
                Some(ids) if ids.len() > 100 => Err((400, "At most 100")),
                Some(ids) => {
                    let ids = ids
                        .iter()
                        .map(|it| (it["id"].to_string().replace('"', ""), &it["reservation_id"]));
                    self.settle(queue, &ids.collect::<Vec<_>>(), "delete", request)
                }
                None => {
                    self.0.store.lock().queues.insert(queue.to_owned(), BTreeMap::new());
                    Ok(json!({"msg": "Cleared"}))
                }
            },
            _ => Err((404, "Not found")),
        }
    }
}

fn number(
    request: &Value,
    name: &str,
    default: u64,
    allowed: std::ops::RangeInclusive<u64>,
) -> Result<u64, (u16, &'static str)> {
    let given = request.get(name).map_or(Some(default), Value::as_u64);
    given.filter(|it| allowed.contains(it)).ok_or((400, "A number is out of range"))
}

async fn serve(
    State(mock): State<IronMock>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, Json<Value>) {
    mock.0.store.lock().calls += 1;
    let header = |name| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let outcome = match serde_json::from_slice(&body) {
        _ if header("authorization") != format!("OAuth {}", IronMock::TOKEN) => {
            Err((401, "Invalid project/token combination"))
        }
        Ok(request) if header("content-type").starts_with("application/json") => {
            mock.answer(method.as_str(), uri.path(), &request).await
        }
        _ => Err((400, "Send JSON")),
    };
    match outcome {
        Ok(answer) => (
            if answer.get("ids").is_some() { StatusCode::CREATED } else { StatusCode::OK },
            Json(answer),
        ),
        Err((status, message)) => (status.try_into().unwrap(), Json(json!({"msg": message}))),
    }
}
