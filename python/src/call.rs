//! Stages that call a Python function: on threads, for several items at once, or as a coroutine.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::{Auto, BoxError, Concurrency, Error, Pipeline, Step, Workers, dataset};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyType};
use tokio::sync::oneshot;

use crate::convert::{Output, to_native};
use crate::errors::raised;
use crate::interpreter::{call, enter, exit_error, is_exiting, lock};
use crate::item::{Item, Object};
use crate::threads::python_threads;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The function takes an item.
    Each,
    /// It takes a list of items, and gives a list of results and `Failure`s.
    Bulk,
    /// It takes a pair of an item and a [`Reply`], and returns at once.
    Coroutine,
}

/// A function, and who calls it.
#[pyclass(frozen, from_py_object, module = "batchline._native")]
#[derive(Clone)]
pub struct Call {
    function: Object,
    kind: Kind,
    /// The workers that it starts with, and the most. A coroutine with 0 leaves them to the crate.
    workers: (usize, usize),
    chunk_time: Duration,
}

#[pymethods]
impl Call {
    #[new]
    fn new(
        function: Py<PyAny>,
        kind: &str,
        workers: (usize, usize),
        chunk_seconds: f64,
    ) -> PyResult<Self> {
        let kind = match kind {
            "each" => Kind::Each,
            "bulk" => Kind::Bulk,
            "coroutine" => Kind::Coroutine,
            _ => return Err(PyValueError::new_err("there is no such kind of call")),
        };
        let chunk_time = Duration::try_from_secs_f64(chunk_seconds).unwrap_or_default();
        Ok(Self { function: Arc::new(function), kind, workers, chunk_time })
    }
}

/// What becomes of a function's result.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It replaces the item.
    Map,
    /// It goes on beside the item, in an [`Item::Keyed`].
    Key,
    /// The same, with only its truth value.
    Test,
}

/// Whether a stage that calls Python gives native items. A later stage that needs them sets it, so that they
/// are made while the GIL is held anyway, and so that one callable gets exactly what the one before returned.
#[derive(Clone, Default)]
pub struct GivesNative(Arc<AtomicBool>);

impl GivesNative {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

#[derive(Clone)]
pub struct Calling {
    pub call: Call,
    pub role: Role,
    pub gives_native: GivesNative,
}

type Outcome = Result<Item, BoxError>;

impl Calling {
    pub fn on_items<T: Into<Item> + Send + 'static>(self, input: Pipeline<T>) -> Pipeline<Item> {
        if self.call.kind == Kind::Coroutine {
            return input
                .try_map_async(self.concurrency(), move |item| self.clone().awaited(item.into()));
        }
        input.try_par_map_many(self.workers(), move |items| self.many(&mut items.map(T::into)))
    }

    pub fn on_indices(self, input: Pipeline<Step<usize>>, len: usize) -> Pipeline<Step<Item>> {
        if self.call.kind == Kind::Coroutine {
            let concurrency = self.concurrency();
            return input.fetch(
                dataset::from_fn(len, move |at| self.clone().awaited(at.into())),
                concurrency,
            );
        }
        input.try_par_map_each_many(self.workers(), move |all| self.many(&mut all.map(Item::from)))
    }

    fn workers(&self) -> Workers {
        let Call { workers: (first, most), chunk_time, .. } = self.call;
        Workers::from(python_threads(most)).starting_with(first).chunk_time(chunk_time)
    }

    fn concurrency(&self) -> Concurrency {
        if self.call.workers.1 == 0 { Auto.into() } else { self.call.workers.1.into() }
    }

    /// The function's argument, and the item if that goes on.
    fn argument<'py>(
        &self,
        py: Python<'py>,
        item: Item,
    ) -> PyResult<(Bound<'py, PyAny>, Option<Item>)> {
        let kept = (self.role != Role::Map).then(|| item.clone());
        Ok((Output::numpy(py)?.convert(py, item)?, kept))
    }

    fn output(&self, result: Bound<'_, PyAny>, kept: Option<Item>) -> PyResult<Item> {
        let (py, is_native) = (result.py(), self.gives_native.0.load(Relaxed));
        let kept = match kept {
            None if is_native => return to_native(result),
            None => return Ok(Item::object(result)),
            Some(Item::Object(kept)) if is_native => to_native(kept.bind(py).clone())?,
            Some(kept) => kept,
        };
        let answer = if self.role == Role::Test {
            Item::Bool(result.is_truthy()?)
        } else {
            to_native(result)?
        };
        Ok(Item::Keyed(Box::new([answer, kept])))
    }

    fn many(&self, items: &mut dyn Iterator<Item = Item>) -> Vec<Outcome> {
        let results = enter(|py| match self.call.kind {
            Kind::Bulk => self.in_bulk(py, items),
            _ => {
                let function = self.call.function.bind(py);
                let one = |item| {
                    let (argument, kept) = self.argument(py, item)?;
                    self.output(call(function, &argument)?, kept)
                };
                let outcome = |item| match is_exiting() {
                    true => Err(exit_error()),
                    false => one(item).map_err(|error| raised(py, error, false)),
                };
                items.map(outcome).collect()
            }
        });
        results.unwrap_or_else(|| items.map(|_| Err(exit_error())).collect())
    }

    fn in_bulk(&self, py: Python<'_>, items: &mut dyn Iterator<Item = Item>) -> Vec<Outcome> {
        static FAILURE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let items = Vec::from_iter(items);
        let len = items.len();
        let all = || {
            let pairs = items.into_iter().map(|item| self.argument(py, item));
            let (arguments, kept): (Vec<_>, Vec<_>) = pairs.collect::<PyResult<_>>()?;
            let results = call(self.call.function.bind(py), PyList::new(py, arguments)?.as_any())?;
            let failure = FAILURE.import(py, "batchline.errors", "Failure")?;
            let outcome = |(result, kept): (Bound<'_, PyAny>, _)| {
                if !result.is_exact_instance(failure) {
                    return Ok(self.output(result, kept).map_err(|error| raised(py, error, false)));
                }
                let (exception, is_fatal) = result.extract()?;
                Ok(Err(raised(py, PyErr::from_value(exception), is_fatal)))
            };
            results.cast_into::<PyList>()?.iter().zip(kept).map(outcome).collect::<PyResult<_>>()
        };
        all().unwrap_or_else(|error| {
            (0..len).map(|_| Err(raised(py, error.clone_ref(py), true))).collect()
        })
    }

    async fn awaited(self, item: Item) -> Outcome {
        let (sender, receiver) = oneshot::channel();
        let submit = move |py: Python<'_>| {
            let (argument, kept) = self.argument(py, item)?;
            let function = self.call.function.clone();
            let reply = Reply(Mutex::new(Some((self, kept, sender))));
            call(function.bind(py), (argument, reply).into_pyobject(py)?.as_any()).map(drop)
        };
        // Waiting for the GIL would hold up one of the threads that pass items on.
        let submit = move || enter(|py| submit(py).map_err(|error| raised(py, error, true)));
        tokio::task::spawn_blocking(submit).await?.ok_or_else(exit_error)??;
        receiver
            .await
            .map_err(|_| Error::fatal("the event loop has closed before the coroutine ended"))?
    }
}

type Waiting = (Calling, Option<Item>, oneshot::Sender<Outcome>);

/// Takes the result of one coroutine.
#[pyclass(frozen, module = "batchline._native")]
struct Reply(Mutex<Option<Waiting>>);

#[pymethods]
impl Reply {
    fn __call__(&self, result: Bound<'_, PyAny>, has_failed: bool) {
        let py = result.py();
        let Some((calling, kept, sender)) = lock(&self.0).take() else { return };
        let output =
            if has_failed { Err(PyErr::from_value(result)) } else { calling.output(result, kept) };
        let _unwanted = sender.send(output.map_err(|error| raised(py, error, false)));
    }
}
