//! Threads that last, for work that must not wander.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use crate::error::Error;
use crate::system::fork::{PerProcess, Process};
use crate::system::sync::lock;

type Task = Box<dyn FnOnce() + Send>;

/// A fixed set of threads. Give it to a parallel map in place of a number of workers.
///
/// Workers otherwise come and go, and a GPU library that keeps memory for each thread then leaks.
/// Clones share the threads, and so do all stages, lanes and epochs that are given one. They are
/// outside the pipeline's CPU budget, and a paused tokio clock runs on while they work.
///
/// ```
/// use batchline::Threads;
/// use batchline::prelude::*;
///
/// let ids = sampler::sequential(10).par_map(Threads::new(1), |_| std::thread::current().id());
/// let first = |epoch| ids.epoch(epoch).blocking().next().unwrap();
/// assert_eq!(first(0)?, first(1)?);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Threads({count})")]
pub struct Threads {
    pub(super) count: usize,
    spawn: Arc<dyn Fn(Task) + Send + Sync>,
    /// The process that has the threads of a user's pool.
    owner: Option<Process>,
}

impl Threads {
    /// `count` threads, which start at their first use and end with the last clone. A forked child
    /// starts threads of its own.
    pub fn new(count: usize) -> Self {
        let tasks = PerProcess::new();
        // If no thread could start, the task is dropped, and its stage reports that.
        let spawn = move |task| drop(tasks.get_or_init(|| start(count)).send(task));
        Self { count, spawn: Arc::new(spawn), owner: None }
    }

    /// Your own pool of `count` threads. `spawn` must hand each task over, and not run it itself.
    ///
    /// A forked child does not have the pool's threads, so there a stage on them gives an error.
    ///
    /// ```
    /// use batchline::Threads;
    /// use batchline::prelude::*;
    ///
    /// let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
    /// let threads = Threads::from_pool(2, move |task| pool.spawn_fifo(task));
    /// let mut in_pool = sampler::sequential(1).par_map(threads, |_| rayon::current_thread_index()).blocking();
    /// assert!(in_pool.next().unwrap()?.is_some());
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn from_pool(
        count: usize,
        spawn: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static,
    ) -> Self {
        Self { count, spawn: Arc::new(spawn), owner: Some(Process::current()) }
    }

    pub(super) fn is_pool_of_parent(&self) -> bool {
        self.owner.is_some_and(|owner| !owner.is_current())
    }

    /// Queues `job`, and queues it again for as long as it returns `true`.
    pub(super) fn submit(&self, mut job: impl FnMut() -> bool + Send + 'static) {
        let threads = self.clone();
        (self.spawn)(Box::new(move || {
            let task = move || {
                if job() {
                    threads.submit(job);
                }
            };
            // A closure's panic is caught by its stage, but not that of a destructor, on which
            // rayon would abort the process.
            let _reported = catch_unwind(AssertUnwindSafe(task));
        }));
    }
}

pub(super) fn pool_of_parent() -> Error {
    Error::setup(
        "the pool of these `Threads` was made before this process was forked, and its threads \
         belong to the parent: make the pool after the fork, or use `Threads::new`",
    )
}

fn start(count: usize) -> Sender<Task> {
    let (sender, receiver) = channel::<Task>();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..count {
        let receiver = receiver.clone();
        let next = move || lock(&receiver).recv().ok();
        let work = move || std::iter::from_fn(next).for_each(|task| task());
        if std::thread::Builder::new().name("batchline-fixed".into()).spawn(work).is_err() {
            break;
        }
    }
    sender
}
