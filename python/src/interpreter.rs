//! Calling Python from our threads, which must stay out of an interpreter that is shutting down.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use batchline::{BoxError, Error};
use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;

/// How long a wait lasts before Python may handle signals.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long the exit waits for calls that are under way.
const EXIT_WAIT: Duration = Duration::from_secs(1);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static PERMITS: AtomicUsize = AtomicUsize::new(0);

/// The right of one of our threads to take the interpreter. The exit waits for those that are held.
pub struct Permit(());

impl Permit {
    pub fn take() -> Option<Self> {
        PERMITS.fetch_add(1, SeqCst);
        Some(Self(())).filter(|_| !is_exiting())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        PERMITS.fetch_sub(1, SeqCst);
    }
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Runs `work` with the GIL, unless the interpreter is shutting down.
pub fn enter<R>(work: impl FnOnce(Python<'_>) -> R) -> Option<R> {
    Permit::take().map(|_permit| Python::attach(work))
}

pub fn exit_error() -> BoxError {
    Error::fatal("the interpreter is shutting down").into()
}

pub fn sleep_for_ever() -> ! {
    loop {
        std::thread::park();
    }
}

/// `function(argument)`, for users' code, which may still be running when the interpreter shuts down.
///
/// Before 3.14, Python ends such a thread by `pthread_exit`. That unwinds the stack, and would abort the
/// process at the first Rust frame that catches panics. So the thread goes to sleep here instead.
#[expect(unsafe_code, reason = "PyO3 declares its calls as never unwinding")]
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    argument: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C-unwind" {
        fn PyObject_CallFunctionObjArgs(function: *mut PyObject, ...) -> *mut PyObject;
    }
    struct SleepOnUnwind;
    impl Drop for SleepOnUnwind {
        fn drop(&mut self) {
            sleep_for_ever();
        }
    }

    let (guard, end) = (SleepOnUnwind, std::ptr::null_mut::<PyObject>());
    // SAFETY: the thread is attached, both objects are alive, and a null pointer ends the arguments.
    let result = unsafe { PyObject_CallFunctionObjArgs(function.as_ptr(), argument.as_ptr(), end) };
    std::mem::forget(guard);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// Does slow work on a thread of its own, so that Ctrl-C ends the wait for it.
pub fn interruptibly<R: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> R + Send + 'static,
) -> PyResult<R> {
    let (sender, mut receiver) = channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("batchline has failed, as it printed above"));
            }
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps our threads out of the interpreter from now on.
#[pyfunction]
pub fn before_exit(py: Python<'_>) {
    IS_EXITING.store(true, SeqCst);
    let began = Instant::now();
    py.detach(|| {
        while PERMITS.load(SeqCst) > 0 && began.elapsed() < EXIT_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}

/// A forked child has none of the threads that held permits.
#[pyfunction]
pub fn after_fork() {
    PERMITS.store(0, SeqCst);
}
