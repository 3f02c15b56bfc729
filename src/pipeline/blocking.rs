//! A pipeline as an iterator, for synchronous trainers.

use std::cell::RefCell;

use crate::error::{BoxError, Origin, Result};
use crate::pipeline::checkpoint::folder::CheckpointFolder;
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

    /// See [`Pipeline::save_to`].
    pub fn save_to(&self, folder: &CheckpointFolder) -> Result<()> {
        self.0.save_to(folder)
    }

    /// See [`Pipeline::next_voted`].
    pub fn next_voted<E: Into<BoxError>>(
        &mut self,
        sum: impl FnOnce(&mut [u64]) -> Result<(), E>,
    ) -> Option<Result<T>> {
        wait(self.0.next_voted(async move |counts| sum(counts)))
    }

    /// See [`Pipeline::global_real`].
    pub fn global_real(&self) -> Option<u64> {
        self.0.global_real()
    }

    /// See [`Pipeline::records_of_step`].
    pub fn records_of_step(&self, number: u64) -> Result<Vec<Origin>> {
        wait(self.0.records_of_step(number))
    }

    /// See [`Pipeline::next_by_vote`].
    pub fn next_by_vote(&mut self, all: impl FnMut(bool) -> bool) -> Option<Result<T>> {
        let all = RefCell::new(all);
        wait(self.0.next_by_vote(async |mine| all.borrow_mut()(mine)))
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
