//! `sort_pool`: a stable sort of each window.

use futures::Stream;

use super::adapter::{Adapter, adapter, or_panic};
use super::window::{Arrange, EachWindow, Windows};
use crate::error::{Result, positive};
use crate::stage::Context;

adapter! {
    /// The stream of [`sort_pool`](super::BatchStreamExt::sort_pool).
    SortPool<S, F>(Windows<S::Item, S::Item, EachWindow<Sorter<F, false>>>) -> S::Item
    where F: SortKey<S::Item>
}

adapter! {
    /// The stream of [`try_sort_pool`](super::BatchStreamExt::try_sort_pool).
    TrySortPool<S, F>(Windows<S::Item, S::Item, EachWindow<Sorter<F, true>>>) -> S::Item
    where S::Item: super::Fallible, F: SortKey<<S::Item as super::Fallible>::Ok>
}

impl<S: Stream, F> SortPool<S, F> {
    #[track_caller]
    pub(super) fn new(input: S, size: usize, key: F) -> Self {
        Self { inner: Adapter::new(input, sorting(size, Sorter(key))) }
    }
}

impl<S: Stream, F> TrySortPool<S, F> {
    #[track_caller]
    pub(super) fn new(input: S, size: usize, key: F) -> Self {
        Self { inner: Adapter::new(input, sorting(size, Sorter(key))) }
    }
}

#[track_caller]
fn sorting<T, A>(size: usize, sorter: A) -> Windows<T, T, EachWindow<A>> {
    or_panic(check(size));
    Windows::new(size, EachWindow::new(sorter, Context::plain(0, "")))
}

pub(crate) fn check(size: usize) -> Result<()> {
    positive("the pool size", size)
}

/// A closure that gives a sort key, with the key's type left out of the stream's.
pub trait SortKey<T> {
    type Key: Ord;

    fn key(&mut self, item: &T) -> Self::Key;
}

impl<T, K: Ord, F: FnMut(&T) -> K> SortKey<T> for F {
    type Key = K;

    fn key(&mut self, item: &T) -> K {
        self(item)
    }
}

struct Sorter<F, const TRY: bool>(F);

impl<T, F: SortKey<T>> Arrange<T> for Sorter<F, false> {
    type Out = T;

    fn arrange(&mut self, mut items: Vec<T>, _: &Context, _: u64) -> Result<Vec<T>> {
        items.sort_by_cached_key(|item| self.0.key(item));
        Ok(items)
    }
}

impl<R: super::Fallible, F: SortKey<R::Ok>> Arrange<R> for Sorter<F, true> {
    type Out = R;

    fn arrange(&mut self, mut items: Vec<R>, _: &Context, _: u64) -> Result<Vec<R>> {
        // An error has no key, and `None` sorts first.
        items.sort_by_cached_key(|item| item.good().map(|item| self.0.key(item)));
        Ok(items)
    }
}
