//! One attempt at one destination, within its concurrency, rate, breaker and this node's lease.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::SemaphorePermit,
    time::{Instant, sleep_until},
};

use super::{
    Engine,
    breaker::Turn,
    flight::Duty,
    lane::{Lane, Origin, Seat},
    lease::Term,
};
use crate::{
    channel::{
        Delivery, DeliveryStatus, Destination, Failure, FailureKind, InDoubt, Progress, Retries,
        Trace, Work, time,
    },
    store::Action,
};

/// Timers are this coarse, so a rate may catch up by this much.
const TIMER_SLACK: Duration = Duration::from_millis(3);

/// Makes the delivery's next attempt if it may, and reports how it then stands.
pub async fn deliver(seat: Seat, mut work: Box<Work>, duty: Duty) {
    let Seat { engine, lane, origin, .. } = &seat;
    if let Some(destination) = lane.destination()
        && (work.delivery.progress.prepared
            || Box::pin(destination.prepare(&mut work, Retries::Scheduled)).await)
    {
        work.context.view = None;
        let before = work.delivery.progress;
        // A probe that goes before the message is due costs it nothing of its schedule.
        let early = *origin == Origin::Backlog && before.due_at > time::now().as_millisecond();
        send(engine, duty.term, lane, *origin, &mut work, Retries::Scheduled).await;
        if let Some(failure) = &mut work.delivery.failure
            && early
            && matches!(failure.kind, None | Some(FailureKind::Exhausted))
        {
            let progress = &mut work.delivery.progress;
            (progress.tries, progress.due_at) =
                (before.tries, before.due_at.max(progress.not_before));
            (failure.kind, work.delivery.status) = (None, DeliveryStatus::Pending);
        }
    }
    duty.report(engine, lane, work);
}

/// Sends prepared work, or leaves it pending and untried if that is not allowed now.
pub async fn send(
    engine: &Arc<Engine>,
    term: Term,
    lane: &Lane,
    origin: Origin,
    work: &mut Work,
    retries: Retries,
) {
    let Some(destination) = lane.destination() else { return };
    let free = destination.rate.is_none().then(|| lane.slots.try_acquire().ok()).flatten();
    let _slot = match free {
        Some(slot) => slot,
        None => match Box::pin(engine.stopping.run_until_cancelled(wait_turn(
            engine,
            lane,
            destination,
            origin,
        )))
        .await
        {
            Some(Some(slot)) => slot,
            _ => return,
        },
    };
    // Someone who asks for a replay knows better than the breaker.
    let allowed = !lane.is_paused()
        && !engine.stopping.is_cancelled()
        && (retries == Retries::None || lane.breaker.allow());
    if !allowed
        || destination.in_doubt == InDoubt::Hold
            && !Box::pin(store_intent(engine, term, lane, work)).await
    {
        return;
    }
    work.context.lease_ends = engine.lease.ends();
    if !engine.lease.holds(term) {
        return;
    }
    let started = Instant::now();
    destination.send(work, retries).await;
    lane.meters.iter().for_each(|it| it.sent(work, started.elapsed().as_secs_f64()));
    tracing::debug!(
        channel = &*lane.id.channel,
        destination = destination.name(),
        id = %work.context.message.id,
        trace_id = Trace::id_in(work.context.message()),
        status = ?work.delivery.status,
        "sent",
    );
    if destination.replay_on_recovery && work.delivery.status == DeliveryStatus::Delivered {
        lane.succeeded_at.store(time::now().as_millisecond(), std::sync::atomic::Ordering::Relaxed);
    }
    if let Some(turn) = lane.breaker.observe(&work.context, &work.delivery) {
        announce(engine, lane, turn);
    }
}

async fn wait_turn<'a>(
    engine: &Engine,
    lane: &'a Lane,
    destination: &Destination,
    origin: Origin,
) -> Option<SemaphorePermit<'a>> {
    let _place = match origin {
        Origin::Backlog => Some(lane.backlog_queue.acquire().await.ok()?),
        Origin::Live => None,
    };
    let slot = lane.slots.acquire().await.ok()?;
    if let Some(rate) = destination.rate {
        let mut next = lane.next_send.lock().await;
        if lane.is_paused() || lane.breaker.is_blocking() && origin == Origin::Live {
            return None;
        }
        let gap = Duration::from_secs_f64(f64::from(engine.lease.live_nodes()) / rate);
        if *next > Instant::now() {
            sleep_until(*next).await;
        }
        *next = (*next).max(Instant::now() - TIMER_SLACK) + gap;
    }
    Some(slot)
}

/// Says whether the intent is on disk. If this node then dies, the delivery is held, not repeated.
async fn store_intent(engine: &Engine, term: Term, lane: &Lane, work: &Work) -> bool {
    let name = &lane.id.destination;
    let why =
        "the server stopped during the send, so the destination may or may not have the message";
    let intent = Delivery {
        failure: Some(Failure::imposed(name, FailureKind::InDoubt, why)),
        context: Some(work.context.clone()),
        progress: Progress { in_doubt: true, ..work.delivery.progress },
        ..Delivery::default()
    };
    let stored =
        engine.inbox.ask(term, work.context.message.id, Action::Intend(name.clone(), intent));
    matches!(stored.await, Ok(Ok(_)))
}

fn announce(engine: &Arc<Engine>, lane: &Lane, turn: Turn) {
    let (channel, destination) = (&*lane.id.channel, &*lane.id.destination);
    lane.changed.notify_one();
    if turn == Turn::Opened {
        let error = lane.breaker.outage().map(|outage| outage.error).unwrap_or_default();
        return tracing::warn!(
            channel,
            destination,
            error,
            "the destination is down; its deliveries wait on disk"
        );
    }
    tracing::info!(channel, destination, "the destination is back");
    let (engine, lane) = (engine.clone(), lane.clone());
    tokio::spawn(async move {
        // Failures that are still queued must be on disk to be found. If this fails, they keep their backoff.
        engine.inbox.flush().await;
        engine.store.hasten(&lane.id, false).await.ok();
        lane.expect_work(0);
    });
}
