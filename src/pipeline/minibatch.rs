//! Batches that know where they lie on a timeline.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A stretch of a timeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) epoch: u64,
    pub(crate) ends_sweep: bool,
    pub(crate) ends_epoch: bool,
}

/// One rank's data for one step of a [`Timeline`](crate::sampler::Timeline), with its place there.
///
/// The data can be empty, when all the step's sequences went to other ranks.
///
/// ```
/// use batchline::prelude::*;
///
/// let timeline = sampler::Timeline::new([3, 1, 2]);
/// let last = timeline.minibatches(4).blocking().last().unwrap()?;
/// assert_eq!((last.data(), last.positions(), last.ends_epoch()), (&vec![2], 4..6, true));
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Minibatch<D> {
    pub(crate) data: D,
    pub(crate) stretch: Stretch,
}

impl<D> Minibatch<D> {
    /// This rank's data.
    pub fn data(&self) -> &D {
        &self.data
    }

    /// [`data`](Self::data), with no copy.
    pub fn into_data(self) -> D {
        self.data
    }

    /// The samples of all ranks that this step covers. The end is the position to
    /// [`seek`](crate::sampler::Timeline::seek) to for the next.
    pub fn positions(&self) -> Range<u64> {
        self.stretch.start..self.stretch.end
    }

    /// The timeline's epoch that it belongs to.
    pub fn epoch(&self) -> u64 {
        self.stretch.epoch
    }

    /// Whether a full pass over the data ends in this step.
    pub fn ends_sweep(&self) -> bool {
        self.stretch.ends_sweep
    }

    /// Whether it is the last step of its epoch. A step that fails as a whole is an error, which has
    /// no flags, so a loop that skips errors should watch [`epoch`](Self::epoch).
    pub fn ends_epoch(&self) -> bool {
        self.stretch.ends_epoch
    }

    /// Other data at the same place.
    pub fn map<U>(self, f: impl FnOnce(D) -> U) -> Minibatch<U> {
        Minibatch { data: f(self.data), stretch: self.stretch }
    }

    /// [`map`](Self::map) with a closure that can fail.
    pub fn try_map<U, E>(self, f: impl FnOnce(D) -> Result<U, E>) -> Result<Minibatch<U>, E> {
        Ok(Minibatch { data: f(self.data)?, stretch: self.stretch })
    }
}

/// A `Vec` of samples, or a [`Minibatch`] of one. It cannot be implemented elsewhere.
///
/// Stages on the samples of a batch take either, and a minibatch keeps its place and flags.
pub trait SampleBatch: Sized + Send + 'static {
    /// What it holds.
    type Sample: Send + 'static;
    /// The same kind of batch with `D` in place of its `Vec`: `D` itself, or `Minibatch<D>`.
    type With<D: Send + 'static>: Send + 'static;

    #[doc(hidden)]
    fn take_apart(self) -> (Vec<Self::Sample>, Stretch);

    #[doc(hidden)]
    fn put_together<D: Send + 'static>(data: D, stretch: Stretch) -> Self::With<D>;
}

impl<T: Send + 'static> SampleBatch for Vec<T> {
    type Sample = T;
    type With<D: Send + 'static> = D;

    fn take_apart(self) -> (Self, Stretch) {
        (self, Stretch::default())
    }

    fn put_together<D: Send + 'static>(data: D, _: Stretch) -> D {
        data
    }
}

impl<T: Send + 'static> SampleBatch for Minibatch<Vec<T>> {
    type Sample = T;
    type With<D: Send + 'static> = Minibatch<D>;

    fn take_apart(self) -> (Vec<T>, Stretch) {
        (self.data, self.stretch)
    }

    fn put_together<D: Send + 'static>(data: D, stretch: Stretch) -> Minibatch<D> {
        Minibatch { data, stretch }
    }
}
