//! The size of every buffer between stages.
//!
//! Each has a [`Controller`], which moves its [`Limit`] while the stream runs. This file has the
//! settings for each kind of buffer. A `budget` is the buffer's share of the pipeline's.
//! The buffers of readers are in `files` and `backlog`.

mod backlog;
mod controller;
mod files;
mod gaps;
mod limit;

use std::time::Duration;

pub(crate) use self::backlog::{Backlog, Backlogs, FileId, Waiting};
pub(crate) use self::controller::Controller;
pub(crate) use self::files::{Ahead, REQUESTS, files_at_a_time};
pub(super) use self::gaps::Gaps;
pub(crate) use self::limit::{Amount, Limit};
use super::bytes::{ByteLimit, counted};
use super::concurrency::PrefetchDepth;
use super::flow::BULK;

/// The items that a queue or a worker needs to stay busy, however large they are.
const LEAST: usize = 2;
/// What a queue holds if it is deep only because its items were quick.
const QUEUE_BYTES: u64 = 16 << 20;
/// What an `Auto` prefetch may hold to bridge gaps, when there is no budget.
const GAP_BYTES: u64 = 1 << 30;
/// The inputs that a worker may have waiting.
const INPUT_BYTES: usize = 4 << 20;
/// The outputs that a worker may have finished. More would leave the processor's cache.
pub(super) const OUTPUT_BYTES: usize = 1 << 20;

/// The most items that a buffer may hold for one worker when the user has set no limit.
///
/// A type with no destructor owns no heap memory, so its size is known and more of it may wait.
/// That matters because such items are the ones cheap enough for a hand-over to dominate.
pub(crate) fn default_limit<T>() -> usize {
    match std::mem::needs_drop::<T>() {
        true => 1024,
        false => ((1 << 20) / size_of::<T>().max(1)).clamp(1, 4096),
    }
}

impl Controller {
    /// For a buffer of this many items, whatever their size.
    pub fn fixed(items: usize) -> Self {
        Self::new(Limit { items, least: items, ..Limit::NONE })
    }

    /// For a buffer that takes items until they come to this size.
    pub fn fixed_bytes(bytes: usize) -> Self {
        Self::new(Limit { bytes: counted(bytes), ..Limit::NONE })
    }

    /// For a `prefetch` in each of `lanes`.
    pub fn prefetch<T>(depth: PrefetchDepth, lanes: usize, budget: Option<ByteLimit>) -> Self {
        if let PrefetchDepth(Some(items)) = depth {
            return Self::fixed(items);
        }
        // That outlasts another thread's turn on a core. Lanes are taken in strict turn, so each
        // must also outlast the pauses of the others.
        let horizon = Duration::from_millis(if lanes > 1 { 32 } else { 8 });
        let budget = budget.unwrap_or(ByteLimit::of(GAP_BYTES));
        let limit = Limit { items: LEAST, least: LEAST, bytes: QUEUE_BYTES, budget };
        let most = default_limit::<T>().max(LEAST);
        Self { horizon, most, greatest_least: most, ..Self::new(limit) }
    }

    /// For the queue at the end of a pipeline, or of each of its `lanes`, that has no `prefetch` there.
    pub fn read_ahead<T>(lanes: usize, may_be_large: bool, budget: Option<ByteLimit>) -> Self {
        let whole = if may_be_large { LEAST } else { default_limit::<T>() };
        // Lanes share it, or their items would leave the processor's cache before they are taken.
        let most = (whole / lanes).max(whole.min(BULK)).max(LEAST);
        let (bytes, horizon) =
            (QUEUE_BYTES / lanes.min(16) as u64, Duration::from_millis(lanes as u64));
        let budget = budget.unwrap_or(ByteLimit::NONE);
        let limit = Limit { items: LEAST, least: LEAST, bytes, budget };
        Self { horizon, most, defers_to_batcher: true, ..Self::new(limit) }
    }

    /// For the items in flight in a CPU stage, which holds up to `each` for a worker.
    pub fn cpu(
        workers: usize,
        is_auto: bool,
        each: usize,
        chunk_time: Duration,
        budget: ByteLimit,
    ) -> Self {
        let greatest_least = workers.saturating_mul(LEAST);
        let horizon = Duration::from_millis(16).max(4 * chunk_time);
        let most = workers.saturating_mul(each.max(LEAST));
        // Large items fill memory, so `Auto` holds few until it is seen to need more.
        let least = if is_auto { LEAST } else { greatest_least };
        let limit = Limit { items: least, least, ..Limit::each(workers, 1, INPUT_BYTES, budget) };
        Self { horizon, most, greatest_least, defers_to_batcher: true, ..Self::new(limit) }
    }

    /// For the items in flight in an async stage, whose calls each take up to `bulk`.
    pub fn asynchronous(workers: usize, bulk: usize, budget: ByteLimit) -> Self {
        let mut limit = Limit::each(workers, bulk, INPUT_BYTES, budget);
        limit.items = limit.least.saturating_mul(2);
        Self { defers_to_batcher: true, ..Self::new(limit) }
    }
}

impl Limit {
    /// So many `bytes` for each of a stage's workers, whose calls each take up to `bulk` items.
    pub fn each(workers: usize, bulk: usize, bytes: usize, budget: ByteLimit) -> Self {
        let least = workers.saturating_mul(bulk).saturating_mul(LEAST);
        Self { items: usize::MAX, least, bytes: counted(bytes.saturating_mul(workers)), budget }
    }
}
