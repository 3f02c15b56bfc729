//! One pass of a pipeline, as Python takes its items.

use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::task::{Context, Poll, Wake, Waker};

use batchline::{BoxError, Origin, Pipeline, Replica};
use futures::stream::FusedStream;
use pyo3::exceptions::{PyRuntimeError, PyStopIteration};
use pyo3::prelude::*;

use crate::checkpoint::{Checkpoint, CheckpointFolder};
use crate::convert::Output;
use crate::errors::{OrRaise, raised};
use crate::interpreter::{SIGNAL_INTERVAL, call, enter, exit_error, interruptibly, lock};
use crate::item::Item;
use crate::stages::Stages;

/// Says that the pipeline may have an item now.
#[derive(Default)]
struct Signal {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *lock(&self.is_set) = true;
        self.changed.notify_all();
    }
}

#[pyclass(frozen, module = "batchline._native")]
pub struct Run {
    pipeline: Mutex<Pipeline<Item>>,
    /// There is none if the last stage has converted the items.
    output: Option<Py<Output>>,
    signal: Arc<Signal>,
    waker: Waker,
    /// Whether Python code holds the pipeline, as in a vote. A signal's handler or another thread can run then.
    is_held: AtomicBool,
    /// The checkpoint for those, in a run that votes.
    last: Mutex<Option<batchline::Checkpoint>>,
}

impl Run {
    fn pipeline(&self) -> PyResult<MutexGuard<'_, Pipeline<Item>>> {
        loop {
            match self.pipeline.try_lock() {
                Ok(pipeline) => return Ok(pipeline),
                Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) if self.is_held.load(SeqCst) => {
                    return Err(PyRuntimeError::new_err(
                        "the loader is in the middle of a vote or a save",
                    ));
                }
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
            }
        }
    }

    fn holding<R>(&self, work: impl FnOnce() -> R) -> R {
        self.is_held.store(true, SeqCst);
        let result = work();
        self.is_held.store(false, SeqCst);
        result
    }

    fn poll_item(
        &self,
        py: Python<'_>,
        vote: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Poll<Option<batchline::Result<Item>>>> {
        let (mut pipeline, cx) = (self.pipeline()?, &mut Context::from_waker(&self.waker));
        let Some(vote) = vote else { return Ok(pin!(pipeline.next()).poll(cx)) };
        if lock(&self.last).is_none() {
            *lock(&self.last) = pipeline.checkpoint().ok();
        }
        let sum = async |counts: &mut [u64]| -> Result<(), BoxError> {
            let sums = self
                .holding(|| call(vote, &counts.to_vec().into_pyobject(py)?)?.extract::<Vec<u64>>());
            let sums = sums.map_err(|error| raised(py, error, true))?;
            if sums.len() != counts.len() {
                return Err(
                    format!("it gave {} sums for {} numbers", sums.len(), counts.len()).into()
                );
            }
            counts.copy_from_slice(&sums);
            Ok(())
        };
        let polled = pin!(pipeline.next_voted(sum)).poll(cx);
        lock(&self.last).take_if(|_| polled.is_ready());
        Ok(polled)
    }

    fn deliver<'py>(
        &self,
        py: Python<'py>,
        item: Option<batchline::Result<Item>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let item = item.ok_or_else(|| PyStopIteration::new_err(()))?.or_raise(py)?;
        self.output
            .as_ref()
            .map_or_else(|| Output::numpy(py), |output| Ok(output.get()))?
            .convert(py, item)
    }
}

fn records(origin: &Origin, all: &mut Vec<(String, Option<String>, u64)>) {
    if origin.samples().is_empty() {
        all.push((origin.to_string(), origin.file().map(String::from), origin.record()));
    }
    origin.samples().iter().for_each(|sample| records(sample, all));
}

#[pymethods]
impl Run {
    /// It starts at the first poll. `upload` takes each converted item on a thread of its own, ahead of the consumer.
    #[new]
    fn new(
        py: Python<'_>,
        stages: &Stages,
        place: (usize, usize, u64),
        checkpoints: (Option<Checkpoint>, Option<Checkpoint>),
        outputs: (Py<Output>, Option<Py<PyAny>>),
        shows_progress: bool,
    ) -> PyResult<Self> {
        let (rank, world, epoch) = place;
        let (resume, replay) = checkpoints;
        let (output, upload) = outputs;
        let (items, output) = match upload {
            None => (stages.items(), Some(output)),
            Some(upload) => {
                let items = stages.items().to_device((output, upload), |item, (output, upload)| {
                    let upload = |py: Python<'_>| {
                        let moved = output
                            .get()
                            .convert(py, item)
                            .and_then(|batch| call(upload.bind(py), &batch));
                        moved.map(Item::object).map_err(|error| raised(py, error, true))
                    };
                    enter(upload).ok_or_else(exit_error)?
                });
                (items, None)
            }
        };
        let items =
            items.replica(Replica::new(rank, world).or_raise(py)?).resume(resume.map(|it| it.0));
        let items = replay.into_iter().fold(items, |items, later| items.replay(later.0));
        let items = if shows_progress { items.progress_bar() } else { items };
        let (pipeline, signal) = (
            items.retry_errors_at_resume().dedicated_runtime().epoch(epoch).into(),
            Arc::<Signal>::default(),
        );
        Ok(Self {
            pipeline,
            output,
            waker: signal.clone().into(),
            signal,
            is_held: false.into(),
            last: None.into(),
        })
    }

    /// The next item. It waits without the GIL, and lets Python handle signals.
    fn next<'py>(
        &self,
        py: Python<'py>,
        vote: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        loop {
            if let Poll::Ready(item) = self.poll_item(py, vote)? {
                return self.deliver(py, item);
            }
            self.wait(py);
            py.check_signals()?;
        }
    }

    /// The next item in a list, or an empty one if none is ready.
    fn poll<'py>(
        &self,
        py: Python<'py>,
        vote: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        match self.poll_item(py, vote)? {
            Poll::Ready(item) => Ok(vec![self.deliver(py, item)?]),
            Poll::Pending => Ok(Vec::new()),
        }
    }

    /// Waits briefly for `poll` to be worth another call.
    fn wait(&self, py: Python<'_>) {
        py.detach(|| {
            let Signal { is_set, changed } = &*self.signal;
            let waited =
                changed.wait_timeout_while(lock(is_set), SIGNAL_INTERVAL, |is_set| !*is_set);
            *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
        });
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<Checkpoint> {
        let checkpoint = match self.pipeline() {
            Ok(pipeline) => pipeline.checkpoint(),
            Err(is_held) => Ok(lock(&self.last).clone().ok_or(is_held)?),
        };
        checkpoint.map(Checkpoint).or_raise(py)
    }

    fn save_to(&self, py: Python<'_>, folder: &CheckpointFolder) -> PyResult<()> {
        let saved = self.pipeline().map(|pipeline| {
            let pipeline = &*pipeline;
            self.holding(|| py.detach(|| pipeline.save_to(&folder.0)))
        });
        saved?.or_raise(py)
    }

    fn records_of_step(
        &self,
        py: Python<'_>,
        number: u64,
    ) -> PyResult<Vec<(String, Option<String>, u64)>> {
        let copy = self.pipeline()?.fresh().blocking();
        let origins = interruptibly(py, move || copy.records_of_step(number))?.or_raise(py)?;
        let mut all = Vec::new();
        origins.iter().for_each(|origin| records(origin, &mut all));
        Ok(all)
    }

    /// As JSON, and as a table.
    fn stats(&self) -> PyResult<(String, String)> {
        let stats = self.pipeline()?.stats();
        Ok((serde_json::json!(stats).to_string(), stats.to_string()))
    }

    fn explain(&self) -> PyResult<String> {
        Ok(self.pipeline()?.explain())
    }

    fn len(&self) -> PyResult<Option<u64>> {
        Ok(self.pipeline()?.len())
    }

    fn remaining(&self) -> PyResult<Option<u64>> {
        Ok(self.pipeline()?.remaining())
    }

    fn global_real(&self) -> PyResult<Option<u64>> {
        Ok(self.pipeline()?.global_real())
    }

    fn is_endless(&self) -> PyResult<bool> {
        Ok(self.pipeline()?.is_endless())
    }

    fn needs_vote(&self) -> PyResult<bool> {
        Ok(self.pipeline()?.needs_vote())
    }

    fn has_ended(&self) -> bool {
        self.pipeline().is_ok_and(|pipeline| pipeline.is_terminated())
    }
}

/// This process's rank and the number of ranks, as its launcher's variables have them.
#[pyfunction]
pub fn launcher_rank(py: Python<'_>) -> PyResult<(usize, usize)> {
    Replica::from_env().map(|replica| (replica.rank(), replica.world_size())).or_raise(py)
}

/// This process's share of the cores.
#[pyfunction]
pub fn cores() -> usize {
    batchline::cores()
}
