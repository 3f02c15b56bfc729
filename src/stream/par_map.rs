//! `par_map`: a closure on blocking threads, fed in chunks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::adapter::{adapter, or_panic};
use super::buffer::{Controller, Limit, OUTPUT_BYTES, default_limit};
use super::bytes::{Sizing, by_type, counted};
use super::concurrency::{Concurrency, Workers};
use super::parallel::{Executor, Parallel};
use super::pool::Pool;
use super::threads::{Threads, pool_of_parent};
use super::work_queue::{Chunk, Done, WorkQueue, Worker};
use crate::error::{Result, catch_panic};
use crate::stats::counters::{Counters, Role};
use crate::stats::gauge::Meter;
use crate::system::cores::cores;

/// The work in one chunk: long enough to hide a hand-over, short enough to share out evenly.
const CHUNK_NANOS: u64 = 1_000_000;
const MOST_IN_A_CHUNK: u64 = 1024;

adapter! {
    /// The stream of [`par_map`](super::BatchStreamExt::par_map) and its other forms.
    ParMap<S, U>(Parallel<S::Item, U>) -> U
}

#[track_caller]
pub(super) fn on_threads<T: Send + 'static, U: Send + 'static>(
    workers: Workers,
    ordered: bool,
    f: impl Fn(T) -> U + Send + Sync + 'static,
) -> Parallel<T, U> {
    or_panic(workers.check());
    let plan = CpuPlan::new::<T, U>(&workers, ordered);
    let pool = Pool::new(workers.concurrency.workers.unwrap_or_else(cores));
    plan.start(pool, Arc::default(), by_type(), move |item| Ok(f(item)))
}

/// How a CPU stage runs.
pub(crate) struct CpuPlan {
    workers: Workers,
    ordered: bool,
    /// The most items for each worker.
    each: usize,
}

impl CpuPlan {
    /// The plan for a closure from `T` to `U`.
    pub fn new<T, U>(workers: &Workers, ordered: bool) -> Self {
        let each = default_limit::<T>().min(default_limit::<U>());
        Self { workers: workers.clone(), ordered, each }
    }

    /// The plan for one of so many lanes that divide its buffer among them.
    pub fn among(&self, lanes: usize) -> Self {
        let concurrency = self.workers.concurrency.among(lanes);
        // With fewer items for a worker, its chunks would be too short to hide a hand-over.
        let each = (self.each / lanes).max(self.each.min(256));
        Self { workers: Workers { concurrency, ..self.workers.clone() }, each, ..*self }
    }

    pub fn start<T: Send + 'static, U: Send + 'static>(
        &self,
        pool: Arc<Pool>,
        counters: Arc<Counters>,
        sizing: Sizing<T, impl Fn(&U) -> usize + Send + Sync + 'static>,
        f: impl Fn(T) -> Result<U> + Send + Sync + 'static,
    ) -> Parallel<T, U> {
        let Workers { concurrency: Concurrency { workers: asked, in_flight }, threads } =
            self.workers.clone();
        let workers = asked.unwrap_or(pool.budget);
        counters.declare(if threads.is_some() { Role::OwnThreads } else { Role::Cpu });
        let Sizing { inputs, output: size_of, input_limit, output_limit } = sizing;
        let (buffer, outputs) = match in_flight {
            Some(items) => (Controller::fixed(items), Limit::NONE),
            None => (
                Controller::cpu(workers, asked.is_none(), self.each, input_limit),
                Limit::each(workers, 1, OUTPUT_BYTES, output_limit),
            ),
        };
        let meter = Some(Meter::new(counters.clone()));
        let queue = WorkQueue::new(workers, self.ordered, outputs, meter);
        // Until an item has been timed, each is a chunk of its own.
        let nanos_per_item = AtomicU64::new(CHUNK_NANOS);
        let executor =
            OnThreads { queue: queue.clone(), pool, threads, counters, nanos_per_item, size_of, f };
        Parallel::new(queue, Arc::new(executor), buffer, inputs)
    }
}

struct OnThreads<T, U, S, F> {
    queue: Arc<WorkQueue<T, U>>,
    pool: Arc<Pool>,
    /// They do the work in place of the pool, which still says when to stop.
    threads: Option<Threads>,
    counters: Arc<Counters>,
    nanos_per_item: AtomicU64,
    size_of: S,
    f: F,
}

impl<T, U, S, F> Executor for Arc<OnThreads<T, U, S, F>>
where
    T: Send + 'static,
    U: Send + 'static,
    S: Fn(&U) -> usize + Send + Sync + 'static,
    F: Fn(T) -> Result<U> + Send + Sync + 'static,
{
    fn chunk_size(&self, depth: usize) -> usize {
        // Three chunks a worker: one running, one queued, and one waiting to be collected.
        let share = depth / self.queue.workers() / 3;
        self.items_in(CHUNK_NANOS).min(share).max(1)
    }

    fn at_once(&self) -> usize {
        self.queue.workers()
    }

    fn grow(&mut self, buffer: &mut Controller, is_full: bool) -> bool {
        is_full && buffer.deepen(buffer.depth().saturating_mul(2))
    }

    fn start_worker(&mut self) {
        if self.threads.as_ref().is_some_and(Threads::is_pool_of_parent) {
            return self.queue.fail(pool_of_parent);
        }
        let (stage, mut worker) = (self.clone(), Worker::new(self.queue.clone()));
        let job = move || {
            let Some((chunk, room)) = worker.take(stage.items_in(2 * CHUNK_NANOS)) else {
                return false;
            };
            if let Some(rest) = stage.run(chunk, room) {
                (0..stage.queue.give_back(rest)).for_each(|_| stage.clone().start_worker());
            }
            true
        };
        match &self.threads {
            Some(threads) => threads.submit(job),
            None => self.pool.submit(job),
        }
    }
}

impl<T, U, S: Fn(&U) -> usize, F: Fn(T) -> Result<U>> OnThreads<T, U, S, F> {
    fn items_in(&self, nanos: u64) -> usize {
        (nanos / self.nanos_per_item.load(Relaxed)).clamp(1, MOST_IN_A_CHUNK) as usize
    }

    fn is_cancelled(&self) -> bool {
        self.queue.is_cancelled() || self.pool.is_closed()
    }

    /// Maps a chunk and publishes the outputs. If it proves far slower than expected, or its outputs
    /// come to `room` bytes, stops early and returns the rest, for all workers to share.
    fn run(&self, Chunk { first, mut items }: Chunk<T>, room: u64) -> Option<Chunk<T>> {
        let mut outputs = Vec::with_capacity(items.len());
        // Reading the clock costs some 25 ns, so for quick items it is not read after each.
        let stride = self.items_in(16_000).min(32);
        let limit = Duration::from_nanos(4 * CHUNK_NANOS);
        let (began, mut took, mut bytes) = (Instant::now(), Duration::ZERO, 0);
        let mut map = || {
            while !items.is_empty() && took < limit && bytes < room {
                for _ in 0..stride {
                    let Some(item) = items.pop_front() else { break };
                    if self.is_cancelled() {
                        items.clear();
                        break;
                    }
                    let output = (self.f)(item)?;
                    bytes += counted((self.size_of)(&output));
                    outputs.push(output);
                    if bytes >= room {
                        break;
                    }
                }
                took = began.elapsed();
            }
            Ok(())
        };
        let failure = self.counters.work(|| catch_panic(&mut map)).flatten().err();
        if self.is_cancelled() {
            return None;
        }
        let count = outputs.len() as u64;
        if let Some(cost) = (took.as_nanos() as u64).checked_div(count) {
            let before = self.nanos_per_item.load(Relaxed);
            // A rise counts at once, because chunks that are too long do the more harm.
            self.nanos_per_item.store(cost.max((before + cost) / 2).max(1), Relaxed);
        }
        let unfinished = failure.is_none() && !items.is_empty();
        self.queue.publish(first, Done { items: outputs, failure }, bytes);
        unfinished.then_some(Chunk { first: first + count, items })
    }
}
