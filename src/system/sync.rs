//! Waiting for other threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

/// Locks without regard to poison: a panic reaches the consumer by another way, as an error.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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

/// Blocks on a future. The `block_on` of tokio and of futures each panic inside another of their kind.
pub(crate) fn wait<R>(future: impl Future<Output = R>) -> R {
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
