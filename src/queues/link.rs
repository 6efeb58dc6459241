//! A connection that is made when it is first needed, and again after it has failed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use crate::channel::StepError;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Those who waited for an attempt that failed share its error.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

type Failure = (Instant, StepError);

pub struct Link<T>(Mutex<Option<Result<Arc<T>, Failure>>>);

impl<T> Default for Link<T> {
    fn default() -> Self {
        Self(None.into())
    }
}

impl<T> Link<T> {
    /// The connection, if it is still `alive`, or else a new one.
    pub async fn get(
        &self,
        alive: impl FnOnce(&T) -> bool,
        connect: impl Future<Output = Result<T, StepError>>,
    ) -> Result<Arc<T>, StepError> {
        let mut current = self.0.lock().await;
        match &*current {
            Some(Ok(connection)) if alive(connection) => return Ok(connection.clone()),
            Some(Err((at, error))) if at.elapsed() < PAUSE_AFTER_FAILURE => {
                return Err(error.clone());
            }
            _ => *current = None,
        }
        let made = tokio::time::timeout(CONNECT_TIME, Box::pin(connect)).await;
        let made = made.unwrap_or_else(|_| Err(StepError::transient("timed out")));
        let made = made.map(Arc::new).map_err(|why| {
            StepError::transient(format!(
                "cannot connect: {}",
                why.0.message.trim_start_matches("cannot connect: ")
            ))
        });
        *current = Some(made.clone().map_err(|error| (Instant::now(), error)));
        made
    }

    /// Gives up a connection that has failed, unless it is already replaced.
    #[cfg(any(feature = "nats", feature = "redis"))]
    pub async fn forget(&self, failed: &Arc<T>) {
        self.0.lock().await.take_if(|it| it.as_ref().is_ok_and(|it| Arc::ptr_eq(it, failed)));
    }
}
