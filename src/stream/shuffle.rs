//! `shuffle`: a seeded permutation of each window.

use futures::Stream;

use super::adapter::{Adapter, adapter, or_panic};
use super::window::{Arrange, EachWindow, Windows};
use crate::error::{Result, positive};
use crate::stage::Context;

/// What the keys of shuffle windows are made for.
pub(crate) const PURPOSE: &str = "shuffle";

adapter! {
    /// The stream of [`shuffle`](super::BatchStreamExt::shuffle) and `try_shuffle`.
    Shuffle<S>(Windows<S::Item, S::Item, EachWindow<Shuffler>>) -> S::Item
}

impl<S: Stream> Shuffle<S> {
    #[track_caller]
    pub(super) fn new(input: S, size: usize, seed: u64) -> Self {
        or_panic(check(size));
        let shuffler = EachWindow::new(Shuffler, Context::plain(seed, PURPOSE));
        Self { inner: Adapter::new(input, Windows::new(size, shuffler)) }
    }
}

pub(crate) fn check(size: usize) -> Result<()> {
    positive("the shuffle window", size)
}

struct Shuffler;

impl<T> Arrange<T> for Shuffler {
    type Out = T;

    fn arrange(&mut self, mut items: Vec<T>, context: &Context, number: u64) -> Result<Vec<T>> {
        context.rng(number).shuffle(&mut items);
        Ok(items)
    }
}
