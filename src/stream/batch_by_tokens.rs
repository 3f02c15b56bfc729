//! `batch_by_tokens`: batches whose padded size stays within a budget.

use super::adapter::adapter;
use super::batch::{Batching, Measure, TryBatching};
use crate::error::Result;

adapter! {
    /// The stream of [`batch_by_tokens`](super::BatchStreamExt::batch_by_tokens).
    BatchByTokens<S, F>(Batching<S::Item, Length<F, false>>) -> Vec<S::Item>
    where F: FnMut(&S::Item) -> usize
}

adapter! {
    /// The stream of [`try_batch_by_tokens`](super::BatchStreamExt::try_batch_by_tokens).
    TryBatchByTokens<S, T, E, F>(TryBatching<T, E, Length<F, true>>) -> Result<Vec<T>, E>
    where S: futures::Stream<Item = Result<T, E>>, F: FnMut(&T) -> usize
}

pub(super) struct Length<F, const TRY: bool>(pub F);

impl<T, F: FnMut(&T) -> usize> Measure<T> for Length<F, false> {
    #[inline]
    fn measure(&mut self, item: &mut T) -> Result<usize> {
        Ok((self.0)(item))
    }
}

impl<T, E, F: FnMut(&T) -> usize> Measure<Result<T, E>> for Length<F, true> {
    #[inline]
    fn measure(&mut self, item: &mut Result<T, E>) -> Result<usize> {
        Ok(item.as_ref().map_or(0, &mut self.0))
    }
}
