//! Failures by cause, each with an example.

use super::select::Query;
use crate::{
    channel::{Failure, MessageId, Name},
    engine::Engine,
    store::{
        DbError,
        causes::{Cause, MAX_CAUSES},
        search::Page,
    },
};

pub struct CauseReport {
    pub cause: Cause,
    pub channel: Name,
    /// The example's.
    pub failure: Failure,
}

impl Engine {
    /// The largest causes first. A search through content covers one stretch, and says where the next begins.
    pub async fn causes(
        &self,
        query: &Query,
        after: Option<MessageId>,
    ) -> Result<(Vec<CauseReport>, Option<MessageId>), DbError> {
        let found = match query.reads_content() {
            true => {
                Some(self.find(query, Page { newest_first: true, after, limit: usize::MAX }).await?)
            }
            false => None,
        };
        let causes = self.store.causes(&query.filter, found.as_ref().map(|it| &it.ids[..])).await?;
        let mut ids: Vec<_> = causes.iter().map(|cause| cause.example).collect();
        ids.sort_unstable();
        ids.dedup();
        let examples = self.summaries(&ids).await?;
        let mut reports = Vec::new();
        for cause in causes {
            let example = examples.iter().find(|record| record.id() == cause.example);
            let failure = example.and_then(|it| it.parts.get(&cause.destination)?.failure.clone());
            reports.extend(example.zip(failure).map(|(it, failure)| CauseReport {
                cause,
                channel: it.message.channel.clone(),
                failure,
            }));
        }
        if found.is_none() {
            self.add_those_behind_breakers(&mut reports).await?;
        }
        reports.sort_by_key(|it| {
            std::cmp::Reverse((it.cause.dead + it.cause.retrying, it.cause.last_at))
        });
        reports.truncate(MAX_CAUSES);
        Ok((reports, found.and_then(|it| it.next)))
    }

    /// What waits behind an open breaker has not failed itself, but the outage is why it waits.
    async fn add_those_behind_breakers(&self, reports: &mut [CauseReport]) -> Result<(), DbError> {
        let outage = |it: &CauseReport| {
            self.lane(&it.channel, &it.cause.destination)
                .and_then(|lane| Some((lane.id.clone(), lane.breaker.outage()?)))
        };
        if !reports.iter().any(|it| outage(it).is_some()) {
            return Ok(());
        }
        let totals = self.store.totals().await?;
        for index in 0..reports.len() {
            let Some((lane, outage)) = outage(&reports[index]) else { continue };
            let in_lane = |it: &&CauseReport| {
                it.channel == lane.channel && it.cause.destination == lane.destination
            };
            let counted: u64 = reports.iter().filter(in_lane).map(|it| it.cause.retrying).sum();
            let pending = totals.get(&lane).map_or(0, |it| it.counts.pending.max(0) as u64);
            let CauseReport { cause, failure, .. } = &mut reports[index];
            if (Failure { error: outage.error, ..failure.clone() }).pattern() == failure.pattern() {
                cause.retrying += pending.saturating_sub(counted);
            }
        }
        Ok(())
    }
}
