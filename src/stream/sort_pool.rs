//! `sort_pool`: a stable sort of each window.

use super::adapter::{adapter, or_panic};
use super::window::{Arrange, EachWindow, Windows};
use crate::error::{Result, positive};
use crate::stage::Context;

adapter! {
    /// The stream of [`sort_pool`](super::BatchStreamExt::sort_pool).
    SortPool<S, F>(Windows<S::Item, S::Item, EachWindow<Sorter<F, false>>>) -> S::Item,
    for<K> where F: FnMut(&S::Item) -> K, K: Ord
}

adapter! {
    /// The stream of [`try_sort_pool`](super::BatchStreamExt::try_sort_pool).
    TrySortPool<S, F>(Windows<S::Item, S::Item, EachWindow<Sorter<F, true>>>) -> S::Item,
    for<T, E, K> where S: futures::Stream<Item = Result<T, E>>, F: FnMut(&T) -> K, K: Ord
}

#[track_caller]
pub(super) fn sorting<T, A>(size: usize, sorter: A) -> Windows<T, T, EachWindow<A>> {
    or_panic(check(size));
    Windows::new(size, EachWindow::new(sorter, Context::plain(0, "")))
}

pub(crate) fn check(size: usize) -> Result<()> {
    positive("the pool size", size)
}

pub(super) struct Sorter<F, const TRY: bool>(pub F);

impl<T, K: Ord, F: FnMut(&T) -> K> Arrange<T> for Sorter<F, false> {
    type Out = T;

    fn arrange(&mut self, mut items: Vec<T>, _: &Context, _: u64) -> Result<Vec<T>> {
        items.sort_by_cached_key(&mut self.0);
        Ok(items)
    }
}

impl<T, E, K: Ord, F: FnMut(&T) -> K> Arrange<Result<T, E>> for Sorter<F, true> {
    type Out = Result<T, E>;

    fn arrange(&mut self, mut all: Vec<Self::Out>, _: &Context, _: u64) -> Result<Vec<Self::Out>> {
        // An error has no key, and `None` sorts first.
        all.sort_by_cached_key(|item| item.as_ref().ok().map(&mut self.0));
        Ok(all)
    }
}
