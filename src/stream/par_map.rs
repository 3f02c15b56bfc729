//! `par_map`: a closure on blocking threads, fed in chunks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::Stream;

use super::adapter::{Adapter, adapter, or_panic};
use super::board::{Board, Chunk, Done, OUTPUT_BYTES, OutputLimit, Shift};
use super::bytes::{Sizing, by_type, counted};
use super::concurrency::{Concurrency, Workers};
use super::limits::{Depth, default_limit};
use super::parallel::{Crew, Intake, Parallel};
use super::pool::Pool;
use super::threads::Threads;
use crate::error::{Result, catch_panic};
use crate::stats::counters::{Counters, Role};
use crate::stats::gauge::Meter;
use crate::system::cores::cores;

/// The work in one chunk: long enough to hide a hand-over, short enough to share out evenly.
const CHUNK_NANOS: u64 = 1_000_000;
const MOST_IN_A_CHUNK: u64 = 1024;
/// How much finished and queued work the stage aims to hold.
const HORIZON: Duration = Duration::from_millis(16);
/// The items that a worker needs to stay busy, however large they are.
const LEAST: usize = 2;

adapter! {
    /// The stream of [`par_map`](super::BatchStreamExt::par_map) and its other forms.
    ParMap<S, U>(Parallel<S::Item, U>) -> U
}

impl<S: Stream<Item: Send + 'static>, U: Send + 'static> ParMap<S, U> {
    #[track_caller]
    pub(super) fn new(
        input: S,
        workers: Workers,
        ordered: bool,
        f: impl Fn(S::Item) -> U + Send + Sync + 'static,
    ) -> Self {
        or_panic(workers.check());
        let plan = CpuPlan::new::<S::Item, U>(&workers, ordered);
        let operator = plan.start(
            Pool::new(workers.concurrency.workers.unwrap_or_else(cores)),
            Arc::default(),
            by_type(),
            move |item| Ok(f(item)),
        );
        Self { inner: Adapter::new(input, operator) }
    }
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
        Self {
            workers: workers.clone(),
            ordered,
            each: default_limit::<T>().min(default_limit::<U>()),
        }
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
        let workers = asked.unwrap_or(pool.budget());
        // Large items fill memory, so `Auto` holds few until it is seen to need more.
        let (enough, most) = (workers.saturating_mul(LEAST), workers.saturating_mul(self.each));
        let flexible =
            || Depth::between(if asked.is_some() { enough } else { 2 }, most.max(enough), HORIZON);
        let depth = in_flight.map_or_else(|| flexible().deepening_to(enough), Depth::fixed);
        counters.declare(if threads.is_some() { Role::OwnThreads } else { Role::Cpu });
        let Sizing { inputs, output: weigh, input_limit, output_limit: bytes } = sizing;
        let limits = (Intake::new(inputs, input_limit, LEAST), OutputLimit { least: LEAST, bytes });
        let (intake, limit) = in_flight.is_none().then_some(limits).unzip();
        let meter = Some(Meter::new(counters.clone()));
        let board = Arc::new(Board::new(workers, self.ordered, limit, meter));
        // Until an item has been timed, each is a chunk of its own.
        let nanos_per_item = AtomicU64::new(CHUNK_NANOS);
        let crew = Arc::new(Team {
            board: board.clone(),
            pool,
            threads,
            counters,
            nanos_per_item,
            output_bytes: 0.into(),
            weigh,
            f,
        });
        Parallel::new(board, crew, depth, intake)
    }
}

struct Team<T, U, W, F> {
    board: Arc<Board<T, U>>,
    pool: Arc<Pool>,
    /// They do the work in place of the pool, which still says when to stop.
    threads: Option<Threads>,
    counters: Arc<Counters>,
    nanos_per_item: AtomicU64,
    /// The size of a recent output, which sizes the chunks. The board counts what is held.
    output_bytes: AtomicU64,
    weigh: W,
    f: F,
}

impl<T, U, W, F> Crew for Arc<Team<T, U, W, F>>
where
    T: Send + 'static,
    U: Send + 'static,
    W: Fn(&U) -> usize + Send + Sync + 'static,
    F: Fn(T) -> Result<U> + Send + Sync + 'static,
{
    fn chunk_size(&self, depth: usize) -> usize {
        // Three chunks a worker: one running, one queued, and one waiting to be collected.
        let share = depth / self.board.workers() / 3;
        self.items_in(CHUNK_NANOS).min(share).max(1)
    }

    fn most(&self) -> usize {
        let bytes = OUTPUT_BYTES.saturating_mul(self.board.workers() as u64);
        let items = bytes.checked_div(self.output_bytes.load(Relaxed));
        items.and_then(|items| items.try_into().ok()).unwrap_or(usize::MAX)
    }

    fn at_once(&self) -> usize {
        self.board.workers()
    }

    fn hurry(&mut self, depth: usize, is_full: bool) -> usize {
        if is_full { depth.saturating_mul(2) } else { 0 }
    }

    fn hire(&mut self) {
        let (workers, mut shift) = (self.clone(), Shift::new(self.board.clone()));
        let job = move || {
            let Some((chunk, room)) = shift.take(workers.items_in(2 * CHUNK_NANOS)) else {
                return false;
            };
            if let Some(rest) = workers.run(chunk, room) {
                (0..workers.board.give_back(rest)).for_each(|_| workers.clone().hire());
            }
            true
        };
        match &self.threads {
            Some(threads) => threads.submit(job),
            None => self.pool.submit(job),
        }
    }
}

impl<T, U, W: Fn(&U) -> usize, F: Fn(T) -> Result<U>> Team<T, U, W, F> {
    fn items_in(&self, nanos: u64) -> usize {
        (nanos / self.nanos_per_item.load(Relaxed)).clamp(1, MOST_IN_A_CHUNK) as usize
    }

    fn is_cancelled(&self) -> bool {
        self.board.is_cancelled() || self.pool.is_closed()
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
                    bytes += counted((self.weigh)(&output));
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
        self.output_bytes.store(bytes / count.max(1), Relaxed);
        let unfinished = failure.is_none() && !items.is_empty();
        self.board.publish(first, Done { items: outputs, failure }, bytes);
        unfinished.then_some(Chunk { first: first + count, items })
    }
}
