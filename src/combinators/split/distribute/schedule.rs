//! The global batch and the skipped steps of one opening, by a step's number. Only a replay changes them in mid-run.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::combinators::split::slots;
use crate::error::{Error, Result, require};
use crate::pipeline::checkpoint::{StepsState, What};
use crate::pipeline::ranks::Replica;
use crate::pipeline::run::{Changes, Start};

pub(super) struct Schedule {
    /// The program's batch, for steps of which the run's changes say nothing.
    size: usize,
    batches: Changes<usize>,
    skipped: Changes<Vec<Range<u64>>>,
    replica: Replica,
    lanes: usize,
}

impl Schedule {
    pub fn open(start: &Start, size: usize) -> Self {
        Self {
            size,
            batches: start
                .changes(|what| if let What::Batch(size) = what { Some(*size) } else { None }),
            skipped: start
                .changes(|what| if let What::Skip(all) = what { Some(all.clone()) } else { None }),
            replica: start.handle.run.replica,
            lanes: start.handle.input(0).lanes(),
        }
    }

    pub fn batch(&self, number: u64) -> usize {
        self.batches.at(number).map_or(self.size, |(_, size)| *size)
    }

    pub fn has_batch_after(&self, number: u64) -> bool {
        self.batches.after(number).next().is_some()
    }

    /// The first step from `number` on that the ranges which hold there do not skip.
    pub fn next_kept(&self, mut number: u64) -> u64 {
        let Some((_, all)) = self.skipped.at(number) else { return number };
        while let Some(range) = all.iter().find(|range| range.contains(&number)) {
            number = range.end;
        }
        number
    }

    /// In a step of `batch`, this rank's slots, and how many each lane has.
    pub fn slots(&self, batch: usize) -> (Range<usize>, usize) {
        (slots::run(self.replica, batch), batch / self.lanes)
    }

    /// The lanes in which this rank has slots at `saved` or later.
    pub fn lanes_from(&self, saved: &StepsState) -> Result<BTreeSet<usize>> {
        let (world, count) = (self.replica.world_size(), self.lanes);
        let lanes_of = |batch: usize| {
            let (own, each) = self.slots(batch);
            own.start / each..own.end.div_ceil(each)
        };
        let mut lanes = BTreeSet::new();
        for size in self
            .batches
            .after(saved.number)
            .map(|(_, size)| *size)
            .chain([self.batch(saved.number)])
        {
            let fits = size >= world && size.is_multiple_of(count);
            require!(
                fits,
                "{world} ranks with {count} lanes cannot share the global batch of {size} that the run had"
            )?;
            lanes.extend(lanes_of(size));
        }
        // A lane that is missing would start over. That is right only if its rank had given nothing.
        let is_known =
            |lane: &usize| saved.lanes.contains_key(lane) || lanes_of(saved.batch).contains(lane);
        match saved.batch < count || lanes.iter().all(is_known) {
            true => Ok(lanes),
            false => Err(Error::checkpoint(
                "another global batch gives this rank slots in other lanes: resume from the checkpoints of all \
                 ranks, through `CheckpointFolder::load` or `Checkpoint::merge`",
            )),
        }
    }
}
