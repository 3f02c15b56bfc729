//! `par_map`: a closure on blocking threads, fed in chunks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::adapter::{adapter, or_panic};
use super::buffer::{Controller, Limit, OUTPUT_BYTES, default_limit};
use super::bytes::{Sizing, by_type};
use super::chunk::{Each, Limits, MapsChunks};
use super::concurrency::{Concurrency, Workers};
use super::latency::Latency;
use super::parallel::{Executor, Parallel};
use super::pool::Pool;
use super::threads::{Threads, pool_of_parent};
use super::work_queue::{Chunk, Done, WorkQueue, Worker};
use crate::error::catch_panic;
use crate::stats::counters::{Counters, Role};
use crate::stats::gauge::Meter;
use crate::system::cores::cores;
use crate::system::sync::lock;

const MOST_IN_A_CHUNK: u64 = 1024;
/// The quickest items for which a stage that starts with few workers takes more.
const SLOW: Duration = Duration::from_micros(200);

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
    plan.start(pool, Arc::default(), by_type(), Each(move |item| Ok(f(item))))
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
        // Longer chunks need more items.
        let chunks = workers.chunk_time.as_millis().clamp(1, 4) as usize;
        let each = chunks * default_limit::<T>().min(default_limit::<U>());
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
        f: impl MapsChunks<T, U>,
    ) -> Parallel<T, U> {
        let Workers {
            concurrency: Concurrency { workers: asked, in_flight },
            threads,
            first,
            chunk_time,
        } = self.workers.clone();
        let most = asked.unwrap_or(pool.budget);
        let workers = first.map_or(most, |first| first.min(most));
        counters.declare(if threads.is_some() { Role::OwnThreads } else { Role::Cpu });
        let Sizing { inputs, output: size_of, input_limit, output_limit } = sizing;
        let (buffer, outputs) = match in_flight {
            Some(items) => (Controller::fixed(items), Limit::NONE),
            None => (
                Controller::cpu(workers, asked.is_none(), self.each, chunk_time, input_limit),
                Limit::each(workers, 1, OUTPUT_BYTES, output_limit),
            ),
        };
        let meter = Some(Meter::new(counters.clone()));
        let queue = WorkQueue::new(workers, self.ordered, outputs, meter);
        // Until an item has been timed, each is a chunk of its own.
        let chunk_nanos = chunk_time.as_nanos() as u64;
        let nanos_per_item = AtomicU64::new(chunk_nanos);
        let latency = (workers < most).then(Mutex::default);
        let executor = OnThreads {
            queue: queue.clone(),
            pool,
            threads,
            counters,
            chunk_nanos,
            nanos_per_item,
            most,
            latency,
            size_of,
            f,
        };
        Parallel::new(queue, Arc::new(executor), buffer, inputs)
    }
}

struct OnThreads<T, U, S, F> {
    queue: Arc<WorkQueue<T, U>>,
    pool: Arc<Pool>,
    /// They do the work in place of the pool, which still says when to stop.
    threads: Option<Threads>,
    counters: Arc<Counters>,
    chunk_nanos: u64,
    nanos_per_item: AtomicU64,
    /// The workers that it may grow to. The latency is there if it starts with fewer.
    most: usize,
    latency: Option<Mutex<Latency>>,
    size_of: S,
    f: F,
}

impl<T, U, S, F> Executor for Arc<OnThreads<T, U, S, F>>
where
    T: Send + 'static,
    U: Send + 'static,
    S: Fn(&U) -> usize + Send + Sync + 'static,
    F: MapsChunks<T, U>,
{
    fn chunk_size(&self, depth: usize) -> usize {
        // Three chunks a worker: one running, one queued, and one waiting to be collected.
        let share = depth / self.queue.workers() / 3;
        self.items_in(self.chunk_nanos).min(share).max(1)
    }

    fn at_once(&self) -> usize {
        self.queue.workers()
    }

    fn grow(&mut self, buffer: &mut Controller, is_full: bool) -> bool {
        let (workers, latency) = (self.queue.workers(), self.latency.as_ref());
        if workers < self.most && latency.is_some_and(|it| lock(it).wants_more(workers, SLOW)) {
            (0..self.queue.double_workers(self.most)).for_each(|_| self.start_worker());
            // An `in_flight` that the user has set stays as it is.
            if self.queue.workers() > workers && buffer.limit.counts_bytes() {
                buffer.double();
                return true;
            }
        }
        is_full && buffer.deepen(buffer.depth().saturating_mul(2))
    }

    fn start_worker(&mut self) {
        if self.threads.as_ref().is_some_and(Threads::is_pool_of_parent) {
            return self.queue.fail(pool_of_parent);
        }
        let (stage, mut worker) = (self.clone(), Worker::new(self.queue.clone()));
        let job = move || {
            let Some((chunk, room)) = worker.take(stage.items_in(2 * stage.chunk_nanos)) else {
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

impl<T, U, S: Fn(&U) -> usize, F: MapsChunks<T, U>> OnThreads<T, U, S, F> {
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
        let limits = Limits {
            // Reading the clock costs some 25 ns, so for quick items it is not read after each.
            stride: self.items_in(16_000).min(32),
            time: Duration::from_nanos(4 * self.chunk_nanos),
            bytes: room,
            size_of: &self.size_of,
            is_cancelled: || self.is_cancelled(),
        };
        let (mut took, mut bytes) = (Duration::ZERO, 0);
        let began = self.latency.is_some().then(tokio::time::Instant::now);
        let map = || self.f.map(&mut items, &mut outputs, limits, (&mut took, &mut bytes));
        let failure = self.counters.work(|| catch_panic(map)).flatten().err();
        if self.is_cancelled() {
            return None;
        }
        let count = outputs.len() as u64;
        if let Some(cost) = (took.as_nanos() as u64).checked_div(count) {
            let before = self.nanos_per_item.load(Relaxed);
            // A rise counts at once, because chunks that are too long do the more harm.
            self.nanos_per_item.store(cost.max((before + cost) / 2).max(1), Relaxed);
        }
        if let Some((latency, began)) = self.latency.as_ref().zip(began) {
            // A closure that waited before its first item has a lock to contend for, which may have slowed the rest too.
            if began.elapsed() < took + took / 4 {
                lock(latency).add(count as u32, began, took);
            }
        }
        let unfinished = failure.is_none() && !items.is_empty();
        self.queue.publish(first, Done { items: outputs, failure }, bytes);
        unfinished.then_some(Chunk { first: first + count, items })
    }
}
