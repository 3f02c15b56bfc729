//! The extension trait that holds the combinators and their docs.

use futures::Stream;

use super::batch::{Unit, batching};
use super::batch_by_tokens::Length;
use super::budget::Budget;
use super::buffer::Controller;
use super::bytes::known_bytes;
use super::concurrency::{Concurrency, PrefetchDepth, Workers};
use super::map_async::on_tasks;
use super::par_map::on_threads;
use super::prefetch::weight;
use super::shuffle::shuffling;
use super::sort_pool::{Sorter, sorting};
use super::staged::WithErrors;
use super::{
    Batch, BatchByTokens, MapAsync, ParMap, Prefetch, Shuffle, SortPool, Staged, TryBatch,
    TryBatchByTokens, TrySortPool,
};
use crate::error::BoxError;
use crate::stage::Stage;

/// Shuffling, sorting, batching and parallel work for any [`Stream`].
///
/// The `try_` forms are for streams of `Result`. An error does not end the stream: it takes a slot
/// like any item, and comes out at a place that never depends on timing.
///
/// `par_map`, `map_async`, `prefetch` and a [`Budget::max_wait`] must be polled inside a tokio
/// runtime, always the same one. The others need no runtime.
///
/// A [`Pipeline`](crate::Pipeline) is a stream too. It has its own form of each of these methods, which
/// keeps its checkpoint.
///
/// # Panics
///
/// A plain stream has no place for an error, so a size or concurrency of zero panics in the call
/// that gives it. A panic on a worker or task is raised again in the consumer, after the items
/// before it. A [`Pipeline`](crate::Pipeline) reports both as errors instead.
///
/// ```
/// use batchline::prelude::*;
/// use futures::{StreamExt, stream};
///
/// # #[tokio::main] async fn main() {
/// let squares = stream::iter(0..5).par_map(2, |n| n * n).batch(3);
/// assert_eq!(squares.collect::<Vec<_>>().await, [vec![0, 1, 4], vec![9, 16]]);
/// # }
/// ```
pub trait BatchStreamExt: Stream + Sized {
    /// Shuffles each run of `size` consecutive items. The order depends only on `seed`.
    ///
    /// The first item leaves when the first window is full. The next window fills as this one
    /// drains, so no more than `size` items are held.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, executor::block_on, stream};
    /// let mut items: Vec<_> = block_on(stream::iter(0..8).shuffle(4, 42).collect());
    /// assert_ne!(items, [0, 1, 2, 3, 4, 5, 6, 7]);
    /// items.chunks_mut(4).for_each(|window| window.sort());
    /// assert_eq!(items, [0, 1, 2, 3, 4, 5, 6, 7]);
    /// ```
    #[track_caller]
    fn shuffle(self, size: usize, seed: u64) -> Shuffle<Self> {
        Shuffle::new(self, shuffling(size, seed))
    }

    /// [`shuffle`](Self::shuffle) for results. An error goes where the item in its slot would have.
    #[track_caller]
    fn try_shuffle<T, E>(self, size: usize, seed: u64) -> Shuffle<Self>
    where
        Self: Stream<Item = Result<T, E>>,
    {
        Shuffle::new(self, shuffling(size, seed))
    }

    /// Sorts each run of `size` consecutive items by `key`, keeping the order of equals, so that
    /// neighbours have similar lengths and need little padding.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, executor::block_on, stream};
    /// let sorted = stream::iter([3, 1, 2, 1, 5, 4, 0]).sort_pool(3, |&len| len);
    /// assert_eq!(block_on(sorted.collect::<Vec<_>>()), [1, 2, 3, 1, 4, 5, 0]);
    /// ```
    #[track_caller]
    fn sort_pool<K, F>(self, size: usize, key: F) -> SortPool<Self, F>
    where
        K: Ord,
        F: FnMut(&Self::Item) -> K,
    {
        SortPool::new(self, sorting(size, Sorter(key)))
    }

    /// [`sort_pool`](Self::sort_pool) for results. Errors come first in their pool.
    #[track_caller]
    fn try_sort_pool<T, E, K, F>(self, size: usize, key: F) -> TrySortPool<Self, F>
    where
        Self: Stream<Item = Result<T, E>>,
        K: Ord,
        F: FnMut(&T) -> K,
    {
        TrySortPool::new(self, sorting(size, Sorter(key)))
    }

    /// Gathers `size` consecutive items at a time. The last batch may be shorter; none is empty.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, executor::block_on, stream};
    /// let batches: Vec<_> = block_on(stream::iter(0..5).batch(2).collect());
    /// assert_eq!(batches, [vec![0, 1], vec![2, 3], vec![4]]);
    /// ```
    #[track_caller]
    fn batch(self, size: usize) -> Batch<Self> {
        Batch::new(self, batching(Budget::items(size), true, Unit))
    }

    /// [`batch`](Self::batch) without a short last batch.
    #[track_caller]
    fn batch_drop_last(self, size: usize) -> Batch<Self> {
        Batch::new(self, batching(Budget::items(size), false, Unit))
    }

    /// [`batch`](Self::batch) for results. An error shortens its batch, and comes just before it.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, executor::block_on, stream};
    /// let batches = stream::iter([Ok(0), Err("bad"), Ok(2), Ok(3)]).try_batch(3);
    /// assert_eq!(block_on(batches.collect::<Vec<_>>()), [Err("bad"), Ok(vec![0, 2]), Ok(vec![3])]);
    /// ```
    #[track_caller]
    fn try_batch<T, E>(self, size: usize) -> TryBatch<Self, T, E>
    where
        Self: Stream<Item = Result<T, E>>,
    {
        TryBatch::new(self, batching(Budget::items(size), true, Unit))
    }

    /// [`try_batch`](Self::try_batch) without a last batch of fewer than `size` slots. The errors
    /// in those slots still come out.
    #[track_caller]
    fn try_batch_drop_last<T, E>(self, size: usize) -> TryBatch<Self, T, E>
    where
        Self: Stream<Item = Result<T, E>>,
    {
        TryBatch::new(self, batching(Budget::items(size), false, Unit))
    }

    /// Gathers consecutive items for as long as their number times the longest `len` fits the
    /// budget. An item that is over the budget by itself is a batch of one.
    ///
    /// A batch leaves when no further item could fit, when the next does not, or after the
    /// budget's [`max_wait`](Budget::max_wait).
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, executor::block_on, stream};
    /// let batches = stream::iter([10, 10, 10, 70]).batch_by_tokens(100, |&len| len);
    /// assert_eq!(block_on(batches.collect::<Vec<_>>()), [vec![10, 10, 10], vec![70]]);
    /// ```
    #[track_caller]
    fn batch_by_tokens<F>(self, budget: impl Into<Budget>, len: F) -> BatchByTokens<Self, F>
    where
        F: FnMut(&Self::Item) -> usize,
    {
        BatchByTokens::new(self, batching(budget.into(), true, Length(len)))
    }

    /// [`batch_by_tokens`](Self::batch_by_tokens) for results. An error takes the slot of an empty
    /// item, and comes just before its batch.
    #[track_caller]
    fn try_batch_by_tokens<T, E, F>(
        self,
        budget: impl Into<Budget>,
        len: F,
    ) -> TryBatchByTokens<Self, T, E, F>
    where
        Self: Stream<Item = Result<T, E>>,
        F: FnMut(&T) -> usize,
    {
        TryBatchByTokens::new(self, batching(budget.into(), true, Length(len)))
    }

    /// Maps items on tokio's blocking threads, and keeps their order.
    ///
    /// Items travel in chunks sized from their measured cost, so even very cheap ones are worth
    /// sending. Work that was handed out goes on while the consumer is busy, and dropping the
    /// stream stops each worker after its current item. A paused tokio clock stands still while a
    /// worker runs. [`Concurrency::in_flight`] says how many items the stage holds.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, stream};
    /// # #[tokio::main] async fn main() {
    /// let squares: Vec<u64> = stream::iter(0..4).par_map(Auto, |n| n * n).collect().await;
    /// assert_eq!(squares, [0, 1, 4, 9]);
    /// # }
    /// ```
    #[track_caller]
    fn par_map<U, F>(self, workers: impl Into<Workers>, f: F) -> ParMap<Self, U>
    where
        Self::Item: Send + 'static,
        U: Send + 'static,
        F: Fn(Self::Item) -> U + Send + Sync + 'static,
    {
        ParMap::new(self, on_threads(workers.into(), true, f))
    }

    /// [`par_map`](Self::par_map) in the order of completion.
    #[track_caller]
    fn par_map_unordered<U, F>(self, workers: impl Into<Workers>, f: F) -> ParMap<Self, U>
    where
        Self::Item: Send + 'static,
        U: Send + 'static,
        F: Fn(Self::Item) -> U + Send + Sync + 'static,
    {
        ParMap::new(self, on_threads(workers.into(), false, f))
    }

    /// [`par_map`](Self::par_map) for results. An error keeps its place and is not given to `f`.
    #[track_caller]
    fn try_par_map<T, E, U, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> ParMap<Self, Result<U, E>>
    where
        Self: Stream<Item = Result<T, E>>,
        T: Send + 'static,
        E: Send + 'static,
        U: Send + 'static,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.par_map(workers, move |item| item.and_then(&f))
    }

    /// [`try_par_map`](Self::try_par_map) in the order of completion.
    #[track_caller]
    fn try_par_map_unordered<T, E, U, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> ParMap<Self, Result<U, E>>
    where
        Self: Stream<Item = Result<T, E>>,
        T: Send + 'static,
        E: Send + 'static,
        U: Send + 'static,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.par_map_unordered(workers, move |item| item.and_then(&f))
    }

    /// Maps items through futures, several at once, and keeps their order.
    ///
    /// Unlike those under `buffered`, the futures run on tasks, so they go on while the consumer
    /// is busy and their timeouts mean what they say. Dropping the stream aborts them.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, stream}; use tokio::time::{Duration, Instant, sleep};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let began = Instant::now();
    /// let replies = stream::iter([30, 20, 10]).map_async(3, async |ms| {
    ///     sleep(Duration::from_millis(ms)).await;
    ///     ms
    /// });
    /// assert_eq!(replies.collect::<Vec<_>>().await, [30, 20, 10]);
    /// assert_eq!(began.elapsed(), Duration::from_millis(30));
    /// # }
    /// ```
    #[track_caller]
    fn map_async<Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> MapAsync<Self, Fut::Output>
    where
        Self::Item: Send + 'static,
        Fut: Future<Output: Send + 'static> + Send + 'static,
        F: Fn(Self::Item) -> Fut + Send + Sync + 'static,
    {
        MapAsync::new(self, on_tasks(concurrency.into(), true, f))
    }

    /// [`map_async`](Self::map_async) in the order of completion.
    #[track_caller]
    fn map_async_unordered<Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> MapAsync<Self, Fut::Output>
    where
        Self::Item: Send + 'static,
        Fut: Future<Output: Send + 'static> + Send + 'static,
        F: Fn(Self::Item) -> Fut + Send + Sync + 'static,
    {
        MapAsync::new(self, on_tasks(concurrency.into(), false, f))
    }

    /// [`map_async`](Self::map_async) for results. An error keeps its place and is not given to `f`.
    #[track_caller]
    fn try_map_async<T, E, U, Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> MapAsync<Self, Result<U, E>>
    where
        Self: Stream<Item = Result<T, E>>,
        T: Send + 'static,
        E: Send + 'static,
        U: Send + 'static,
        Fut: Future<Output = Result<U, E>> + Send + 'static,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.map_async(concurrency, move |item| await_ok(item.map(&f)))
    }

    /// [`try_map_async`](Self::try_map_async) in the order of completion.
    #[track_caller]
    fn try_map_async_unordered<T, E, U, Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> MapAsync<Self, Result<U, E>>
    where
        Self: Stream<Item = Result<T, E>>,
        T: Send + 'static,
        E: Send + 'static,
        U: Send + 'static,
        Fut: Future<Output = Result<U, E>> + Send + 'static,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.map_async_unordered(concurrency, move |item| await_ok(item.map(&f)))
    }

    /// Reads up to `items` ahead on a task, from the first poll on.
    ///
    /// Dropping the stream returns at once; the runtime then drops the input.
    ///
    /// ```
    /// # use batchline::prelude::*; use futures::{StreamExt, stream}; use tokio::time::{Duration, Instant, sleep};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let (second, began) = (Duration::from_secs(1), Instant::now());
    /// let reads = stream::iter(0..10).then(move |_| sleep(second)).prefetch(2);
    /// reads.for_each(|()| sleep(second)).await;
    /// assert_eq!(began.elapsed(), 11 * second); // and not 20
    /// # }
    /// ```
    #[track_caller]
    fn prefetch(self, items: impl Into<PrefetchDepth>) -> Prefetch<Self::Item>
    where
        Self: Send + 'static,
        Self::Item: Send,
    {
        let items = items.into();
        Prefetch::new(self, items, Controller::prefetch::<Self::Item>(items, 1, None), known_bytes)
    }

    /// [`prefetch`](Self::prefetch) for results. An error takes one slot.
    #[track_caller]
    fn try_prefetch<T, E>(self, items: impl Into<PrefetchDepth>) -> Prefetch<Result<T, E>>
    where
        Self: Stream<Item = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
    {
        self.prefetch(items)
    }

    /// Reads ahead for as long as the items held, measured by `size`, come to less than `bytes`.
    ///
    /// An item's size is only known once it has been read, so the last one can pass the limit.
    #[track_caller]
    fn prefetch_bytes<F>(self, bytes: usize, size: F) -> Prefetch<Self::Item>
    where
        Self: Send + 'static,
        Self::Item: Send,
        F: Fn(&Self::Item) -> usize + Send + 'static,
    {
        let size = move |item: &_| weight::<Self::Item>(size(item));
        Prefetch::new(self, bytes.into(), Controller::fixed_bytes(bytes), size)
    }

    /// [`prefetch_bytes`](Self::prefetch_bytes) for results. An error counts as an empty item.
    #[track_caller]
    fn try_prefetch_bytes<T, E, F>(self, bytes: usize, size: F) -> Prefetch<Result<T, E>>
    where
        Self: Stream<Item = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Send + 'static,
        F: Fn(&T) -> usize + Send + 'static,
    {
        self.prefetch_bytes(bytes, move |item| item.as_ref().map_or(0, &size))
    }

    /// Runs a [`Stage`] of your own, as [`Pipeline::stage`](crate::Pipeline::stage) does, without checkpoints.
    fn stage<G: Stage<Self::Item>>(self, stage: G) -> Staged<Self, Self::Item, G::Out, G> {
        Staged::new(self, WithErrors::open(stage, Ok))
    }

    /// [`stage`](Self::stage) for results. The stage gets the good items, and errors pass it by.
    fn try_stage<T, E, G>(self, stage: G) -> Staged<Self, T, G::Out, G>
    where
        Self: Stream<Item = Result<T, E>>,
        E: Into<BoxError>,
        G: Stage<T>,
    {
        Staged::new(self, WithErrors::open(stage, |item: Self::Item| item.map_err(Into::into)))
    }
}

impl<S: Stream> BatchStreamExt for S {}

async fn await_ok<U, E>(call: Result<impl Future<Output = Result<U, E>>, E>) -> Result<U, E> {
    call?.await
}
