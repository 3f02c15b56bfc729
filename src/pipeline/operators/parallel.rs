//! Maps that work on several items at once.

use std::convert::{Infallible, identity};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use crate::error::origin::Trace;
use crate::error::{BoxError, Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::operators::map::{SEEDED_MAP, item_rng};
use crate::pipeline::plan::Description;
use crate::pipeline::plan::sharing::Pace;
use crate::pipeline::run::handle::Start;
use crate::pipeline::run::mark::Marked;
use crate::pipeline::run::watch::Subject;
use crate::random::rng::SeededRng;
use crate::stream::concurrency::{Concurrency, Workers};
use crate::stream::map_async::AsyncPlan;
use crate::stream::par_map::CpuPlan;
use crate::stream::parallel::Parallel;

fn unordered(name: &str) -> Description {
    Description {
        unresumable: Some("its order depends on timing; use the ordered form"),
        ..Description::new(name)
    }
}

/// Opens a stage that calls `f` on the workers.
pub(crate) fn on_workers<T: Send + 'static, U: Send + 'static>(
    plan: &CpuPlan,
    start: &Start,
    f: Arc<impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static>,
) -> Parallel<Marked<T>, Marked<U>> {
    let start = start.clone();
    let (pool, counters) = (start.handle.run.cpu.clone(), start.handle.counters().clone());
    plan.start(pool, counters, start.handle.sizing(), move |item| {
        let mut output = start.handle.apply(item, |value, trace| f(value, trace, &start))?;
        start.handle.weigh(&mut output)?;
        Ok(output)
    })
}

/// # Parallel work on each item
///
/// The forms without `_unordered` give the same output at any [`Concurrency`]. The `try_` forms
/// make a bad record of an error. A panic ends the stream with an error that names the stage and
/// the record, after the items before it.
impl<T: Send + 'static> Pipeline<T> {
    /// Maps items on worker threads, within the pipeline's [`cpu_budget`](Self::cpu_budget), as
    /// [`BatchStreamExt::par_map`](crate::BatchStreamExt::par_map) does. A `Result` from `f` is
    /// an item like any other: a closure that can fail needs [`try_par_map`](Self::try_par_map).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let squares = sampler::sequential(4).par_map(Auto, |i| i * i);
    /// assert_eq!(squares.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 4, 9]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn par_map<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_par_map(workers, move |item| Ok::<U, Infallible>(f(item))).infallible()
    }

    /// [`par_map`](Self::par_map) with a closure that can fail.
    pub fn try_par_map<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.map_on_workers(Description::new("par_map"), workers.into(), move |item, _, _| {
            f(item).map_err(Into::into)
        })
    }

    /// [`par_map`](Self::par_map) with the generator that [`map_seeded`](Self::map_seeded) would give.
    pub fn par_map_seeded<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T, &mut SeededRng) -> U + Send + Sync + 'static,
    {
        self.try_par_map_seeded(workers, move |item, rng| Ok::<U, Infallible>(f(item, rng)))
            .infallible()
    }

    /// [`par_map_seeded`](Self::par_map_seeded) with a closure that can fail.
    pub fn try_par_map_seeded<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T, &mut SeededRng) -> Result<U, E> + Send + Sync + 'static,
    {
        let stage = Description::new("par_map").drawing(SEEDED_MAP);
        self.map_on_workers(stage, workers.into(), move |item, trace, start| {
            f(item, &mut item_rng(start, trace)).map_err(Into::into)
        })
    }

    /// [`par_map`](Self::par_map) in the order of completion. It rules out checkpoints.
    pub fn par_map_unordered<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_par_map_unordered(workers, move |item| Ok::<U, Infallible>(f(item))).infallible()
    }

    /// [`par_map_unordered`](Self::par_map_unordered) with a closure that can fail.
    pub fn try_par_map_unordered<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        let stage = unordered("par_map_unordered");
        self.map_on_workers(stage, workers.into(), move |item, _, _| f(item).map_err(Into::into))
    }

    /// Maps items through futures that run on tasks, as
    /// [`BatchStreamExt::map_async`](crate::BatchStreamExt::map_async) does.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let lengths = Pipeline::from_vec(vec!["a", "bcd"]).map_async(8, async |name| name.len());
    /// assert_eq!(lengths.blocking().collect::<Result<Vec<_>, _>>()?, [1, 3]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn map_async<Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<Fut::Output>
    where
        Fut: Future<Output: Send + 'static> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.try_map_async(concurrency, move |item| f(item).never_error()).infallible()
    }

    /// [`map_async`](Self::map_async) with futures that can fail.
    pub fn try_map_async<U, E, Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<U, E>> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.map_on_tasks(Description::new("map_async"), concurrency.into(), f)
    }

    /// [`map_async`](Self::map_async) in the order of completion. It rules out checkpoints.
    pub fn map_async_unordered<Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<Fut::Output>
    where
        Fut: Future<Output: Send + 'static> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.try_map_async_unordered(concurrency, move |item| f(item).never_error()).infallible()
    }

    /// [`map_async_unordered`](Self::map_async_unordered) with futures that can fail.
    pub fn try_map_async_unordered<U, E, Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<U, E>> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.map_on_tasks(unordered("map_async_unordered"), concurrency.into(), f)
    }

    pub(crate) fn add_workers<U: Send + 'static>(
        self,
        stage: Description,
        workers: Workers,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.add_weighing_workers(stage, workers, None, f)
    }

    /// `weigh` gives the bytes of an input, so that fewer large ones are held.
    pub(crate) fn add_weighing_workers<U: Send + 'static>(
        self,
        stage: Description,
        workers: Workers,
        weigh: Option<fn(&Marked<T>) -> usize>,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let (f, plan) = (Arc::new(f), CpuPlan::new::<T, U>(&workers, stage.unresumable.is_none()));
        let stage = Description { workers: workers.claim(), pace: Pace::MayFail, ..stage };
        self.then(stage.checked(workers.check()), identity, move |start| {
            Ok(on_workers(&plan, start, f.clone()).weighing(weigh))
        })
    }

    fn map_on_tasks<
        U: Send + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<U, E>> + Send,
    >(
        self,
        stage: Description,
        concurrency: Concurrency,
        f: impl Fn(T) -> Fut + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let (f, plan) = (Arc::new(f), AsyncPlan::new(concurrency, stage.unresumable.is_none(), 1));
        self.then(stage.paced(Pace::MayFail).checked(concurrency.check()), identity, move |start| {
            let shared = Arc::new((f.clone(), start.handle.clone()));
            Ok(plan.start_each(
                start.handle.counters().clone(),
                start.handle.sizing(),
                move |Marked { value, mark, trace, extra }| {
                    let shared = shared.clone();
                    async move {
                        let (f, handle) = &*shared;
                        handle.run.proceed().await;
                        let value = match value {
                            Ok(value) => {
                                let job =
                                    AssertUnwindSafe(async { f(value).await.map_err(Into::into) });
                                let _listed = handle.at(|| Subject::Record(trace));
                                let result = job.catch_unwind().await;
                                handle.classify(
                                    &trace,
                                    result.map_err(|panic| {
                                        handle.locate(Error::panic(panic), &trace)
                                    })?,
                                )?
                            }
                            Err(bad) => Err(bad),
                        };
                        let mut output = Marked { value, mark, trace, extra };
                        handle.weigh(&mut output)?;
                        Ok(output)
                    }
                },
            ))
        })
    }
}
