//! What a pipeline's stages mean for its ranks and their checkpoints.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::pipeline::plan::Description;
use crate::pipeline::ranks::Replica;

/// How a stage divides its input among the ranks.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub lanes: Option<usize>,
    /// The size of the batches that it must cut into equal shares.
    pub batch: Option<usize>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// All ranks end at one step, or never.
    Together,
    Uneven,
    Vote,
    /// Each rank decides where its own steps end.
    Apart,
    /// They would end unevenly, and the user has not said so.
    Unplanned,
}

/// Whether a stage that comes after a split keeps the ranks in step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// One output for each input.
    Even,
    /// Likewise, but it can make a bad record of one.
    MayFail,
    /// One good output for each good input, with bad records of its own in between.
    AddsErrors,
    /// It drops bad records.
    Skips,
    /// One output for so many inputs.
    Batches(usize),
    /// It acts on the end of an input.
    Restarts,
    /// What it does depends on this rank's own items.
    Own,
}

/// Whose checkpoints a rank needs, if it is not to continue from its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sharing {
    Any,
    All,
    /// No others will do, because of the stage with this name.
    Own(String),
    /// No others will do, because each rank is at a place of its own on a timeline.
    Apart,
}

/// Whether each stage has a split upstream.
pub(crate) fn after_split(stages: &[Description]) -> Vec<bool> {
    let mut after = Vec::with_capacity(stages.len());
    for (at, stage) in stages.iter().enumerate() {
        let is_split = |back: &usize| after[at - back] || stages[at - back].split.is_some();
        after.push(stage.inputs.iter().any(is_split));
    }
    after
}

fn splits(stages: &[Description]) -> impl Iterator<Item = Split> {
    stages.iter().filter_map(|stage| stage.split)
}

pub(crate) fn is_uneven(stages: &[Description]) -> bool {
    splits(stages).any(|split| split.end != End::Together)
}

pub(crate) fn needs_vote(stages: &[Description]) -> bool {
    splits(stages).any(|split| split.end == End::Vote)
}

pub(crate) fn sharing(stages: &[Description]) -> Sharing {
    if stages.iter().any(|stage| stage.split.is_some_and(|split| split.end == End::Apart)) {
        return Sharing::Apart;
    }
    let (uneven, mut may_fail, mut adds_errors) = (is_uneven(stages), false, false);
    let mut differs = uneven || splits(stages).any(|split| split.lanes.is_some());
    for (stage, _) in stages.iter().zip(after_split(stages)).filter(|(_, after)| *after) {
        match stage.pace {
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

/// Refuses a split of data that is split already.
pub(crate) fn check_first_split(upstream: &[Description]) -> Result<()> {
    match upstream.iter().find(|stage| stage.split.is_some()) {
        Some(first) => Err(Error::setup(format!(
            "\"{}\" has split the data among the ranks already: split it once",
            first.name
        ))),
        None => Ok(()),
    }
}

impl Split {
    /// What keeps this split from running on `replica`'s world.
    pub fn problem(&self, replica: Replica) -> Option<String> {
        let world = replica.world_size();
        match (self.lanes, self.batch) {
            (Some(lanes), _) if !lanes.is_multiple_of(world) => Some(format!(
                "{world} ranks cannot share {lanes} lanes: run on a number of ranks that divides {lanes}, \
                 or start afresh with a multiple of {world} lanes"
            )),
            (_, Some(size)) if !size.is_multiple_of(world) => Some(format!(
                "{world} ranks cannot have equal shares of a batch of {size}: run on a number of ranks \
                 that divides {size}, or start afresh with `Tail::Uneven`"
            )),
            _ if self.end == End::Unplanned && world > 1 => Some(
                "these lanes end at different steps, which would hang a collective: put `repeat()` before \
                 them and count steps, or choose `Lanes::uneven` or `Lanes::voted`"
                    .into(),
            ),
            _ => None,
        }
    }
}
