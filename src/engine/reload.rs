//! Replaces the channels of a running engine.
//!
//! A destination whose settings are the same keeps its lane. Any other's lane is retired: what
//! waits in it goes to disk, from where the new lane takes it.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::{Engine, Hosted, Proposals, pump, route::Route, survey, workbench};

/// A reload works without the database too.
const DATABASE_TIME: Duration = Duration::from_secs(2);

impl Engine {
    pub async fn reconfigure(self: &Arc<Self>, channels: Vec<Hosted>, proposals: Proposals) {
        let no_pause_meanwhile = self.pausing.lock().await;
        let (before, mut fresh) = (self.routes.all(), Vec::new());
        let routes: Vec<_> = channels
            .into_iter()
            .map(|it| {
                let earlier = self.routes.get(it.channel.name());
                Arc::new(Route::new(it, self.settings.memory / 2, earlier.as_deref()))
            })
            .collect();
        for lane in routes.iter().flat_map(Route::lanes) {
            let earlier = self.lane(&lane.id.channel, &lane.id.destination);
            fresh.extend(earlier.is_none_or(|it| !it.is(&lane)).then_some(lane));
        }
        if !fresh.is_empty()
            && let Ok(Ok(surveys)) = timeout(DATABASE_TIME, self.store.survey()).await
        {
            for paused in surveys.iter().filter(|it| it.paused) {
                fresh.iter().filter(|it| it.id == paused.lane).for_each(|it| it.set_paused(true));
            }
        }
        let redacting = before.iter().filter(|it| it.redaction.is_some());
        self.redacted_elsewhere.lock().extend(redacting.map(|it| it.channel.0.name.clone()));
        self.routes.replace(&routes);
        *self.proposals.lock() = proposals;
        for route in &before {
            route.replaced.cancel();
            let gone = |lane: &super::lane::Lane| {
                self.lane(&lane.id.channel, &lane.id.destination).is_none_or(|it| !it.is(lane))
            };
            route.lanes().skip(1).filter(gone).for_each(|lane| lane.retire());
        }
        self.start_lanes();
        drop(no_pause_meanwhile);

        timeout(DATABASE_TIME, survey::announce(self)).await.ok();
        let engine = self.clone();
        self.loops.lock().spawn(async move {
            // What failed under the old settings need not sit out its backoff.
            engine.inbox.flush().await;
            for lane in fresh {
                engine.store.hasten(&lane.id, false).await.ok();
                lane.expect_work(0);
            }
        });
    }

    pub(super) fn start_lanes(self: &Arc<Self>) {
        let mut loops = self.loops.lock();
        while loops.try_join_next().is_some() {}
        for lane in self.routes.all().iter().flat_map(Route::lanes) {
            if lane.destination().is_some_and(|it| it.replay_on_recovery) {
                loops.spawn(workbench::recovery::run(self.clone(), lane.clone()));
            }
            loops.spawn(pump::run(self.clone(), lane));
        }
    }
}
