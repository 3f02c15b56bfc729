//! The model of `distribute`: the global steps, and each rank's part of one.

use std::ops::Range;

use batchline::ErrorKind;

use crate::Case;
use crate::chance::{Lane, Lineage};
use crate::model::{End, model};
use crate::plan::Op;

/// What tells one bad record from another.
pub type Code = Option<u64>;

/// A good item of a lane.
#[derive(Clone)]
struct Sample {
    from: Lineage,
    /// After the stages that follow the split, or else which of them has failed it.
    value: Result<u64, (usize, Code)>,
}

struct Supply {
    items: std::vec::IntoIter<Result<Sample, Code>>,
    end: End,
}

/// The steps that are still to come.
pub struct Steps {
    lanes: Vec<Supply>,
    /// The number of the next.
    pub number: u64,
    /// The samples that pass all stages, of which any can fill a step that has none of its own.
    pub stand_ins: Vec<u64>,
    /// Whether a rank is sure to find one before it meets a failure.
    pub can_fill: bool,
    /// The items of the longest lane, with its bad records.
    pub longest: usize,
}

/// What all lanes give for one step.
pub struct GlobalStep {
    pub number: u64,
    /// Lane by lane.
    slots: Vec<Option<Sample>>,
    /// The bad records with their lanes, from the steps that were skipped before this one on.
    bad: Vec<(usize, Code)>,
    /// For each lane.
    failures: Vec<Option<ErrorKind>>,
}

/// One rank's part of a step.
pub struct Part {
    /// Those of its lanes, and then its samples that have failed, stage by stage.
    pub bad: Vec<Code>,
    pub samples: Vec<u64>,
    pub slots: usize,
    /// Whether any of those has an item, if only one that fails.
    pub has_items: bool,
    pub failure: Option<ErrorKind>,
}

impl Steps {
    /// Each of the stages `after` the split must make one output of each sample.
    pub fn new(case: &Case, count: usize, after: &[Op]) -> Self {
        let supply = |index| {
            let context = case.context(Lane { index, count });
            let up_to = |stages| model(&case.plan.then(&after[..stages]), context);
            let outputs = Vec::from_iter((0..=after.len()).map(up_to));
            let item = |at: usize| {
                let first = &outputs[0].items[at];
                let mut later = outputs[1..].iter().enumerate();
                let value = later.try_fold(first.value?, |_, (stage, output)| {
                    output.items[at].value.map_err(|code| (stage, code))
                });
                Ok(Sample { from: first.from, value })
            };
            let items = Vec::from_iter((0..outputs[0].items.len()).map(item));
            Supply { items: items.into_iter(), end: outputs[0].end }
        };
        let lanes = Vec::from_iter((0..count).map(supply));
        let samples = lanes.iter().flat_map(|lane| lane.items.as_slice()).flatten();
        let stand_ins = Vec::from_iter(samples.filter_map(|sample| sample.value.ok()));
        let may_fail =
            stand_ins.is_empty() || lanes.iter().any(|lane| matches!(lane.end, End::Failed(_)));
        let longest = lanes.iter().map(|lane| lane.items.len()).max().unwrap();
        Self { stand_ins, can_fill: after.is_empty() || !may_fail, longest, lanes, number: 0 }
    }

    /// The next step of a global `batch` that is not skipped, unless the model does not know it.
    /// Once the lanes have ended, the steps are empty.
    pub fn next(&mut self, batch: usize, skipped: &[Range<u64>]) -> Option<GlobalStep> {
        let (count, each) = (self.lanes.len(), batch / self.lanes.len());
        let (mut bad, mut failures) = (Vec::new(), vec![None; count]);
        loop {
            let mut slots = Vec::new();
            for (index, lane) in self.lanes.iter_mut().enumerate() {
                while slots.len() < (index + 1) * each {
                    match (lane.items.next(), lane.end) {
                        (Some(Ok(sample)), _) => slots.push(Some(sample)),
                        (Some(Err(code)), _) => bad.push((index, code)),
                        (None, End::Unknown) => return None,
                        (None, End::Finished) => slots.push(None),
                        (None, End::Failed(kind)) => {
                            failures[index] = Some(kind);
                            slots.push(None);
                        }
                    }
                }
            }
            let number = self.number;
            self.number += 1;
            if !skipped.iter().any(|range| range.contains(&number)) {
                return Some(GlobalStep { number, slots, bad, failures });
            } else if failures.iter().any(Option::is_some) {
                // The ranks of the other lanes are then at a later step.
                return None;
            }
        }
    }
}

impl GlobalStep {
    pub fn is_empty(&self) -> bool {
        self.slots.iter().all(Option::is_none)
    }

    pub fn fails(&self) -> bool {
        self.failures.iter().any(Option::is_some)
    }

    /// The record and the epoch of each item.
    pub fn records(&self) -> Vec<(u64, u64)> {
        self.slots.iter().flatten().map(|Sample { from, .. }| (from.record, from.epoch)).collect()
    }

    pub fn part(&self, rank: usize, world: usize) -> Part {
        let (batch, each) = (self.slots.len(), self.slots.len() / self.failures.len());
        let own = rank * batch / world..(rank + 1) * batch / world;
        let lanes = own.start / each..=(own.end - 1) / each;
        let values = Vec::from_iter(self.slots[own.clone()].iter().flatten().map(|it| it.value));
        let mut failed = Vec::from_iter(values.iter().filter_map(|value| value.err()));
        failed.sort_by_key(|(stage, _)| *stage);
        let bad = self.bad.iter().filter(|(lane, _)| lanes.contains(lane));
        Part {
            bad: bad.chain(&failed).map(|(_, code)| *code).collect(),
            samples: values.iter().flatten().copied().collect(),
            slots: own.len(),
            has_items: !values.is_empty(),
            failure: self.failures[lanes].iter().find_map(|failure| *failure),
        }
    }
}
