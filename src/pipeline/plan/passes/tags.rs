//! The tags by which a checkpoint knows its pipeline.

use super::sharing::after_split;
use crate::pipeline::checkpoint::Scoped;
use crate::pipeline::plan::info::{Pace, StageInfo};

/// What a checkpoint must match.
pub(crate) fn tags(stages: &[StageInfo]) -> Scoped {
    let mut all = Scoped::new();
    for (stage, is_split) in stages.iter().zip(after_split(stages)) {
        let Some(tag) = &stage.saved.tag else { continue };
        let tag = match stage.ranks.pace {
            // A rank's part of a global batch changes with the number of ranks.
            Pace::Batches(size) if is_split => {
                tag.replacen(&format!("({size})"), "(on each rank)", 1)
            }
            _ => tag.clone(),
        };
        all.entry(stage.saved.scope.clone()).or_default().push(tag);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn only_a_batch_before_the_split_keeps_its_size() {
        let batches = sampler::sequential(9).map(|n| n).batch(4).deal(Tail::Drop).batch(2);
        assert_eq!(
            tags(batches.stages())[""][1..],
            ["batch(4)", "deal(drop)", "batch(on each rank)"]
        );
    }
}
