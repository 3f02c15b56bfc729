//! A bounded share of tokio's blocking pool.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use futures::future::UnwrapOrElse;
use scopeguard::ScopeGuard;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot::{self, Receiver, error::RecvError};

use crate::error::{Error, Result, catch_panic};
use crate::system::sync::lock;

/// How long a thread waits for another job.
///
/// Tokio hands out its idle threads in turn, and glibc keeps a heap for each thread. Work that
/// wanders over all of them holds up to twice the memory.
const KEEP_ALIVE: Duration = Duration::from_millis(200);
/// Where a clock may be paused, it waits for an eighth of its time so far, and at most this long.
const SHORT_KEEP_ALIVE: Duration = Duration::from_millis(20);

/// Does a short piece of work, and says whether to queue it again.
type Job = Box<dyn FnMut() -> bool + Send>;

/// Runs jobs in turn on at most `limit` blocking threads.
///
/// A thread with nothing to do goes back to tokio. One that stayed would hold a paused clock still,
/// and keep the runtime from shutting down.
#[derive(Default)]
pub(crate) struct Pool {
    pub limit: usize,
    /// How many of those a stage may take without asking by number.
    pub budget: usize,
    /// Whether its owner calls `close`, which sends waiting threads back at once.
    will_close: bool,
    closed: AtomicBool,
    state: Mutex<State>,
    queued: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, budget: limit, ..Self::default() })
    }

    /// A pool that will be [closed](Self::close) when its work is no longer wanted.
    pub fn until_closed(limit: usize, budget: usize) -> Arc<Self> {
        Arc::new(Self { limit, budget, will_close: true, ..Self::default() })
    }

    /// Stops all work at the next item. Queued jobs are dropped.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        // A thread that has just seen it open is waiting by the time that this lock is had.
        drop(lock(&self.state));
        self.queued.notify_all();
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Queues `job`, and queues it again behind the others for as long as it returns `true`.
    pub fn submit(self: &Arc<Self>, job: impl FnMut() -> bool + Send + 'static) {
        let mut state = lock(&self.state);
        state.queue.push_back(Box::new(job));
        if state.queue.len() <= state.idle {
            drop(state);
            self.queued.notify_one();
        } else if state.threads < self.limit {
            state.threads += 1;
            drop(state);
            // Tokio drops the request if the runtime shuts down first.
            let request = scopeguard::guard(self.clone(), |pool| pool.lose_thread());
            tokio::task::spawn_blocking(move || ScopeGuard::into_inner(request).work());
        }
    }

    /// Runs `job` once, unless its result is no longer wanted by then.
    pub fn run<R: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> Outcome<R> {
        let (sender, receiver) = oneshot::channel();
        let mut once = Some((job, sender));
        self.submit(move || {
            if let Some((job, sender)) = once.take().filter(|(_, sender)| !sender.is_closed()) {
                let _unwanted = sender.send(catch_panic(job).flatten());
            }
            false
        });
        receiver.unwrap_or_else(|_| Err(runtime_gone()))
    }

    fn work(&self) {
        let (mut again, began) = (None, Instant::now());
        // Only the clock of a `current_thread` runtime can be paused.
        let stays =
            self.will_close && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        loop {
            let mut state = lock(&self.state);
            state.queue.extend(again.take());
            let keep_alive = match (state.queue.is_empty(), stays) {
                (false, _) => Duration::ZERO,
                (true, true) => KEEP_ALIVE,
                (true, false) => (began.elapsed() / 8).min(SHORT_KEEP_ALIVE),
            };
            // No timer is finer than this.
            if keep_alive > Duration::from_micros(100) && !self.is_closed() {
                state.idle += 1;
                let is_idle = |state: &mut State| state.queue.is_empty() && !self.is_closed();
                let waited = self.queued.wait_timeout_while(state, keep_alive, is_idle);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
                state.idle -= 1;
            }
            let Some(mut job) = state.queue.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            if !self.is_closed() && job() {
                again = Some(job);
            }
        }
    }

    /// Drops the jobs that nobody will run, which frees them and tells whoever waits for them.
    fn lose_thread(&self) {
        let mut state = lock(&self.state);
        state.threads -= 1;
        let unrun = (state.threads == 0).then(|| std::mem::take(&mut state.queue));
        drop(state);
        drop(unrun);
    }
}

/// The result of [`Pool::run`].
pub(crate) type Outcome<R> = UnwrapOrElse<Receiver<Result<R>>, fn(RecvError) -> Result<R>>;

pub(crate) fn runtime_gone() -> Error {
    Error::fatal("the tokio runtime that ran this stream has shut down, or its `Threads` have gone")
}
