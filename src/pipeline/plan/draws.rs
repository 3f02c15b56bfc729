//! Numbers that give each stage draws of its own.

use std::collections::HashMap;

use crate::pipeline::plan::Description;

/// What a stage sets for one of its inputs, apart from the whole pipeline.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pin {
    pub has_seed: bool,
    /// What is added to the epoch.
    pub epoch: u64,
}

/// For each stage, how many stages upstream draw for the same purpose. Those inside a mix's sources
/// do not count, so that one can be added.
pub(crate) fn ordinals(stages: &[Description]) -> Vec<u64> {
    let count = |(at, stage): (usize, &Description)| {
        let upstream = stages[at + 1 - stage.span..at].iter();
        upstream.filter(|up| up.purpose == stage.purpose && up.scope == stage.scope).count() as u64
    };
    stages.iter().enumerate().map(count).collect()
}

/// For each stage, how many on its left have the same seed, epoch, purpose and ordinal, and so would
/// draw the same numbers. Such stages are in different inputs of a `zip` or a `chain`.
pub(crate) fn duplicates(stages: &[Description], ordinals: &[u64]) -> Vec<u64> {
    // The stage that a seed was set on, and what has been added to the epoch.
    let mut pins = vec![(stages.len(), 0u64); stages.len()];
    for (at, stage) in stages.iter().enumerate().rev() {
        for (input, back) in stage.inputs.iter().enumerate() {
            let ((seeded, epoch), pin) =
                (pins[at], stage.pins.get(input).copied().unwrap_or_default());
            let seeded = if pin.has_seed { at - back } else { seeded };
            pins[at - back] = (seeded, epoch.wrapping_add(pin.epoch));
        }
    }
    let mut seen = HashMap::new();
    let count = |(at, stage): (usize, _)| {
        let stage: &Description = stage;
        let key = (pins[at], &stage.scope, stage.purpose, ordinals[at]);
        *seen.entry(key).and_modify(|count| *count += 1).or_insert(0)
    };
    stages.iter().enumerate().map(count).collect()
}
