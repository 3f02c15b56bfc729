//! A pipeline as an iterator, for synchronous trainers.

use crate::error::Result;
use crate::pipeline::{Checkpoint, Pipeline};
use crate::stats::Stats;
use crate::system::sync::wait;

/// The iterator of [`Pipeline::blocking`].
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Blocking<T>(pub(crate) Pipeline<T>);

impl<T: Send + 'static> Blocking<T> {
    /// See [`Pipeline::checkpoint`].
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.0.checkpoint()
    }

    /// See [`Pipeline::next_by_vote`].
    pub fn next_by_vote(&mut self, all: impl FnOnce(bool) -> bool) -> Option<Result<T>> {
        wait(self.0.next_by_vote(async move |mine| all(mine)))
    }

    /// See [`Pipeline::stats`].
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// See [`Pipeline::remaining`].
    pub fn remaining(&self) -> Option<u64> {
        self.0.remaining()
    }
}

impl<T: Send + 'static> Iterator for Blocking<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        wait(self.0.next())
    }
}

impl<T: Send + 'static> std::iter::FusedIterator for Blocking<T> {}
