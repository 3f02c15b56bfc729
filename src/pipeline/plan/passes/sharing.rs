//! What a pipeline's stages mean for its ranks and their checkpoints.

use crate::error::{Error, Result, require};
use crate::pipeline::checkpoint::Sharing;
use crate::pipeline::plan::info::{End, Pace, Split, StageInfo};

/// Whether each stage has a split upstream.
pub(crate) fn after_split(stages: &[StageInfo]) -> Vec<bool> {
    let mut after = Vec::with_capacity(stages.len());
    for (at, stage) in stages.iter().enumerate() {
        let is_split = |back: &usize| after[at - back] || stages[at - back].ranks.split.is_some();
        after.push(stage.inputs.iter().any(is_split));
    }
    after
}

pub(crate) fn splits(stages: &[StageInfo]) -> impl Iterator<Item = Split> {
    stages.iter().filter_map(|stage| stage.ranks.split)
}

pub(crate) fn is_uneven(stages: &[StageInfo]) -> bool {
    splits(stages).any(|split| split.end != End::Together)
}

/// Whether a rank whose data has ended can go on with fillers.
pub(crate) fn can_fill(stages: &[StageInfo]) -> bool {
    splits(stages).next().is_some() && splits(stages).all(|split| split.end == End::Vote)
}

pub(crate) fn sharing(stages: &[StageInfo]) -> Sharing {
    if splits(stages).any(|split| split.end == End::Apart) {
        return Sharing::Apart;
    }
    let (uneven, mut may_fail, mut adds_errors) = (is_uneven(stages), false, false);
    let mut differs = uneven
        || stages.iter().any(|stage| {
            // Every rank reads the only lane of a `distribute`.
            stage.lanes().is_some_and(|lanes| lanes > 1 || stage.ranks.distribution.is_none())
        });
    for (stage, _) in stages.iter().zip(after_split(stages)).filter(|(_, after)| *after) {
        match stage.ranks.pace {
            Pace::Own => return Sharing::Own(stage.name.to_string()),
            Pace::Restarts if uneven => return Sharing::Own(stage.name.to_string()),
            Pace::MayFail => may_fail = true,
            Pace::AddsErrors => adds_errors = true,
            // A rank that skips an item of its own gets ahead, which only a merge can see.
            Pace::Skips => (differs, adds_errors) = (differs || may_fail, false),
            // One whose added bad records take slots falls behind.
            Pace::Batches(_) => (differs, adds_errors) = (differs || adds_errors, may_fail),
            Pace::Even | Pace::Restarts => {}
        }
    }
    if differs { Sharing::All } else { Sharing::Any }
}

impl StageInfo {
    /// It splits the data of the stages `upstream` among the ranks, which only one stage may do.
    pub fn splitting(mut self, split: Split, upstream: &[Self]) -> Self {
        self.ranks.split = Some(split);
        let Some(Self { name, .. }) = upstream.iter().find(|up| up.ranks.split.is_some()) else {
            return self;
        };
        let twice = format!("\"{name}\" has split the data among the ranks already: split it once");
        self.checked(Err(Error::setup(twice)))
    }
}

impl Split {
    /// Refuses a number of ranks that it cannot run on.
    pub fn check(&self, world: usize) -> Result<()> {
        let (lanes, size) = (self.lanes.unwrap_or(world), self.batch.unwrap_or(world));
        require!(
            lanes.is_multiple_of(world),
            "{world} ranks cannot share {lanes} lanes: run on a number of ranks that divides {lanes}, \
             or start afresh with a multiple of {world} lanes"
        )?;
        require!(
            size.is_multiple_of(world),
            "{world} ranks cannot have equal shares of a batch of {size}: run on a number of ranks \
             that divides {size}, or start afresh with `Tail::Uneven`"
        )?;
        require!(
            self.end != End::Unplanned || world == 1,
            "these lanes end at different steps, which would hang a collective: put `repeat()` before \
             them and count steps, or choose `Lanes::uneven` or `Lanes::voted`"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn the_stages_after_the_split_decide_whose_checkpoints_are_needed() {
        let dealt = || sampler::sequential(9).filter(|_| true).deal(Tail::Drop);
        assert_eq!(sharing(dealt().map(|n| n).batch(2).stages()), Sharing::Any);
        assert_eq!(sharing(dealt().try_map(u8::try_from).skip_errors(1).stages()), Sharing::All);
        assert_eq!(sharing(dealt().shuffle(2).stages()), Sharing::Own("shuffle".into()));
    }
}
