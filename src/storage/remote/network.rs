//! The runtime of all requests, and when to try one again.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::io::ErrorKind::{
    InvalidData, InvalidInput, NotFound, PermissionDenied, TimedOut, Unsupported,
};
use std::time::Duration;

use tokio::task::JoinSet;

use super::Remote;
use crate::error::{Error, Result};
use crate::random::rng::unit;
use crate::stream::pool::runtime_gone;
use crate::system::cores::usable_cores;
use crate::system::runtime::SharedRuntime;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A server that asks for more is not waited for, since that would look like a hang.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// A connection dies with its runtime, and should outlive the pipeline of one epoch.
/// On few cores, a second thread would spend a fifth of the time on waking and being woken.
static RUNTIME: SharedRuntime =
    SharedRuntime::new("batchline-net", || usable_cores().div_ceil(4).min(4));

/// Starts `work` at once. It stops when the returned future is dropped.
pub(super) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send + 'static {
    let mut task = JoinSet::new();
    let started = RUNTIME.handle().map(|runtime| task.spawn_on(work, runtime));
    async move {
        started?;
        let outcome = task.join_next().await.ok_or_else(runtime_gone)?;
        outcome
            .map_err(|lost| lost.try_into_panic().map_or_else(|_| runtime_gone(), Error::panic))?
    }
}

/// A number that differs between calls and between processes. No output may depend on it.
pub(super) fn random_word() -> u64 {
    RandomState::new().hash_one(())
}

/// Waits for one answer from a server, unless it is silent for too long.
pub(super) async fn with_timeout<T>(
    timeout: Duration,
    answer: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::time::timeout(timeout, answer).await.unwrap_or_else(|_| {
        Err(io::Error::new(TimedOut, format!("the server was silent for {timeout:?}")))
    })
}

/// A server's answer that it has too much to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub(super) struct Busy {
    pub text: String,
    /// From `Retry-After`.
    pub wait: Duration,
}

impl Busy {
    pub fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

/// Counts the failures in a row of one request.
pub(super) struct Retries {
    allowed: u32,
    allowed_if_busy: u32,
    pub failed: u32,
}

impl Retries {
    pub fn new(remote: &Remote) -> Self {
        Self { allowed: remote.retries, allowed_if_busy: remote.retries, failed: 0 }
    }

    /// For the first request for a URL, which may well be wrong.
    pub fn of_first(remote: &Remote) -> Self {
        Self { allowed: remote.retries.min(4), ..Self::new(remote) }
    }

    /// Pauses before the next try, or gives up.
    pub async fn pause(&mut self, error: io::Error) -> io::Result<()> {
        let asked = Busy::of(&error).map(|busy| busy.wait);
        let allowed = match error.kind() {
            NotFound | InvalidInput | InvalidData | Unsupported => return Err(error),
            PermissionDenied => self.allowed.min(2),
            _ if asked.is_some() => self.allowed_if_busy,
            _ => self.allowed,
        };
        let asked = asked.unwrap_or_default();
        if asked > LONGEST_WAIT {
            let text = format!("{error}, and asks to come back in {} s", asked.as_secs());
            return Err(io::Error::other(text));
        }
        if self.failed >= allowed {
            let tries =
                if self.failed == 0 { "once".into() } else { format!("{} times", self.failed + 1) };
            return Err(io::Error::new(error.kind(), format!("{error} (tried {tries})")));
        }
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failed.min(16)).min(LONGEST_PAUSE);
        self.failed += 1;
        // Ranks that failed together should not all come back together.
        tokio::time::sleep(asked + pause.mul_f64(0.5 + unit(random_word()) / 2.0)).await;
        Ok(())
    }
}
