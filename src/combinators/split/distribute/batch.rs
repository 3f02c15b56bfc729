//! What a user chooses of the steps.

use std::ops::Range;

/// The samples in a step of [`distribute`](crate::Pipeline::distribute), over all ranks, with its further
/// choices. A plain number serves in its place.
///
/// ```
/// use batchline::prelude::*;
///
/// let steps = sampler::sequential(8).distribute(GlobalBatch::new(4).lanes(2).skip_steps(0..1));
/// assert_eq!(steps.blocking().next().unwrap()?.samples(), [4, 6, 5, 7]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct GlobalBatch {
    pub(super) size: usize,
    pub(super) lanes: Option<usize>,
    pub(super) is_uneven: bool,
    pub(super) skipped: Vec<Range<u64>>,
}

impl GlobalBatch {
    /// Steps of `size` samples, up to 2^24. A resume may change it to any multiple of the lanes.
    pub fn new(size: usize) -> Self {
        Self { size, lanes: None, is_uneven: false, skipped: Vec::new() }
    }

    /// Sets the number of lanes, which must divide the size. The steps then hold the same samples on any
    /// number of ranks from the start, and up to this many ranks can work with no sample made twice.
    pub fn lanes(self, lanes: usize) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    /// Ends each rank after its last real sample, with no vote. That suits evaluation, and any loop
    /// with no collective in it.
    pub fn uneven(self) -> Self {
        Self { is_uneven: true, ..self }
    }

    /// Leaves out the steps with these [numbers](crate::Step::number), such as those before a spike in the
    /// loss. Later steps keep their numbers and their samples. A resume may add ranges.
    ///
    /// Each [`epoch`](crate::Pipeline::epoch) counts its steps from 0, so in a loop over epochs the ranges hold in each.
    pub fn skip_steps(mut self, numbers: Range<u64>) -> Self {
        self.skipped.push(numbers);
        self
    }

    /// How many of the first `steps` are not skipped.
    pub(super) fn kept_of(&self, steps: u64) -> u64 {
        let mut skipped = self.skipped.clone();
        skipped.sort_by_key(|range| range.start);
        let (mut kept, mut next) = (steps, 0);
        for range in skipped {
            let (start, end) = (range.start.max(next), range.end.min(steps));
            (kept, next) = (kept - end.saturating_sub(start), next.max(end));
        }
        kept
    }
}

impl From<usize> for GlobalBatch {
    fn from(size: usize) -> Self {
        Self::new(size)
    }
}
