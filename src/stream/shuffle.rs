//! `shuffle`: a seeded permutation of each window.

use futures::Stream;

use super::adapter::{Adapter, adapter, or_panic};
use super::window::{Arrange, Arranged, Windows};
use crate::error::{Result, positive};
use crate::random::rng::Key;

/// What the keys of shuffle windows are made for.
pub(crate) const PURPOSE: &str = "shuffle";

adapter! {
    /// The stream of [`shuffle`](super::BatchStreamExt::shuffle) and `try_shuffle`.
    Shuffle<S>(Windows<S::Item, S::Item, Shuffler>) -> S::Item
}

impl<S: Stream> Shuffle<S> {
    #[track_caller]
    pub(super) fn new(input: S, size: usize, seed: u64) -> Self {
        or_panic(check(size));
        let shuffler = Shuffler { key: Key::new(seed, 0, PURPOSE, 0), window: 0 };
        Self { inner: Adapter::new(input, Windows::new(size, shuffler)) }
    }
}

pub(crate) fn check(size: usize) -> Result<()> {
    positive("the shuffle window", size)
}

struct Shuffler {
    key: Key,
    window: u64,
}

impl<T> Arrange<T> for Shuffler {
    type Out = T;

    fn arrange(&mut self, mut items: Vec<T>) -> Arranged<T> {
        self.key.rng(self.window).shuffle(&mut items);
        self.window += 1;
        Arranged::Now(Ok(items))
    }
}
