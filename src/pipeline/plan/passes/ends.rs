//! Whether the stages after a split leave every rank the same number of steps.

use super::downstream::backwards;
use crate::pipeline::plan::info::{End, StageInfo};

/// The first stage that could give the ranks different numbers of steps, though their split promises equal ones.
pub(crate) fn unequal_steps(stages: &[StageInfo]) -> Option<usize> {
    let is_repeated = backwards(stages, false, |later, at| later || stages[at].ranks.repeats);
    // For each stage, whether its outputs are promised to be as many on all ranks.
    let mut promises: Vec<bool> = Vec::with_capacity(stages.len());
    for (at, StageInfo { inputs, ranks, execution, .. }) in stages.iter().enumerate() {
        let earlier = inputs.iter().any(|back| promises[at - back]);

        if earlier && ranks.changes_count && !execution.reads_endless && !is_repeated[at] {
            return Some(at);
        }
        // A timeline is a source, and the stages that cut its sequences into steps are meant to follow it.
        let is_equal = ranks.split.is_some_and(|split| split.end == End::Together);
        let is_equal = is_equal && !ranks.allows_uneven && !inputs.is_empty();
        promises.push(earlier || is_equal);
    }
    None
}

/// Whether each stage's inputs are the steps of a `distribute`, or are made of them one for one.
pub(crate) fn takes_steps(stages: &[StageInfo]) -> Vec<bool> {
    let mut takes = Vec::with_capacity(stages.len());
    for (at, stage) in stages.iter().enumerate() {
        let gives = |back: &usize| {
            let ranks = &stages[at - back].ranks;
            ranks.distribution.is_some() || (takes[at - back] && !ranks.changes_count)
        };
        takes.push(stage.inputs.iter().any(gives));
    }
    takes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn a_filter_after_the_split_needs_data_with_no_end_or_uneven_ends() {
        let numbers = || sampler::sequential(9);
        let at = |split: Pipeline<usize>| unequal_steps(split.batch(2).filter(|_| true).stages());
        assert_eq!(at(numbers().deal(Tail::Drop)), Some(3));
        assert_eq!(at(numbers().deal(Tail::Uneven)), None);
        assert_eq!(at(numbers().repeat().deal(Tail::Drop)), None);
        assert_eq!(
            unequal_steps(numbers().deal(Tail::Pad).filter(|_| true).repeat().stages()),
            None
        );
    }
}
