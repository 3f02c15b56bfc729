//! A pipeline's own forms of the methods that other traits give any stream of results.

use std::convert::identity;

use crate::pipeline::Pipeline;
use crate::pipeline::operators::window::LARGE;
use crate::pipeline::plan::Description;
use crate::stream::budget::Budget;
use crate::stream::concurrency::PrefetchDepth;
use crate::stream::shuffle;

/// # The names that streams of results use
///
/// A pipeline is a stream of results, so [`BatchStreamExt`](crate::BatchStreamExt) and `futures` have
/// methods of these names for it. Theirs give a plain stream, and these keep the checkpoint. Every stage of
/// a pipeline passes bad records on, so most of these are only other names.
///
/// ```
/// use batchline::prelude::*;
///
/// let build = || sampler::sequential(5).try_batch(2);
/// let mut first = build().blocking();
/// assert_eq!(first.next().unwrap()?, [0, 1]);
/// assert_eq!(build().resume(first.checkpoint()?).blocking().next().unwrap()?, [2, 3]);
/// # Ok::<(), batchline::Error>(())
/// ```
impl<T: Send + 'static> Pipeline<T> {
    /// Shuffles each window by `seed`, in place of the pipeline's own, and in a new order every epoch.
    /// Unlike [`shuffle`](Self::shuffle), it does not make readers shuffle their files.
    pub fn try_shuffle(self, size: usize, seed: u64) -> Self {
        let stage = Description::ordered("try_shuffle", format_args!("{size}, seed={seed}"));
        let stage =
            Description { seed: Some((seed, shuffle::PURPOSE)), keeps_items: true, ..stage };
        self.windows(
            stage.checked(shuffle::check(size)),
            size,
            LARGE,
            identity,
            |mut items, _, rng| {
                rng.shuffle(&mut items);
                Ok(items)
            },
        )
    }

    /// The same as [`sort_pool`](Self::sort_pool).
    pub fn try_sort_pool<K, F>(self, size: usize, key: F) -> Self
    where
        K: Ord,
        F: Fn(&T) -> K + Send + Sync + 'static,
    {
        self.sort_pool(size, key)
    }

    /// The same as [`batch`](Self::batch).
    pub fn try_batch(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch(size)
    }

    /// The same as [`batch`](Self::batch).
    pub fn chunks(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch(size)
    }

    /// The same as [`batch`](Self::batch).
    pub fn try_chunks(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch(size)
    }

    /// The same as [`batch_drop_last`](Self::batch_drop_last).
    pub fn try_batch_drop_last(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch_drop_last(size)
    }

    /// The same as [`batch_by_tokens`](Self::batch_by_tokens).
    pub fn try_batch_by_tokens<F>(self, budget: impl Into<Budget>, len: F) -> Pipeline<Vec<T>>
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        self.batch_by_tokens(budget, len)
    }

    /// The same as [`prefetch`](Self::prefetch).
    pub fn try_prefetch(self, items: impl Into<PrefetchDepth>) -> Self {
        self.prefetch(items)
    }

    /// The same as [`prefetch_bytes`](Self::prefetch_bytes).
    pub fn try_prefetch_bytes<F>(self, bytes: usize, size: F) -> Self
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        self.prefetch_bytes(bytes, size)
    }
}
