//! The runtime of all requests, and their patience.

use std::io::{self, ErrorKind};
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::Remote;
use crate::error::{Error, Result};
use crate::stream::cores::usable_cores;
use crate::stream::pool::runtime_gone;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A connection dies with its runtime, and should outlive the pipeline of one epoch.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    // On few cores, a second thread would spend a fifth of the time on waking and being woken.
    let threads = usable_cores().div_ceil(4).min(4);
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("batchline-net")
        .enable_all()
        .build()
});

/// Starts `work` at once. It stops when the returned future is dropped.
pub(super) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send + 'static {
    let mut task = JoinSet::new();
    let started = RUNTIME.as_ref().map(|runtime| task.spawn_on(work, runtime.handle()));
    async move {
        started.map_err(|error| Error::fatal(format!("cannot start a runtime: {error}")))?;
        let outcome = task.join_next().await.ok_or_else(runtime_gone)?;
        outcome
            .map_err(|lost| lost.try_into_panic().map_or_else(|_| runtime_gone(), Error::panic))?
    }
}

/// Counts the failures in a row of one request.
pub(super) struct Tries {
    allowed: u32,
    idle_timeout: Duration,
    pub failed: u32,
}

impl Tries {
    pub fn of_reading(remote: &Remote) -> Self {
        Self { allowed: remote.retries, idle_timeout: remote.idle_timeout, failed: 0 }
    }

    pub fn of_listing(remote: &Remote) -> Self {
        Self { allowed: remote.retries.min(4), ..Self::of_reading(remote) }
    }

    /// Waits for one answer from a server, unless it is silent for too long.
    pub async fn hear<T>(&self, answer: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::time::timeout(self.idle_timeout, answer).await.unwrap_or_else(|_| {
            Err(io::Error::new(
                ErrorKind::TimedOut,
                format!("the server was silent for {:?}", self.idle_timeout),
            ))
        })
    }

    /// Pauses before the next try, or gives up.
    pub async fn pause(&mut self, error: io::Error) -> io::Result<()> {
        let allowed = match error.kind() {
            ErrorKind::NotFound
            | ErrorKind::InvalidInput
            | ErrorKind::InvalidData
            | ErrorKind::Unsupported => {
                return Err(error);
            }
            ErrorKind::PermissionDenied => self.allowed.min(2),
            _ => self.allowed,
        };
        if self.failed >= allowed {
            let tries =
                if self.failed == 0 { "once".into() } else { format!("{} times", self.failed + 1) };
            return Err(io::Error::new(error.kind(), format!("{error} (tried {tries})")));
        }
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failed.min(16)).min(LONGEST_PAUSE);
        self.failed += 1;
        // Ranks that failed together should not all come back together.
        let chance = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        tokio::time::sleep(pause.mul_f64(0.5 + crate::rng::unit(chance) / 2.0)).await;
        Ok(())
    }
}
