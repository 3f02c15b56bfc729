//! The threads on which one stage calls Python.
//!
//! Each keeps one Python thread state for its whole life, so a `threading.local` lasts from call to call.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use batchline::Threads;
use pyo3::Python;

use crate::interpreter::{Permit, lock, sleep_for_ever};

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    threads: usize,
    idle: usize,
    is_closed: bool,
}

/// Ends the threads when the last stage that has them is gone.
struct Owner(Arc<Pool>, u32);

impl Drop for Owner {
    fn drop(&mut self) {
        // In a forked child, a thread that no longer exists may hold the lock.
        if self.1 == std::process::id() {
            lock(&self.0.state).is_closed = true;
            self.0.has_work.notify_all();
        }
    }
}

/// Up to `most` threads, each of which starts when a task finds no other. There is one until they `may_share` the work.
pub fn python_threads(most: usize, may_share: Arc<AtomicBool>) -> Threads {
    let owner = Owner(Arc::default(), std::process::id());
    Threads::from_pool(most, move |task| {
        let Owner(pool, _) = &owner;
        let mut state = lock(&pool.state);
        state.tasks.push_back(task);
        pool.has_work.notify_one();
        let most = if may_share.load(Relaxed) { most } else { 1 };
        if state.tasks.len() > state.idle && state.threads < most {
            let own = pool.clone();
            let thread = std::thread::Builder::new().name("batchline-python".into());
            // Python's own threads have such a stack, and its limit on recursion relies on that.
            let started = thread.stack_size(8 << 20).spawn(move || own.serve_in_python());
            state.threads += usize::from(started.is_ok());
            if state.threads == 0 {
                // The stage reports a task that is dropped.
                let tasks = std::mem::take(&mut state.tasks);
                drop((state, tasks));
            }
        }
    })
}

impl Pool {
    fn serve_in_python(&self) {
        let Some(permit) = Permit::take() else { return self.serve() };
        let _permit = Python::attach(|py| {
            py.detach(|| {
                drop(permit);
                self.serve();
                Permit::take().unwrap_or_else(|| sleep_for_ever())
            })
        });
    }

    fn serve(&self) {
        loop {
            let mut state = lock(&self.state);
            state.idle += 1;
            let waited = self.has_work.wait_while(state, |it| it.tasks.is_empty() && !it.is_closed);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            let Some(task) = state.tasks.pop_front() else { return };
            drop(state);
            task();
        }
    }
}
