//! What the ranks learn of each other in a vote, through a collective of the trainer's.

use crate::error::{Result, require};
use crate::pipeline::ranks::Replica;

/// What a rank has for the next step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Has {
    /// With its real samples, if it is one step of `distribute`.
    Item(Option<usize>),
    Filler,
    /// Its data has ended, and it has no filler. That is a failure if another rank has an item.
    Nothing,
    Failure,
}

#[derive(Clone, Copy)]
pub(crate) struct Ballot {
    pub has: Has,
    pub replica: Replica,
    /// The steps that it has made.
    pub steps: u64,
}

/// What all ranks have. Each of them gets the same.
#[derive(Default)]
pub(crate) struct Tally {
    pub any_item: bool,
    /// Some or all of the ranks that have failed.
    pub failed: Vec<usize>,
    /// The step's real samples, if that is known.
    pub real: Option<u64>,
}

/// The numbers that come before the flags of the ranks.
const TOTALS: usize = 6;
/// A number holds two flags for each of so many ranks, so that a collective on `f64` is exact too.
const FLAGS: usize = 16;

impl Ballot {
    /// As numbers for an all-reduce that adds.
    pub fn counts(&self) -> Vec<u64> {
        let (rank, steps) = (self.replica.rank(), self.steps % 1024);
        let item = if let Has::Item(real) = self.has { Some(real) } else { None };
        let [has_item, is_uncounted] = [item.is_some(), item == Some(None)].map(u64::from);
        let real = item.flatten().unwrap_or(0) as u64;
        let totals: [u64; TOTALS] = [1, steps, steps * steps, has_item, is_uncounted, real];
        let flags = u64::from(self.has == Has::Failure) | u64::from(self.has == Has::Nothing) << 1;
        let mut counts = Vec::from(totals);
        counts.resize(TOTALS + self.replica.world_size().div_ceil(FLAGS), 0);
        counts[TOTALS + rank / FLAGS] = flags << (rank % FLAGS * 2);
        counts
    }

    /// From the sums of all ranks' [`counts`](Self::counts).
    pub fn tally(&self, sums: &[u64]) -> Result<Tally> {
        let (totals, flags) = sums.split_first_chunk::<TOTALS>().expect("none was taken away");
        let ([ranks, steps, squares, items, uncounted, real], world) =
            (*totals, self.replica.world_size());
        require!(
            ranks == world as u64,
            "the vote counts {ranks} ranks, and the pipeline has {world}: add the counts over the data-parallel ranks"
        )?;
        // Only equal numbers have no variance.
        require!(
            ranks.checked_mul(squares) == steps.checked_mul(steps),
            "the ranks are at different steps: resume all from one checkpoint, and read every step through the vote"
        )?;
        let failing = if items > 0 { 0b11 } else { 0b01 };
        let is_flagged = |rank: &usize| flags[rank / FLAGS] >> (rank % FLAGS * 2) & failing != 0;
        let failed = (0..world).filter(is_flagged).collect();
        Ok(Tally { any_item: items > 0, failed, real: (uncounted == 0).then_some(real) })
    }

    /// Through all-reduces of a truth value. One is enough while all ranks have items, or unless the
    /// run `goes_on` after the first has none.
    pub async fn tally_by(
        self,
        all: impl AsyncFnOnce(bool) -> bool + Clone,
        goes_on: bool,
    ) -> Tally {
        let has_item = matches!(self.has, Has::Item(_));
        if all.clone()(has_item).await && has_item {
            return Tally { any_item: true, ..Tally::default() };
        // A trainer that says no to everything is stopping all ranks.
        } else if !goes_on || !all.clone()(true).await {
            return Tally::default();
        }
        let any_item = !all.clone()(!has_item).await;
        let has_failed = self.has == Has::Failure || (any_item && self.has == Has::Nothing);
        if all.clone()(!has_failed).await {
            return Tally { any_item, ..Tally::default() };
        }
        // The lowest rank that has failed, bit by bit from the top.
        let mut lowest = 0;
        for bit in (0..usize::BITS - self.replica.world_size().leading_zeros()).rev() {
            let could_be = has_failed && self.replica.rank() >> bit == lowest << 1;
            lowest = lowest << 1 | usize::from(all.clone()(!could_be).await);
        }
        Tally { any_item, failed: vec![lowest], real: None }
    }
}
