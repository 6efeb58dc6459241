//! To the trash, back from it, or away for good.

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::select::{Query, Walk};
use crate::{
    channel::{Event, EventAction, MessageId, Name},
    engine::{Engine, EngineError},
    store::{Action, State, search::Among},
};

/// Few enough that the commit which carries them does not hold up senders.
const AT_ONCE: usize = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposal {
    Clear,
    Restore,
    /// Of dead letters and of those in the trash.
    Purge,
}

impl Disposal {
    fn action(self, only: Option<Name>, reason: Option<&str>) -> Action {
        match self {
            Self::Clear => Action::Clear(only).noted(Event::new(EventAction::Clear, reason, None)),
            Self::Restore => {
                Action::Restore(only).noted(Event::new(EventAction::Restore, reason, None))
            }
            Self::Purge => Action::Purge { only, dead_too: true },
        }
    }

    fn states(self) -> &'static [State] {
        match self {
            Self::Clear => &[State::Dead],
            Self::Restore => &[State::Cleared],
            Self::Purge => &[State::Dead, State::Cleared],
        }
    }
}

impl Engine {
    pub async fn dispose(
        &self,
        id: MessageId,
        disposal: Disposal,
        reason: Option<&str>,
    ) -> Result<(), EngineError> {
        let answer = self.inbox.ask(self.lease.term(), id, disposal.action(None, reason)).await?;
        answer.map_err(|refusal| EngineError::Refused(id, refusal))?;
        if disposal == Disposal::Purge {
            tracing::info!(%id, reason, "purged");
        }
        Ok(())
    }

    /// Does it to every letter that matches now and that no replay holds. Says to how many.
    pub async fn dispose_all(
        &self,
        query: Query,
        disposal: Disposal,
        reason: Option<&str>,
    ) -> Result<u64, EngineError> {
        let (query, mut count) = (query.until_now(), 0);
        let ask = |id: &MessageId| {
            self.inbox.ask(
                self.lease.term(),
                *id,
                disposal.action(query.filter.destination.clone(), reason),
            )
        };
        for state in disposal.states() {
            let mut walk = Walk::new(Query { among: Among::Letters(*state), ..query.clone() });
            while let Some(ids) = walk.next(self).await? {
                for ids in ids.chunks(AT_ONCE) {
                    let began = Instant::now();
                    count += try_join_all(ids.iter().map(ask).collect::<Vec<_>>())
                        .await?
                        .iter()
                        .flatten()
                        .count() as u64;
                    self.load.give_way(began).await;
                }
            }
        }
        if disposal == Disposal::Purge {
            tracing::info!(count, reason, "purged");
        }
        Ok(count)
    }
}
