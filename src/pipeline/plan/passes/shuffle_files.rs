//! A `shuffle` also shuffles the files of the readers before it, so that a window holds records from many.

use super::downstream::backwards;
use crate::pipeline::plan::info::{Order, StageInfo};

/// For each stage, whether a shuffle follows with nothing in between that needs the order.
pub(crate) fn shuffled(stages: &[StageInfo]) -> Vec<bool> {
    backwards(stages, false, |shuffled, at| match stages[at].draws.order {
        Order::Ignores => shuffled,
        Order::Needs => false,
        Order::Shuffles => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn a_shuffle_reaches_back_until_a_stage_needs_the_order() {
        let reaches = |pipeline: Pipeline<String>| shuffled(pipeline.stages())[0];
        assert!(!reaches(lines("a")));
        assert!(reaches(lines("a").filter(|_| true).repeat().shuffle(8).take(2)));
        assert!(!reaches(lines("a").take(2).shuffle(8)));
        assert!(reaches(lines("a").chain(lines("b")).shuffle(8)));
    }
}
