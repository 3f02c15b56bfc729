//! What the later stages ask of each stage.

use crate::pipeline::plan::info::StageInfo;

/// A value for each stage, from the last to the first. `before` gives that of the inputs of stage number `at`.
pub(super) fn backwards<V: Copy>(
    stages: &[StageInfo],
    last: V,
    before: impl Fn(V, usize) -> V,
) -> Vec<V> {
    let mut values = vec![last; stages.len()];
    for (at, stage) in stages.iter().enumerate().rev() {
        stage.inputs.iter().for_each(|back| values[at - back] = before(values[at], at));
    }
    values
}

/// What follows a stage.
#[derive(Clone, Copy, Default)]
pub(crate) struct Downstream {
    pub wants_members: bool,
    pub shows_origins: bool,
    /// The stage that tells the size of its outputs.
    pub weighed_by: Option<usize>,
    /// How many lanes share its data, and how many open it.
    pub lanes: usize,
    pub copies: usize,
    pub is_split: bool,
}

pub(crate) fn downstream(stages: &[StageInfo]) -> Vec<Downstream> {
    backwards(stages, Downstream { lanes: 1, copies: 1, ..Downstream::default() }, |after, at| {
        let StageInfo { ranks, execution, .. } = &stages[at];
        let lanes = stages[at].lanes();
        let passed_on = after.weighed_by.filter(|_| execution.keeps_items);
        Downstream {
            wants_members: after.wants_members || execution.wants_members,
            shows_origins: after.shows_origins || ranks.origins.is_some(),
            weighed_by: execution.size_of.as_ref().map(|_| at).or(passed_on),
            lanes: lanes.unwrap_or(if ranks.opens_whole { 1 } else { after.lanes }),
            copies: lanes.unwrap_or(after.copies),
            is_split: after.is_split || ranks.split.is_some(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn each_lane_opens_the_inputs_of_a_zip_whole() {
        let pairs = sampler::sequential(9).zip(sampler::sequential(9)).lanes(4);
        let shares =
            downstream(pairs.stages()).into_iter().map(|after| (after.lanes, after.copies));
        assert_eq!(Vec::from_iter(shares), [(1, 4), (1, 4), (4, 4), (1, 1)]);
    }
}
