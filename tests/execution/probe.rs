//! Ways to watch a pipeline from its closures, and to hold them up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Only ever reached by a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// On the paused clock, lets everything run that can.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(3600)).await;
}

pub fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

pub fn two_threads() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}

/// Runs `test` on a thread of its own, for hangs that no timer inside it could break.
#[track_caller]
pub fn finishes<R: Send + 'static>(test: impl FnOnce() -> R + Send + 'static) -> R {
    let (sender, receiver) = mpsc::channel::<()>();
    let thread = std::thread::spawn(move || {
        let _until_done = sender;
        test()
    });
    assert_eq!(receiver.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected), "it hung");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A count that threads can wait on.
///
/// Probes are leaked, so that closures and futures can copy a reference to them.
#[derive(Default)]
pub struct Count(Mutex<usize>, Condvar);

impl Count {
    pub fn leak() -> &'static Self {
        Box::leak(Box::default())
    }

    pub fn add(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    pub fn get(&self) -> usize {
        *self.0.lock().unwrap()
    }

    /// Blocks the thread until the count is at least `least`.
    #[track_caller]
    pub fn wait_for(&self, least: usize) {
        let waited = self.1.wait_timeout_while(self.0.lock().unwrap(), PATIENCE, |n| *n < least);
        let reached = *waited.unwrap().0;
        assert!(reached >= least, "the count stayed at {reached}, short of {least}");
    }

    /// Something that adds one when it and its clones have been dropped.
    pub fn on_drop(&'static self) -> Arc<impl Send + Sync> {
        struct Witness(&'static Count);
        impl Drop for Witness {
            fn drop(&mut self) {
                self.0.add();
            }
        }
        Arc::new(Witness(self))
    }
}

/// How many of something there are at once, and the most there have been.
#[derive(Default)]
pub struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

/// Counts towards a gauge until it is dropped.
pub struct Entered(&'static Gauge);

impl Gauge {
    pub fn leak() -> &'static Self {
        Box::leak(Box::default())
    }

    pub fn enter(&'static self) -> Entered {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        Entered(self)
    }

    pub fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.now.fetch_sub(1, SeqCst);
    }
}
