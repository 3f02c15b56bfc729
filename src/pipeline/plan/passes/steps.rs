//! What `distribute` leaves to the run: how many lanes it has, and how its ranks end.

use crate::error::{Result, require};
use crate::pipeline::checkpoint::Distributed;
use crate::pipeline::plan::info::{Distribution, End, Split, StageInfo};
use crate::pipeline::plan::length::Length;
use crate::pipeline::ranks::{MOST_LANES, gcd};

/// The lanes of every `distribute` among `stages`, on `world` ranks that resume from `saved`.
pub(crate) fn distributed(
    stages: &[StageInfo],
    world: impl FnOnce() -> usize,
    saved: Option<Distributed>,
) -> Option<Distributed> {
    let all = || stages.iter().filter_map(|stage| stage.ranks.distribution.as_deref());
    let batch = all().map(|it| it.batch as u128).reduce(gcd)? as usize;
    let usual = || match all().all(|it| it.is_of_indices) {
        true => 1,
        false => {
            (1..=world().min(MOST_LANES)).rfind(|&lanes| batch.is_multiple_of(lanes)).unwrap_or(1)
        }
    };
    let lanes = all().find_map(|it| it.lanes).or(saved.map(|saved| saved.lanes));
    Some(Distributed { lanes: lanes.unwrap_or_else(usual).clamp(1, MOST_LANES), batch })
}

/// The stages, with the split of each `distribute` filled in, or its fault.
pub(crate) fn resolved(
    stages: &[StageInfo],
    lanes: usize,
    world: usize,
    saved: Option<Distributed>,
) -> Vec<StageInfo> {
    let resolve = |stage: &StageInfo| {
        let Some(it) = &stage.ranks.distribution else { return stage.clone() };
        let split = Split { lanes: Some(lanes), batch: None, end: it.end(lanes, world) };
        stage.clone().with(|it| it.ranks.split = Some(split)).checked(it.check(lanes, world, saved))
    };
    stages.iter().map(resolve).collect()
}

impl Distribution {
    fn end(&self, lanes: usize, world: usize) -> End {
        match (self.longest)(lanes, 0) {
            Length::Endless => End::Together,
            _ if self.is_uneven => End::Uneven,
            // Every rank reads the only lane, and so sees its end.
            Length::Unknown if lanes > 1 && world > 1 => End::Vote,
            _ => End::Together,
        }
    }

    fn check(&self, lanes: usize, world: usize, saved: Option<Distributed>) -> Result<()> {
        let (batch, own) = (self.batch, self.lanes.unwrap_or(lanes));
        let then = saved.map_or(lanes, |saved| saved.lanes);
        require!(
            then == lanes,
            "the checkpoint has {then} lanes, and this pipeline has {lanes}: leave the lanes out, or start afresh"
        )?;
        require!(
            own == lanes,
            "it has {own} lanes, and another `distribute` has {lanes}: set them once"
        )?;
        require!(
            batch.is_multiple_of(lanes),
            "{lanes} lanes cannot have equal parts of a global batch of {batch}: use a multiple of {lanes}"
        )?;
        require!(
            world <= batch,
            "{world} ranks cannot share a global batch of {batch}: give each rank at least one sample"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn the_lanes_are_the_largest_divisor_of_the_batch_up_to_the_first_number_of_ranks() {
        let steps = lines("corpus").distribute(24);
        let lanes = |world, saved| distributed(steps.stages(), || world, saved).unwrap().lanes;
        assert_eq!([1, 5, 6, 23].map(|world| lanes(world, None)), [1, 4, 6, 12]);
        assert_eq!(lanes(8, Some(Distributed { lanes: 6, batch: 12 })), 6);
        let indices = sampler::random(99).filter(|n| n % 2 == 0).distribute(24);
        assert_eq!(distributed(indices.stages(), || 6, None).unwrap().lanes, 1);
    }
}
