//! `map_async`: futures on tasks of their own, which go on while the consumer is busy.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::adapter::{adapter, or_panic};
use super::buffer::{Controller, Limit, OUTPUT_BYTES};
use super::bytes::{Sizing, by_type, counted};
use super::concurrency::Concurrency;
use super::latency::Latency;
use super::parallel::{Executor, Parallel};
use super::work_queue::{Done, WorkQueue, Worker};
use crate::error::{Error, Result};
use crate::stats::counters::{Counters, Role};
use crate::stats::gauge::Meter;
use crate::stats::recording::Place;
use crate::system::sync::lock;

adapter! {
    /// The stream of [`map_async`](super::BatchStreamExt::map_async) and its other forms.
    MapAsync<S, U>(Parallel<S::Item, U>) -> U
}

#[track_caller]
pub(super) fn on_tasks<T: Send + 'static, Fut: Future<Output: Send + 'static> + Send + 'static>(
    concurrency: Concurrency,
    ordered: bool,
    f: impl Fn(T) -> Fut + Send + Sync + 'static,
) -> Parallel<T, Fut::Output> {
    or_panic(concurrency.check());
    let plan = AsyncPlan::new(concurrency, ordered, 1);
    plan.start_each(Arc::default(), by_type(), move |item| f(item).map(Ok))
}

/// The workers that `Auto` starts with, and the most that it takes.
const AUTO: (usize, usize) = (16, 128);

/// The shortest calls for which it takes more.
const SLOW: Duration = Duration::from_millis(1);

/// How an async stage runs.
#[derive(Clone, Copy)]
pub(crate) struct AsyncPlan {
    concurrency: Concurrency,
    ordered: bool,
    bulk: usize,
    /// Try the work on the polling task, and spawn it only if it has to wait.
    inline: bool,
}

impl AsyncPlan {
    /// The plan for futures that each take up to `bulk` items.
    pub fn new(concurrency: Concurrency, ordered: bool, bulk: usize) -> Self {
        let each =
            concurrency.in_flight.map(|depth| depth / concurrency.workers.unwrap_or(AUTO.0).max(1));
        Self { concurrency, ordered, bulk: bulk.min(each.unwrap_or(bulk)).max(1), inline: false }
    }

    /// The plan for futures that are expected to be ready at once.
    pub fn inline(bulk: usize) -> Self {
        Self { inline: true, ..Self::new(Concurrency::from(1).in_flight(bulk), true, bulk) }
    }

    /// The plan for one of so many lanes that divide its buffer among them.
    pub fn among(self, lanes: usize) -> Self {
        Self { concurrency: self.concurrency.among(lanes), ..self }
    }

    /// Starts a stage with one future for each item.
    pub fn start_each<T: Send + 'static, U: Send + 'static, Fut>(
        self,
        counters: Arc<Counters>,
        sizing: Sizing<T, impl Fn(&U) -> usize + Send + Sync + 'static>,
        f: impl Fn(T) -> Fut + Send + Sync + 'static,
    ) -> Parallel<T, U>
    where
        Fut: Future<Output = Result<U>> + Send + 'static,
    {
        self.start(counters, sizing, move |mut items: VecDeque<T>| {
            let output = f(items.pop_front().expect("no chunk is empty"));
            output.map_ok_or_else(Done::failed, |item| Done { items: vec![item], failure: None })
        })
    }

    /// Starts a stage with one future for each chunk, which gives one output for each input.
    pub fn start<T: Send + 'static, U: Send + 'static, Fut>(
        self,
        counters: Arc<Counters>,
        sizing: Sizing<T, impl Fn(&U) -> usize + Send + Sync + 'static>,
        f: impl Fn(VecDeque<T>) -> Fut + Send + Sync + 'static,
    ) -> Parallel<T, U>
    where
        Fut: Future<Output = Done<U>> + Send + 'static,
    {
        let Concurrency { workers, in_flight } = self.concurrency;
        let (workers, most) = workers.map_or(AUTO, |workers| (workers, workers));
        let meter = (!self.inline).then(|| {
            counters.declare(Role::Async);
            Meter::new(counters.clone())
        });
        let Sizing { inputs, output: size_of, input_limit, output_limit } = sizing;
        let (buffer, outputs) = match in_flight {
            Some(items) => (Controller::fixed(items), Limit::NONE),
            None => (
                Controller::asynchronous(workers, self.bulk, input_limit),
                Limit::each(workers, self.bulk, OUTPUT_BYTES, output_limit),
            ),
        };
        let queue = WorkQueue::new(workers, self.ordered, outputs, meter);
        let latency = (workers < most).then(Mutex::default);
        let size_of = in_flight.is_none().then_some(size_of);
        let work = Arc::new(Work { queue: queue.clone(), counters, latency, size_of, f });
        Parallel::new(queue, OnTasks { plan: self, work, tasks: JoinSet::new() }, buffer, inputs)
    }
}

struct Work<T, U, S, F> {
    queue: Arc<WorkQueue<T, U>>,
    counters: Arc<Counters>,
    /// It is there if the number of workers may grow.
    latency: Option<Mutex<Latency>>,
    /// It is there if outputs are limited by their size.
    size_of: Option<S>,
    f: F,
}

struct OnTasks<T, U, S, F> {
    plan: AsyncPlan,
    work: Arc<Work<T, U, S, F>>,
    /// Dropping the set aborts the tasks.
    tasks: JoinSet<()>,
}

impl<T, U, S, F, Fut> Executor for OnTasks<T, U, S, F>
where
    T: Send + 'static,
    U: Send + 'static,
    S: Fn(&U) -> usize + Send + Sync + 'static,
    F: Fn(VecDeque<T>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Done<U>> + Send + 'static,
{
    fn chunk_size(&self, depth: usize) -> usize {
        self.plan.bulk.min(depth)
    }

    fn at_once(&self) -> usize {
        // `Auto` only takes on more workers for input that is waiting.
        let calls = self.work.queue.workers().saturating_add(self.work.latency.is_some().into());
        calls.saturating_mul(self.plan.bulk)
    }

    fn grow(&mut self, buffer: &mut Controller, _is_full: bool) -> bool {
        let (workers, latency) = (self.work.queue.workers(), self.work.latency.as_ref());
        if workers >= AUTO.1
            || !latency.is_some_and(|latency| lock(latency).wants_more(workers, SLOW))
        {
            return false;
        }
        let added = self.work.queue.double_workers(AUTO.1);
        (0..added).for_each(|_| self.start_worker());
        // An `in_flight` that the user has set stays as it is.
        if added > 0 && buffer.limit.counts_bytes() {
            buffer.limit.double();
        }
        added > 0
    }

    fn start_worker(&mut self) {
        let (work, AsyncPlan { bulk, inline, .. }) = (self.work.clone(), self.plan);
        let mut worker = Worker::new(work.queue.clone());
        let mut task = Box::pin(async move {
            while let Some((chunk, _)) = worker.take(bulk) {
                let (began, counters) = (Instant::now(), &work.counters);
                let job = AssertUnwindSafe(async { (work.f)(chunk.items).await }).catch_unwind();
                let span = if inline { Span::none() } else { counters.span() };
                let done = job.instrument(span).await;
                let done = done.unwrap_or_else(|panic| Done::failed(Error::panic(panic)));
                let took = began.elapsed();
                counters.busy.add_time(took);
                if !inline {
                    counters.record(|| Place::Task, began.into_std(), took);
                }
                if let Some(mut latency) = work.latency.as_ref().map(lock) {
                    latency.add(1, began, took);
                }
                let size = |size_of: &S| done.items.iter().map(|item| counted(size_of(item))).sum();
                let bytes = work.size_of.as_ref().map_or(0, size);
                work.queue.publish(chunk.first, done, bytes);
                if !inline {
                    tokio::task::coop::consume_budget().await;
                }
            }
        });
        if inline && task.as_mut().now_or_never().is_some() {
            return;
        }
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task);
    }
}
