//! Stages that call a Python function: on threads, for several items at once, or as a coroutine.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::{Auto, BoxError, Chunk, Concurrency, Error, Pipeline, Step, Workers, dataset};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyType};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use tokio::sync::oneshot;

use crate::convert::{Output, to_native};
use crate::errors::raised;
use crate::interpreter::{call, enter, exit_error, is_exiting, lock};
use crate::item::Item;
use crate::threads::python_threads;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The function takes an item.
    Each,
    /// It takes a list of items, and gives a list of results and `Failure`s.
    Bulk,
    /// The same, with a pair of that list and a seed for each item.
    SeededBulk,
    /// It takes a pair of an item and a [`Reply`], and returns at once.
    Coroutine,
}

/// A function, and who calls it.
#[pyclass(frozen, from_py_object, module = "batchline._native")]
#[derive(Clone)]
pub struct Call {
    /// The stages share these with the one Python object, which shows them to the garbage collector.
    functions: Arc<Mutex<Option<Functions>>>,
    kind: Kind,
    /// The workers that it starts with, and the most. A coroutine with 0 leaves them to the crate.
    workers: (usize, usize),
    chunk_time: Duration,
    /// Whether more than one thread may call it.
    may_share: Arc<AtomicBool>,
}

struct Functions {
    main: Py<PyAny>,
    /// It is called with `None` before some calls and with their number after them, and says whether threads may share them.
    guard: Option<Py<PyAny>>,
}

#[pymethods]
impl Call {
    #[new]
    fn new(
        main: Py<PyAny>,
        kind: &str,
        workers: (usize, usize),
        chunk_seconds: f64,
        guard: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let kind = match kind {
            "each" => Kind::Each,
            "bulk" => Kind::Bulk,
            "seeded bulk" => Kind::SeededBulk,
            "coroutine" => Kind::Coroutine,
            _ => return Err(PyValueError::new_err("there is no such kind of call")),
        };
        let chunk_time = Duration::try_from_secs_f64(chunk_seconds).unwrap_or_default();
        let may_share = Arc::new(guard.is_none().into());
        Ok(Self {
            functions: Arc::new(Some(Functions { main, guard }).into()),
            kind,
            workers,
            chunk_time,
            may_share,
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Some(Functions { main, guard }) = &*lock(&self.functions) else { return Ok(()) };
        visit.call(main).and_then(|()| visit.call(guard))
    }

    fn __clear__(&self) {
        // Dropping them runs Python code, which must not find the lock held.
        let _functions = lock(&self.functions).take();
    }
}

impl Call {
    /// The function, and its guard.
    fn bind<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, Option<Bound<'py, PyAny>>)> {
        let bound = lock(&self.functions).as_ref().map(|Functions { main, guard }| {
            (main.bind(py).clone(), guard.as_ref().map(|guard| guard.bind(py).clone()))
        });
        bound.ok_or_else(|| PyRuntimeError::new_err("the loader has been closed"))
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
        input.try_par_map_many(self.workers(), move |items| self.many(items))
    }

    pub fn on_indices(self, input: Pipeline<Step<usize>>, len: usize) -> Pipeline<Step<Item>> {
        if self.call.kind == Kind::Coroutine {
            let concurrency = self.concurrency();
            return input.fetch(
                dataset::from_fn(len, move |at| self.clone().awaited(at.into())),
                concurrency,
            );
        }
        input.try_par_map_each_many(self.workers(), move |all| self.many(all))
    }

    fn workers(&self) -> Workers {
        let Call { workers: (first, most), chunk_time, .. } = self.call;
        Workers::from(python_threads(most, self.call.may_share.clone()))
            .starting_with(first)
            .chunk_time(chunk_time)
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

    fn many<T: Into<Item>>(&self, chunk: &mut Chunk<'_, T>) -> Vec<Outcome> {
        let mut taken = 0;
        let mut items = std::iter::from_fn(|| {
            let item = chunk.next()?.into();
            taken += 1;
            Some((item, (self.call.kind == Kind::SeededBulk).then(|| chunk.rng().next_u64())))
        });
        // A failure of all is the first item's, and ends the stream.
        let failure =
            match enter(|py| self.guarded(py, &mut items).map_err(|error| raised(py, error, true)))
            {
                Some(Ok(outcomes)) => return outcomes,
                Some(Err(failure)) => failure,
                None => exit_error(),
            };
        items.next();
        std::iter::once(Err(failure))
            .chain(std::iter::repeat_with(|| Ok(Item::Null)))
            .take(taken)
            .collect()
    }

    fn guarded(
        &self,
        py: Python<'_>,
        items: &mut dyn Iterator<Item = (Item, Option<u64>)>,
    ) -> PyResult<Vec<Outcome>> {
        let (function, guard) = self.call.bind(py)?;
        let tell = |calls: Option<usize>| match &guard {
            Some(guard) => call(guard, &calls.into_bound_py_any(py)?)?.is_truthy(),
            None => Ok(false),
        };
        tell(None)?;
        let outcomes = match self.call.kind {
            Kind::Each => Ok(items.map(|(item, _)| self.one(&function, item)).collect()),
            _ => self.in_bulk(&function, items),
        };
        if tell(Some(outcomes.as_ref().map_or(0, Vec::len)))? {
            self.call.may_share.store(true, Relaxed);
        }
        outcomes
    }

    fn one(&self, function: &Bound<'_, PyAny>, item: Item) -> Outcome {
        if is_exiting() {
            return Err(exit_error());
        }
        let py = function.py();
        let result = self
            .argument(py, item)
            .and_then(|(argument, kept)| Ok((call(function, &argument)?, kept)));
        let (result, kept) = result.map_err(|error| raised(py, error, false))?;
        self.outcome(result, kept)
    }

    fn outcome(&self, result: Bound<'_, PyAny>, kept: Option<Item>) -> Outcome {
        static COROUTINE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = result.py();
        if COROUTINE
            .import(py, "types", "CoroutineType")
            .is_ok_and(|class| result.is_exact_instance(class))
        {
            let _unstarted = result.call_method0("close");
            let advice = "the callable has returned a coroutine: make it an `async def` function that awaits that";
            return Err(raised(py, PyTypeError::new_err(advice), true));
        }
        self.output(result, kept).map_err(|error| raised(py, error, false))
    }

    fn in_bulk(
        &self,
        function: &Bound<'_, PyAny>,
        items: &mut dyn Iterator<Item = (Item, Option<u64>)>,
    ) -> PyResult<Vec<Outcome>> {
        static FAILURE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let (py, (items, seeds)): (_, (Vec<_>, Vec<_>)) = (function.py(), items.unzip());
        let pairs = items.into_iter().map(|item| self.argument(py, item));
        let (arguments, kept): (Vec<_>, Vec<_>) = pairs.collect::<PyResult<_>>()?;
        let argument = match self.call.kind {
            Kind::SeededBulk => (arguments, seeds).into_bound_py_any(py)?,
            _ => arguments.into_bound_py_any(py)?,
        };
        let failure = FAILURE.import(py, "batchline.errors", "Failure")?;
        let outcome = |(result, kept): (Bound<'_, PyAny>, _)| {
            if !result.is_exact_instance(failure) {
                return Ok(self.outcome(result, kept));
            }
            let (exception, is_fatal) = result.extract()?;
            Ok(Err(raised(py, PyErr::from_value(exception), is_fatal)))
        };
        call(function, &argument)?.cast_into::<PyList>()?.iter().zip(kept).map(outcome).collect()
    }

    async fn awaited(self, item: Item) -> Outcome {
        let (sender, receiver) = oneshot::channel();
        let submit = move |py: Python<'_>| {
            let (argument, kept) = self.argument(py, item)?;
            let (function, _) = self.call.bind(py)?;
            let reply = Reply(Mutex::new(Some((self, kept, sender))));
            call(&function, (argument, reply).into_pyobject(py)?.as_any()).map(drop)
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
