//! Stops sending to a destination that is down, and probes until it is back.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::channel::{Context, Delivery, FailureKind, MessageId, Stage, time};

/// Failures in a row, of different messages, that open the breaker.
const RUN: usize = 20;
const FIRST_PROBE: Duration = Duration::from_millis(250);
const LONGEST_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    run: Vec<MessageId>,
    outage: Option<Outage>,
}

#[derive(Clone, Debug)]
pub struct Outage {
    /// From when it uses up messages' schedules.
    pub since: Timestamp,
    pub error: String,
    pub next_probe: Instant,
    gap: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    Opened,
    Closed,
}

impl Breaker {
    pub fn outage(&self) -> Option<Outage> {
        self.0.lock().outage.clone()
    }

    /// Whether it is open, with no probe due.
    pub fn is_blocking(&self) -> bool {
        self.0.lock().outage.as_ref().is_some_and(|outage| Instant::now() < outage.next_probe)
    }

    /// Whether a send may start. If it is open, a yes makes that send the probe.
    pub fn allow(&self) -> bool {
        let Some(outage) = &mut self.0.lock().outage else { return true };
        let due = outage.next_probe <= Instant::now();
        if due {
            outage.gap = (outage.gap * 2).min(LONGEST_GAP);
            outage.next_probe = Instant::now() + outage.gap;
        }
        due
    }

    pub fn probe_now(&self) {
        self.0.lock().outage.iter_mut().for_each(|outage| outage.next_probe = Instant::now());
    }

    /// Time spent paused uses up no schedule.
    pub fn restart_clock(&self) {
        self.0.lock().outage.iter_mut().for_each(|outage| outage.since = time::now());
    }

    /// Takes in the result of a send.
    pub fn observe(&self, cx: &Context, delivery: &Delivery) -> Option<Turn> {
        let status = delivery.attempts.last().and_then(|attempt| attempt.http_status);
        let state = &mut *self.0.lock();
        let error = match &delivery.failure {
            // The message's own fault says nothing about the destination.
            Some(it) if it.stage != Stage::Destination || it.kind == Some(FailureKind::Error) => {
                return None;
            }
            Some(it)
                if it.kind != Some(FailureKind::Rejected)
                    && matches!(status, None | Some(502..=504)) =>
            {
                &it.error
            }
            _ => {
                state.run.clear();
                return state.outage.take().map(|_| Turn::Closed);
            }
        };
        let (id, error) = (cx.message.id, cx.hidden.apply(error));
        if let Some(outage) = &mut state.outage {
            outage.error = error;
            return None;
        }
        if !state.run.contains(&id) {
            state.run.push(id);
        }
        (state.run.len() >= RUN).then(|| {
            let (next_probe, gap) = (Instant::now() + FIRST_PROBE, FIRST_PROBE);
            state.outage = Some(Outage { since: time::now(), error, next_probe, gap });
            Turn::Opened
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::{Attempt, Failure, Receipt};

    fn context(id: i64) -> Context {
        let mut context = Context::of(&crate::channel::Content::json(&()).unwrap());
        context.message.id = MessageId(id);
        context
    }

    fn answered(status: u16) -> Delivery {
        let failure =
            Failure { kind: None, ..Failure::imposed(&"a".into(), FailureKind::Error, "down") };
        let attempts = vec![Attempt::since(time::now(), Receipt::http(status, ""), None)];
        Delivery { failure: (status != 200).then_some(failure), attempts, ..Delivery::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn opens_on_a_run_of_different_messages_and_lets_one_probe_through() {
        let breaker = Breaker::default();
        let turns = |ids: Vec<i64>, status| {
            ids.into_iter()
                .filter_map(|id| breaker.observe(&context(id), &answered(status)))
                .collect::<Vec<_>>()
        };
        assert_eq!(turns(vec![1; 50], 503), []);
        assert_eq!(turns((0..50).collect(), 500), []);
        assert_eq!(turns((0..50).collect(), 503), [Turn::Opened]);
        assert!(!breaker.allow());
        for _ in 0..10 {
            tokio::time::advance(LONGEST_GAP).await;
            assert!(breaker.allow() && !breaker.allow());
        }
        assert_eq!(turns(vec![1, 2], 200), [Turn::Closed]);
        assert!(breaker.allow());
    }
}
