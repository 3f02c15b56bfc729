//! The live counters behind [`Stats`](crate::Stats).

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::Span;

use super::gauge::Gauge;
use super::left_out::LeftOut;
use super::recording::{Place, Recording};
use crate::system::sync::lock;

/// A sum that any thread may add to.
#[derive(Debug, Default)]
pub(crate) struct Total(AtomicU64);

impl Total {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn add_time(&self, time: Duration) {
        self.add(time.as_nanos() as u64);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.get())
    }
}

/// One stage's counts, over every time that it was opened in a run.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub name: Arc<str>,
    pub recording: Option<Recording>,
    /// What sort of buffer it has, once it is open.
    pub role: OnceLock<Role>,
    pub gauge: Gauge,
    /// When its queue last woke a consumer.
    pub served: Mutex<Option<tokio::time::Instant>>,
    /// How many work at once in one opening.
    pub workers: AtomicUsize,
    /// If it works on the samples of batches, the size of the last batch that was weighed, and the
    /// samples in the last.
    pub batch_bytes: AtomicUsize,
    pub samples: AtomicUsize,
    pub errors: Total,
    pub skipped: Total,
    pub dropped: Total,
    pub fillers: Total,
    pub truncated: Total,
    pub busy: Total,
    pub items: Tally,
    pub left_out: OnceLock<Vec<LeftOut>>,
    /// For each input of a mix.
    pub sources: Vec<SourceCounters>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Cpu,
    OwnThreads,
    Async,
    Queue,
    Window,
}

impl Counters {
    /// Says what buffer the stage has.
    pub fn declare(&self, role: Role) {
        self.role.get_or_init(|| role);
    }

    /// The span of one piece of this stage's work.
    pub fn span(&self) -> Span {
        tracing::debug_span!(target: "batchline", "stage", stage = &*self.name)
    }

    /// Does a piece of this stage's work on this thread, and counts its time.
    pub fn work<R>(&self, work: impl FnOnce() -> R) -> R {
        let (_inside, began) = (self.span().entered(), Instant::now());
        let result = work();
        let took = began.elapsed();
        self.busy.add_time(took);
        self.record(Place::here, began, took);
        result
    }

    pub fn record(&self, place: fn() -> Place, began: Instant, took: Duration) {
        if let Some(recording) = &self.recording {
            recording.add(&self.name, place(), began, took);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct SourceCounters {
    pub name: Arc<str>,
    pub items: Tally,
    pub tokens: Tally,
    pub passes: AtomicU64,
}

/// A sum that is added to for every item. Each writer has a cell, since a shared atomic add would
/// cost 8 ns an item.
#[derive(Debug, Default)]
pub(crate) struct Tally(Arc<Mutex<Cells>>);

#[derive(Debug, Default)]
struct Cells {
    all: Vec<Arc<Cell>>,
    /// Those whose writers have gone.
    free: Vec<Arc<Cell>>,
}

/// A count with one writer, on a cache line of its own.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Cell(AtomicU64);

impl Tally {
    pub fn get(&self) -> u64 {
        lock(&self.0).all.iter().map(|cell| cell.0.load(Relaxed)).sum()
    }

    /// A new writer, which goes on with the cell of one that has gone if there is any.
    pub fn writer(&self) -> ItemCount {
        let mut cells = lock(&self.0);
        let cell = cells.free.pop().unwrap_or_else(|| cells.all.push_mut(Arc::default()).clone());
        ItemCount { count: cell.0.load(Relaxed), cell, of: self.0.clone() }
    }
}

/// Counts the items of one opening of a stage.
pub(crate) struct ItemCount {
    count: u64,
    cell: Arc<Cell>,
    of: Arc<Mutex<Cells>>,
}

impl Drop for ItemCount {
    fn drop(&mut self) {
        lock(&self.of).free.push(self.cell.clone());
    }
}

impl ItemCount {
    #[inline]
    pub fn add(&mut self, items: usize) {
        self.count += items as u64;
        self.cell.0.store(self.count, Relaxed);
    }
}

/// Times the calls of an inline closure: each of the slow ones, and a sample of the quick ones.
#[derive(Default)]
pub(crate) struct Stopwatch {
    untimed: u32,
    stride: u32,
}

impl Stopwatch {
    /// Odd, so that the sample does not fall in step with batches.
    const STRIDE: u32 = 509;
    const SLOW: Duration = Duration::from_micros(10);

    /// Whether the last call that was timed was quick.
    #[inline]
    pub fn is_quick(&self) -> bool {
        self.stride > 0
    }

    #[inline]
    pub fn time<R>(&mut self, counters: &Counters, call: impl FnOnce() -> R) -> R {
        self.time_many(counters, 1, call)
    }

    /// Times `count` calls that are made together.
    #[inline]
    pub fn time_many<R>(
        &mut self,
        counters: &Counters,
        count: usize,
        calls: impl FnOnce() -> R,
    ) -> R {
        let count = count as u32;
        let began = (count > 0 && self.untimed + count > self.stride)
            .then(|| (Instant::now(), Instant::now()));
        let result = calls();
        match began {
            Some(began) => self.record(counters, count, began),
            None => self.untimed += count,
        }
        result
    }

    #[cold]
    fn record(&mut self, counters: &Counters, count: u32, (before, began): (Instant, Instant)) {
        // Reading the clock can take longer than the call, so its cost is taken off.
        let took = began.elapsed().saturating_sub(began - before) / count;
        counters.busy.add_time(took * (self.untimed + count));
        if took >= Self::SLOW {
            counters.record(Place::here, began, took * count);
        }
        self.untimed = 0;
        // Step by step, since slow work has quick calls too, such as that which ends an iterator.
        let longer = (4 * self.stride + 2).min(Self::STRIDE - 1);
        self.stride = if took < Self::SLOW { longer } else { 0 };
    }
}
