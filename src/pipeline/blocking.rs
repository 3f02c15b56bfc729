//! A pipeline as an iterator, for synchronous trainers.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use super::{Checkpoint, Pipeline};
use crate::error::Result;
use crate::stats::Stats;

/// The iterator of [`Pipeline::blocking`].
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Blocking<T>(Pipeline<T>);

impl<T: Send + 'static> Pipeline<T> {
    /// An iterator over the items, loaded on a [runtime of its own](Self::dedicated_runtime) while
    /// your loop computes.
    ///
    /// It also works, and can be dropped, inside another runtime, where it blocks the calling
    /// thread as any synchronous call does.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut seen = 0;
    /// for batch in sampler::random(100).batch(32).blocking() {
    ///     seen += batch?.len();
    /// }
    /// assert_eq!(seen, 100);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn blocking(self) -> Blocking<T> {
        Blocking(self.dedicated_runtime())
    }
}

impl<T: Send + 'static> Blocking<T> {
    /// See [`Pipeline::checkpoint`].
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.0.checkpoint()
    }

    /// See [`Pipeline::next_by_vote`].
    pub fn next_by_vote(&mut self, all: impl FnOnce(bool) -> bool) -> Option<Result<T>> {
        wait(self.0.next_by_vote(async move |mine| all(mine)))
    }

    /// See [`Pipeline::stats`].
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// See [`Pipeline::remaining`].
    pub fn remaining(&self) -> Option<u64> {
        self.0.remaining()
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
}

impl<T: Send + 'static> Iterator for Blocking<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        wait(self.0.next())
    }
}

// The `block_on` of tokio and of futures each panic inside another of their kind.
fn wait<R>(future: impl Future<Output = R>) -> R {
    // Inside a task, a spent cooperative budget would put off the wake-up until the task yields.
    let mut future = std::pin::pin!(tokio::task::coop::unconstrained(future));
    WAKER.with(|waker| {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    })
}

impl<T: Send + 'static> std::iter::FusedIterator for Blocking<T> {}
