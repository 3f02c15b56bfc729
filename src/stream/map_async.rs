//! `map_async`: futures on tasks of their own, which go on while the consumer is busy.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, Stream};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::adapter::{Adapter, adapter, or_panic};
use super::board::{Board, Done, Shift};
use super::concurrency::Concurrency;
use super::limits::Depth;
use super::parallel::{Crew, Parallel};
use crate::counters::Counters;
use crate::error::{Error, Result};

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
        let operator = plan.start_each(Arc::default(), move |item| f(item).map(Ok));
        Self { inner: Adapter::new(input, operator) }
    }
}

/// How an async stage runs.
#[derive(Clone, Copy)]
pub(crate) struct AsyncPlan {
    workers: usize,
    ordered: bool,
    bulk: usize,
    depth: usize,
    /// Try the work on the polling task, and spawn it only if it has to wait.
    inline: bool,
}

impl AsyncPlan {
    /// The plan for futures that each take up to `bulk` items.
    pub fn new(concurrency: Concurrency, ordered: bool, bulk: usize) -> Self {
        let workers = concurrency.async_workers();
        let depth = concurrency.in_flight.unwrap_or(workers.saturating_mul(bulk).saturating_mul(4));
        let bulk = bulk.min(depth / workers.max(1)).max(1);
        Self { workers, ordered, bulk, depth, inline: false }
    }

    /// The plan for futures that are expected to be ready at once.
    pub fn inline(bulk: usize) -> Self {
        Self { workers: 1, ordered: true, bulk, depth: bulk, inline: true }
    }

    /// Starts a stage with one future for each item.
    pub fn start_each<T: Send + 'static, U: Send + 'static, Fut>(
        self,
        counters: Arc<Counters>,
        f: impl Fn(T) -> Fut + Send + Sync + 'static,
    ) -> Parallel<T, U>
    where
        Fut: Future<Output = Result<U>> + Send + 'static,
    {
        self.start(counters, move |mut items: VecDeque<T>| {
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
        f: impl Fn(VecDeque<T>) -> Fut + Send + Sync + 'static,
    ) -> Parallel<T, U>
    where
        Fut: Future<Output = Done<U>> + Send + 'static,
    {
        let board = Arc::new(Board::new(self.workers, self.ordered));
        let work = Arc::new(Work { board: board.clone(), counters, f });
        let crew = Tasks { plan: self, work, tasks: JoinSet::new() };
        Parallel::new(board, crew, Depth::fixed(self.depth))
    }
}

struct Work<T, U, F> {
    board: Arc<Board<T, U>>,
    counters: Arc<Counters>,
    f: F,
}

struct Tasks<T, U, F> {
    plan: AsyncPlan,
    work: Arc<Work<T, U, F>>,
    /// Dropping the set aborts the tasks.
    tasks: JoinSet<()>,
}

impl<T, U, F, Fut> Crew for Tasks<T, U, F>
where
    T: Send + 'static,
    U: Send + 'static,
    F: Fn(VecDeque<T>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Done<U>> + Send + 'static,
{
    fn chunk_size(&self, _depth: usize) -> usize {
        self.plan.bulk
    }

    fn hire(&mut self) {
        let (work, AsyncPlan { bulk, inline, .. }) = (self.work.clone(), self.plan);
        let mut shift = Shift::new(work.board.clone());
        let mut worker = Box::pin(async move {
            while let Some(chunk) = shift.take(bulk) {
                let began = Instant::now();
                let job = AssertUnwindSafe(async { (work.f)(chunk.items).await });
                let done = job.catch_unwind().await.unwrap_or_else(|panic| Done {
                    items: Vec::new(),
                    failure: Some(Error::panic(panic)),
                });
                work.counters.busy.add_time(began.elapsed());
                work.board.publish(chunk.first, done);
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
