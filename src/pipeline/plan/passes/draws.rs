//! Numbers that give each stage draws of its own.

use std::collections::HashMap;

use crate::pipeline::plan::info::StageInfo;

/// For each stage, how many stages upstream draw for the same purpose. Those inside a mix's sources
/// do not count, so that one can be added.
pub(crate) fn ordinals(stages: &[StageInfo]) -> Vec<u64> {
    let count = |(at, stage): (usize, &StageInfo)| {
        let upstream = stages[at - stage.upstream..at].iter();
        let alike = upstream.filter(|up| up.draws.purpose == stage.draws.purpose);
        alike.filter(|up| up.saved.scope == stage.saved.scope).count() as u64
    };
    stages.iter().enumerate().map(count).collect()
}

/// For each stage, how many on its left have the same seed, epoch, purpose and ordinal, and so would
/// draw the same numbers. Such stages are in different inputs of a `zip` or a `chain`.
pub(crate) fn duplicates(stages: &[StageInfo], ordinals: &[u64]) -> Vec<u64> {
    // The stage that a seed was set on, and what has been added to the epoch.
    let mut pins = vec![(stages.len(), 0u64); stages.len()];
    for (at, stage) in stages.iter().enumerate().rev() {
        for (input, back) in stage.inputs.iter().enumerate() {
            let pin = stage.draws.pins.get(input).copied().unwrap_or_default();
            let seeded = if pin.seed.is_some() { at - back } else { pins[at].0 };
            pins[at - back] = (seeded, pins[at].1.wrapping_add(pin.epoch.unwrap_or(0)));
        }
    }
    let mut seen = HashMap::new();
    let count = |at: usize| {
        let stage = &stages[at];
        let key = (pins[at], &stage.saved.scope, stage.draws.purpose, ordinals[at]);
        *seen.entry(key).and_modify(|count| *count += 1).or_insert(0)
    };
    (0..stages.len()).map(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn stages_that_would_draw_alike_are_numbered() {
        let side = || sampler::random(9).shuffle(3).map(|n| n).shuffle(3);
        let numbers = |pairs: Pipeline<_>| {
            let ordinals = ordinals(pairs.stages());
            [ordinals[4..8].to_vec(), duplicates(pairs.stages(), &ordinals)[4..8].to_vec()]
        };
        assert_eq!(numbers(side().zip(side())), [[0, 0, 0, 1], [1, 1, 1, 1]]);
        assert_eq!(numbers(side().zip(side().seed(1))), [[0, 0, 0, 1], [0, 0, 0, 0]]);
    }
}
