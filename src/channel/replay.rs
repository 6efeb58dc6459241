//! One attempt at each unfinished part of a message. A first execution is the same walk.

use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{
    Channel, Context, Delivery, DeliveryStatus, Destination, Failure, FailureKind, Name, Preview,
    Record,
    delivery::{Progress, Retries, Work},
    record::PROCESSORS,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplayOptions {
    /// Send only to these, even if they are new since the message failed.
    pub destinations: Option<Vec<Name>>,
    /// Use a new idempotency key even where an earlier outcome is unknown.
    pub new_key: bool,
    /// Count it among the replays that nobody asked for, which are limited.
    pub automatic: bool,
}

/// Hears each part's result as soon as it is known.
pub(crate) trait Observer: Sync {
    fn settled(&self, name: &Name, delivery: Delivery);

    /// Makes the one attempt. The server first waits for its turn, and may leave the work pending.
    fn send(&self, destination: &Destination, work: &mut Work) -> impl Future<Output = ()> + Send {
        destination.send(work, Retries::None)
    }
}

/// What an attempt would come to, by part, with what each destination would be sent.
#[derive(Default)]
pub(crate) struct Rehearsed {
    pub results: IndexMap<Name, Delivery>,
    pub previews: IndexMap<Name, Preview>,
}

impl Observer for Mutex<Rehearsed> {
    fn settled(&self, name: &Name, delivery: Delivery) {
        self.lock().results.insert(name.clone(), delivery);
    }

    async fn send(&self, destination: &Destination, work: &mut Work) {
        let preview = destination.preview(work).await;
        self.lock().previews.extend(preview.map(|preview| (destination.name.clone(), preview)));
    }
}

impl Channel {
    /// An [`attempt`](Self::attempt) that sends nothing.
    pub(crate) async fn rehearse(
        &self,
        record: &Record,
        parts: &[Name],
        options: &ReplayOptions,
    ) -> Rehearsed {
        let rehearsed = Mutex::<Rehearsed>::default();
        self.attempt(record, parts, options, &rehearsed).await;
        rehearsed.into_inner()
    }

    /// Runs the processors again, then tries each of `parts` once. Every one of them is settled.
    ///
    /// Where `parts` holds the processors, it stands for all destinations that the message has not
    /// reached, and is settled last, so that a crash in between leaves it to be done again.
    pub(crate) async fn attempt(
        &self,
        record: &Record,
        parts: &[Name],
        options: &ReplayOptions,
        observer: &impl Observer,
    ) -> Context {
        let first =
            record.parts.get(PROCESSORS).map(|it| it.progress.handed_down()).unwrap_or_default();
        let mut run = Work::new(record.start(), first);
        let passed = self.process(&mut run, Retries::None).await;
        let context = run.context.clone();
        let run = run.into_delivery();
        let from_start = parts.iter().any(|name| &**name == PROCESSORS);
        let mut targets: Vec<&Name> = parts.iter().filter(|name| &***name != PROCESSORS).collect();
        if passed {
            let named = |name: &Name| options.destinations.iter().flatten().any(|it| it == name);
            let all = self.0.destinations.iter().map(|destination| &destination.name);
            let unreached = all.filter(|name| !record.has_reached(name));
            // While the first run is under way, it may be sending to any of them.
            let running =
                record.parts.get(PROCESSORS).is_some_and(|it| it.status == DeliveryStatus::Pending);
            targets.extend(unreached.filter(|name| from_start || named(name) && !running));
            let attempts = targets.into_iter().map(async |name| {
                let earlier = record.parts.get(name).filter(|_| record.has_reached(name));
                let progress = earlier.map_or(first, |it| next_progress(it.progress, options));
                let mut work = Work::new(context.clone(), progress);
                self.attempt_at(name, &mut work, options, observer).await;
                observer.settled(name, work.into_delivery());
            });
            join_all(attempts).await;
        } else {
            for name in targets {
                let mut progress =
                    record.parts.get(name).map(|part| part.progress).unwrap_or_default();
                progress.recoveries += u32::from(options.automatic);
                observer.settled(name, Delivery { progress, ..run.clone() });
            }
        }
        if from_start {
            observer.settled(&PROCESSORS.into(), run);
        }
        context
    }

    async fn attempt_at(
        &self,
        name: &Name,
        work: &mut Work,
        options: &ReplayOptions,
        observer: &impl Observer,
    ) {
        let wanted = options.destinations.as_ref().is_none_or(|only| only.contains(name));
        let why_not = match self.destination(name) {
            None => "this destination is no longer configured; name another in `destinations`",
            Some(_) if !wanted => {
                "the replay that got past the processors left this destination out"
            }
            Some(destination) => {
                if destination.prepare(work, Retries::None).await {
                    observer.send(destination, work).await;
                }
                return;
            }
        };
        work.bury(Failure::imposed(name, FailureKind::Error, why_not));
    }
}

/// Receivers cache refusals, so a key is reused only where the receiver may have acted on it.
fn next_progress(earlier: Progress, options: &ReplayOptions) -> Progress {
    let keep_key = earlier.in_doubt && !options.new_key;
    Progress {
        key_generation: earlier.key_generation.wrapping_add(u32::from(!keep_key)),
        in_doubt: keep_key,
        prepared: false,
        recoveries: earlier.recoveries.saturating_add(options.automatic.into()),
        ..earlier
    }
}
