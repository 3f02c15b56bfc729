//! Maps that work on several items at once.

use std::convert::identity;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use crate::error::{BoxError, Error, Result, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Pace, Runs, StageInfo};
use crate::pipeline::run::{Marked, Start, Subject};
use crate::stream::chunk::Each;
use crate::stream::concurrency::{Concurrency, Workers};
use crate::stream::map_async::AsyncPlan;
use crate::stream::par_map::CpuPlan;
use crate::stream::parallel::Parallel;

pub(crate) fn unordered(name: &str) -> StageInfo {
    StageInfo::new(name).unresumable("its order depends on timing; use the ordered form")
}

/// Opens a stage that calls `f` on the workers.
pub(crate) fn on_workers<T: Send + 'static, U: Send + 'static>(
    plan: &CpuPlan,
    start: &Start,
    f: Arc<impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static>,
) -> Parallel<Marked<T>, Marked<U>> {
    let start = start.without_position();
    let (pool, counters) = (start.handle.run.cpu.clone(), start.handle.counters().clone());
    plan.among(start.handle.buffer_shares()).start(
        pool,
        counters,
        start.handle.sizing(),
        Each(move |item| {
            let mut output = start.handle.apply(item, |value, trace| f(value, trace, &start))?;
            start.handle.weigh(&mut output)?;
            Ok(output)
        }),
    )
}

/// Describes a stage that calls `f` on the workers for each sample of a batch or step, and gives what opens that work.
pub(crate) fn samples_on_workers<T: Send + 'static, U: Send + 'static>(
    stage: StageInfo,
    workers: Workers,
    f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
) -> (StageInfo, impl Fn(&Start) -> Parallel<Marked<T>, Marked<U>> + Send + Sync + 'static) {
    let (f, plan) = (Arc::new(f), CpuPlan::new::<T, U>(&workers, true));
    let stage = stage.checked(workers.check()).runs(Runs::OnWorkers(workers));
    (stage, move |start: &Start| on_workers(&plan, start, f.clone()))
}

impl<T: Send + 'static> Pipeline<T> {
    pub(crate) fn add_workers<U: Send + 'static>(
        self,
        stage: StageInfo,
        workers: Workers,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.add_weighing_workers(stage, workers, None, f)
    }

    /// `weigh` gives the bytes of an input, so that fewer large ones are held.
    pub(crate) fn add_weighing_workers<U: Send + 'static>(
        self,
        stage: StageInfo,
        workers: Workers,
        weigh: Option<fn(&Marked<T>) -> usize>,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let (f, is_ordered) = (Arc::new(f), stage.saved.unresumable.is_none());
        let plan = CpuPlan::new::<T, U>(&workers, is_ordered);
        let stage = if weigh.is_some() { stage.sharing_buffer() } else { stage };
        let stage = stage.paced(Pace::MayFail).checked(workers.check());
        self.then(stage.runs(Runs::OnWorkers(workers)), identity, move |start| {
            Ok(on_workers(&plan, start, f.clone()).weighing(weigh))
        })
    }

    pub(crate) fn map_on_tasks<U: Send + 'static, E: Into<BoxError>, Fut>(
        self,
        stage: StageInfo,
        concurrency: Concurrency,
        f: impl Fn(T) -> Fut + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        Fut: Future<Output = Result<U, E>> + Send,
    {
        let (f, plan) =
            (Arc::new(f), AsyncPlan::new(concurrency, stage.saved.unresumable.is_none(), 1));
        let stage = stage.paced(Pace::MayFail).runs(Runs::OnTasks(concurrency));
        self.then(stage.checked(concurrency.check()), identity, move |start| {
            let shared = Arc::new((f.clone(), start.handle.clone()));
            let (counters, sizing) = (start.handle.counters().clone(), start.handle.sizing());
            Ok(plan.among(start.handle.buffer_shares()).start_each(
                counters,
                sizing,
                move |Marked { value, mark, trace, extra }| {
                    let shared = shared.clone();
                    async move {
                        let (f, handle) = &*shared;
                        handle.run.proceed().await;
                        let value = match value {
                            Ok(value) => {
                                let _listed = handle.at(|| Subject::Record(trace));
                                let job = async { f(value).await.map_err(Into::into) };
                                let result = AssertUnwindSafe(job).catch_unwind().await;
                                let locate = |panic| handle.locate(Error::panic(panic), &trace);
                                handle.classify(&trace, result.map_err(locate)?)?
                            }
                            Err(bad) => Err(bad),
                        };
                        let mut output = Marked { value, mark, trace, extra };
                        handle.weigh(&mut output).map(|()| output)
                    }
                },
            ))
        })
    }
}
