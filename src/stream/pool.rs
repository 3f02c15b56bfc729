//! A bounded share of tokio's blocking pool.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::error::{Error, Result, catch_panic};
use crate::sync::lock;

/// A thread waits for another job for an eighth of its time so far, and at most this long.
///
/// Tokio hands out its idle threads in turn, and glibc keeps a heap for each thread. Work that
/// wandered over all of them held twice the memory.
const LINGER: Duration = Duration::from_millis(20);

/// Does a short piece of work, and says whether to queue it again.
type Job = Box<dyn FnMut() -> bool + Send>;

/// Runs jobs in turn on at most `limit` blocking threads.
///
/// A thread with nothing to do soon goes back to tokio. One that stayed would hold a paused clock
/// still, and keep the runtime from shutting down.
pub(crate) struct Pool {
    limit: usize,
    closed: AtomicBool,
    state: Mutex<State>,
    queued: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    threads: usize,
    lingering: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            closed: AtomicBool::new(false),
            state: Mutex::default(),
            queued: Condvar::new(),
        })
    }

    /// Stops all work at the next item. Queued jobs are dropped.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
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
        if state.queue.len() <= state.lingering {
            drop(state);
            self.queued.notify_one();
        } else if state.threads < self.limit {
            state.threads += 1;
            drop(state);
            let thread = Requested(Some(self.clone()));
            tokio::task::spawn_blocking(move || thread.work());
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
        Outcome(receiver)
    }

    fn work(&self) {
        let (mut again, began) = (None, Instant::now());
        loop {
            let mut state = lock(&self.state);
            state.queue.extend(again.take());
            let linger = if state.queue.is_empty() {
                (began.elapsed() / 8).min(LINGER)
            } else {
                Duration::ZERO
            };
            // No timer is finer than this.
            if linger > Duration::from_micros(100) && !self.is_closed() {
                state.lingering += 1;
                state = self
                    .queued
                    .wait_timeout(state, linger)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
                state.lingering -= 1;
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
}

/// A thread that was asked of tokio, which drops the request if the runtime shuts down first.
struct Requested(Option<Arc<Pool>>);

impl Requested {
    fn work(mut self) {
        if let Some(pool) = self.0.take() {
            pool.work();
        }
    }
}

impl Drop for Requested {
    // Jobs that nobody will run are dropped, which frees them and tells whoever waits for them.
    fn drop(&mut self) {
        let Some(pool) = self.0.take() else { return };
        let mut state = lock(&pool.state);
        state.threads -= 1;
        let stranded = (state.threads == 0).then(|| std::mem::take(&mut state.queue));
        drop(state);
        drop(stranded);
    }
}

/// The result of [`Pool::run`].
pub(crate) struct Outcome<R>(oneshot::Receiver<Result<R>>);

impl<R> Future for Outcome<R> {
    type Output = Result<R>;

    fn poll(mut self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<R>> {
        let result = std::pin::Pin::new(&mut self.0).poll(cx);
        result.map(|result| result.unwrap_or_else(|_| Err(runtime_gone())))
    }
}

pub(crate) fn runtime_gone() -> Error {
    Error::fatal("the tokio runtime that ran this stream has shut down")
}
