//! A bounded share of tokio's blocking pool.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use crate::error::{Error, Result, catch_panic};
use crate::sync::lock;

/// Does a short piece of work, and says whether to queue it again.
type Job = Box<dyn FnMut() -> bool + Send>;

/// Runs jobs in turn on at most `limit` blocking threads.
///
/// A thread goes back to tokio as soon as the queue is empty. An idle thread that stayed would
/// hold a paused clock still, and keep the runtime from shutting down.
pub(crate) struct Pool {
    limit: usize,
    closed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    threads: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, closed: AtomicBool::new(false), state: Mutex::default() })
    }

    /// Stops all work at the next item. Queued jobs are dropped.
    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Queues `job`, and queues it again behind the others for as long as it returns `true`.
    pub fn submit(self: &Arc<Self>, job: impl FnMut() -> bool + Send + 'static) {
        let mut state = lock(&self.state);
        state.queue.push_back(Box::new(job));
        if state.threads < self.limit {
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
        let mut again = None;
        loop {
            let mut state = lock(&self.state);
            state.queue.extend(again.take());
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
