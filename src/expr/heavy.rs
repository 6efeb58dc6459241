//! Moves work that is too long for a request thread onto a thread of its own.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
};

use tokio::sync::{Semaphore, oneshot};

use crate::channel::StepError;

/// Far more than the meter allows, to leave room for `Tier::Chaining`. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 512 << 20;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
static ALL: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES * 4));

/// One user's share of the threads, so that its runaways queue behind each other only.
#[derive(Clone, Debug)]
pub struct Share(Arc<Semaphore>);

impl Default for Share {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(*CORES)))
    }
}

impl Share {
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, StepError> {
        let permits = (self.0.clone().acquire_owned().await?, ALL.acquire().await?);
        let (done, result) = oneshot::channel();
        let thread = std::thread::Builder::new().name("expression".into()).stack_size(STACK_BYTES);
        let spawned = thread.spawn(move || {
            let _permits = permits;
            done.send(work()).ok();
        });
        spawned.map_err(|error| StepError::transient(format!("cannot start a thread: {error}")))?;
        Ok(result.await?)
    }
}
