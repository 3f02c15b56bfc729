//! `map_async`: futures on tasks of their own, which go on while the consumer is busy.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{FutureExt, Stream};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::adapter::{Adapter, adapter, or_panic};
use super::board::{Board, Done, OutputLimit, Shift};
use super::bytes::{Sizing, by_type, counted};
use super::concurrency::Concurrency;
use super::limits::Depth;
use super::parallel::{Crew, Intake, Parallel};
use crate::error::{Error, Result};
use crate::stats::counters::{Counters, Role};
use crate::stats::gauge::Meter;
use crate::stats::recording::Place;
use crate::system::sync::lock;

adapter! {
    /// The stream of [`map_async`](super::BatchStreamExt::map_async) and its other forms.
    MapAsync<S, U>(Parallel<S::Item, U>) -> U
}

impl<S: Stream<Item: Send + 'static>, U: Send + 'static> MapAsync<S, U> {
    #[track_caller]
    pub(super) fn new<Fut: Future<Output = U> + Send + 'static>(
        input: S,
        concurrency: Concurrency,
        ordered: bool,
        f: impl Fn(S::Item) -> Fut + Send + Sync + 'static,
    ) -> Self {
        or_panic(concurrency.check());
        let plan = AsyncPlan::new(concurrency, ordered, 1);
        let operator = plan.start_each(Arc::default(), by_type(), move |item| f(item).map(Ok));
        Self { inner: Adapter::new(input, operator) }
    }
}

/// The workers that `Auto` starts with, and the most that it takes.
const AUTO: (usize, usize) = (16, 128);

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
        Self {
            concurrency: Concurrency::from(1).in_flight(bulk),
            ordered: true,
            bulk,
            inline: true,
        }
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
            f(items.pop_front().expect("no chunk is empty")).map(|result| match result {
                Ok(item) => Done { items: vec![item], failure: None },
                Err(error) => Done { items: Vec::new(), failure: Some(error) },
            })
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
        let items =
            |workers: usize, each: usize| workers.saturating_mul(self.bulk).saturating_mul(each);
        let flexible = || Depth::fixed(items(workers, 4)).deepening_to(items(most, 2));
        let depth = in_flight.map_or_else(flexible, Depth::fixed);
        let meter = (!self.inline).then(|| {
            counters.declare(Role::Async);
            Meter::new(counters.clone())
        });
        let (Sizing { inputs, output: weigh, input_limit, output_limit: bytes }, least) =
            (sizing, items(1, 2));
        let limits = (Intake::new(inputs, input_limit, least), OutputLimit { least, bytes });
        let (intake, limit) = in_flight.is_none().then_some(limits).unzip();
        let board = Arc::new(Board::new(workers, self.ordered, limit, meter));
        let work = Arc::new(Work {
            board: board.clone(),
            counters,
            pace: (workers < most).then(Mutex::default),
            weigh: in_flight.is_none().then_some(weigh),
            f,
        });
        Parallel::new(board, Tasks { plan: self, work, tasks: JoinSet::new() }, depth, intake)
    }
}

struct Work<T, U, W, F> {
    board: Arc<Board<T, U>>,
    counters: Arc<Counters>,
    /// It is there if the number of workers may grow.
    pace: Option<Mutex<Pace>>,
    /// It is there if outputs are limited by their size.
    weigh: Option<W>,
    f: F,
}

/// How long calls take. If more at once make each slower, whatever serves them is used up.
#[derive(Default)]
struct Pace {
    calls: u32,
    time: Duration,
    /// When the first of them began.
    since: Option<Instant>,
    quickest: Option<Duration>,
}

impl Pace {
    /// Whether more than `workers` would help, once each has made two calls since the last answer.
    fn wants_more(&mut self, workers: usize) -> bool {
        if (self.calls as usize) < 2 * workers {
            return false;
        }
        // Workers that were idle for want of room are not what is lacking.
        let lasted = self.since.take().map(|since| since.elapsed()).unwrap_or_default();
        let were_busy = self.time.as_secs_f64() >= 0.4 * workers as f64 * lasted.as_secs_f64();
        let mean = std::mem::take(&mut self.time) / std::mem::take(&mut self.calls);
        // Far slower calls are of another sort, such as those that miss a cache.
        let quickest =
            self.quickest.filter(|&quickest| mean < quickest * 8).unwrap_or(mean).min(mean);
        self.quickest = Some(quickest);
        were_busy && mean >= Duration::from_millis(1) && mean < quickest * 3 / 2
    }
}

struct Tasks<T, U, W, F> {
    plan: AsyncPlan,
    work: Arc<Work<T, U, W, F>>,
    /// Dropping the set aborts the tasks.
    tasks: JoinSet<()>,
}

impl<T, U, W, F, Fut> Crew for Tasks<T, U, W, F>
where
    T: Send + 'static,
    U: Send + 'static,
    W: Fn(&U) -> usize + Send + Sync + 'static,
    F: Fn(VecDeque<T>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Done<U>> + Send + 'static,
{
    fn chunk_size(&self, depth: usize) -> usize {
        self.plan.bulk.min(depth)
    }

    fn at_once(&self) -> usize {
        // `Auto` only takes on more workers for input that is waiting.
        let calls = self.work.board.workers().saturating_add(self.work.pace.is_some().into());
        calls.saturating_mul(self.plan.bulk)
    }

    fn hurry(&mut self, _depth: usize, _is_full: bool) -> usize {
        let workers = self.work.board.workers();
        if workers >= AUTO.1
            || !self.work.pace.as_ref().is_some_and(|pace| lock(pace).wants_more(workers))
        {
            return 0;
        }
        (0..self.work.board.widen(2 * workers)).for_each(|_| self.hire());
        self.work.board.workers().saturating_mul(self.plan.bulk).saturating_mul(2)
    }

    fn hire(&mut self) {
        let (work, AsyncPlan { bulk, inline, .. }) = (self.work.clone(), self.plan);
        let mut shift = Shift::new(work.board.clone());
        let mut worker = Box::pin(async move {
            while let Some((chunk, _)) = shift.take(bulk) {
                let (began, counters) = (Instant::now(), &work.counters);
                let job = AssertUnwindSafe(async { (work.f)(chunk.items).await }).catch_unwind();
                let span = if inline { Span::none() } else { counters.span() };
                let done = job.instrument(span).await.unwrap_or_else(|panic| Done {
                    items: Vec::new(),
                    failure: Some(Error::panic(panic)),
                });
                let took = began.elapsed();
                counters.busy.add_time(took);
                if !inline {
                    counters.record(|| Place::Task, began.into_std(), took);
                }
                if let Some(mut pace) = work.pace.as_ref().map(lock) {
                    pace.since.get_or_insert(began);
                    (pace.calls, pace.time) =
                        (pace.calls.saturating_add(1), pace.time.saturating_add(took));
                }
                let size = |weigh: &W| done.items.iter().map(|item| counted(weigh(item))).sum();
                let bytes = work.weigh.as_ref().map_or(0, size);
                work.board.publish(chunk.first, done, bytes);
                if !inline {
                    tokio::task::coop::consume_budget().await;
                }
            }
        });
        if inline && worker.as_mut().now_or_never().is_some() {
            return;
        }
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(worker);
    }
}
