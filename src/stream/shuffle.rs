//! `shuffle`: a seeded permutation of each window.

use super::adapter::{adapter, or_panic};
use super::window::{Arrange, EachWindow, Windows};
use crate::error::{Result, positive};
use crate::stage::Context;

/// What the keys of shuffle windows are made for.
pub(crate) const PURPOSE: &str = "shuffle";

adapter! {
    /// The stream of [`shuffle`](super::BatchStreamExt::shuffle) and `try_shuffle`.
    Shuffle<S>(Windows<S::Item, S::Item, EachWindow<Shuffler>>) -> S::Item
}

#[track_caller]
pub(super) fn shuffling<T>(size: usize, seed: u64) -> Windows<T, T, EachWindow<Shuffler>> {
    or_panic(check(size));
    Windows::new(size, EachWindow::new(Shuffler, Context::plain(seed, PURPOSE)))
}

pub(crate) fn check(size: usize) -> Result<()> {
    positive("the shuffle window", size)
}

pub(super) struct Shuffler;

impl<T> Arrange<T> for Shuffler {
    type Out = T;

    fn arrange(&mut self, mut items: Vec<T>, context: &Context, number: u64) -> Result<Vec<T>> {
        context.rng(number).shuffle(&mut items);
        Ok(items)
    }
}
