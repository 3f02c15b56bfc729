//! `batch_by_tokens`: batches whose padded size stays within a budget.

use futures::Stream;

use super::Fallible;
use super::adapter::{Adapter, adapter};
use super::batch::{Batcher, Batching, Measure, TryCollector};
use super::budget::Budget;
use crate::error::Result;

adapter! {
    /// The stream of [`batch_by_tokens`](super::BatchStreamExt::batch_by_tokens).
    BatchByTokens<S, F>(Batching<S::Item, Vec<S::Item>, Vec<S::Item>, Length<F, false>>) -> Vec<S::Item>
    where F: FnMut(&S::Item) -> usize
}

adapter! {
    /// The stream of [`try_batch_by_tokens`](super::BatchStreamExt::try_batch_by_tokens).
    TryBatchByTokens<S, T, E, F>(Batching<S::Item, Result<Vec<T>, E>, TryCollector<T, E>, Length<F, true>>) -> Result<Vec<T>, E>
    where S::Item: Fallible<Ok = T, Err = E>, F: FnMut(&T) -> usize
}

impl<S: Stream, F> BatchByTokens<S, F> {
    #[track_caller]
    pub(super) fn new(input: S, budget: Budget, len: F) -> Self {
        Self { inner: Adapter::new(input, Batcher::plain(budget, true, Length(len))) }
    }
}

impl<S: Stream, T, E, F> TryBatchByTokens<S, T, E, F> {
    #[track_caller]
    pub(super) fn new(input: S, budget: Budget, len: F) -> Self {
        Self { inner: Adapter::new(input, Batcher::plain(budget, true, Length(len))) }
    }
}

struct Length<F, const TRY: bool>(F);

impl<T, F: FnMut(&T) -> usize> Measure<T> for Length<F, false> {
    #[inline]
    fn measure(&mut self, item: &mut T) -> Result<usize> {
        Ok((self.0)(item))
    }
}

impl<R: Fallible, F: FnMut(&R::Ok) -> usize> Measure<R> for Length<F, true> {
    #[inline]
    fn measure(&mut self, item: &mut R) -> Result<usize> {
        Ok(item.good().map_or(0, &mut self.0))
    }
}
