//! Ending a stage that leaves out all of an endless input, and would otherwise never answer.

use crate::error::{Error, Result, Trace};
use crate::pipeline::run::{StageHandle, Start};

/// How many in a row it takes of what is not meant to be left out, such as bad records. With fewer, a
/// seeded closure may only have had bad luck.
pub(crate) const FEW: u64 = 10_000;
/// How many it takes for a stage such as a filter, which may be meant to keep very few.
pub(crate) const MANY: u64 = 1_000_000;

/// How many passes in a row may be empty in one of `lanes`. A lane's part of a small source can be
/// empty, but its part changes with every pass.
pub(crate) fn empty_passes_allowed(lanes: usize) -> u64 {
    32 * (lanes as u64 - 1)
}

/// The inputs that a stage has left out since its last output. A resume starts at an output, so it
/// counts as an unbroken run does.
pub(crate) struct Drops {
    /// `None` if the input ends by itself.
    limit: Option<u64>,
    count: u64,
    /// The source of the first of them, its latest epoch, and how often that has risen.
    source: u16,
    epoch: u64,
    passes: u64,
}

impl Drops {
    pub fn new(start: &Start, limit: u64) -> Self {
        let is_endless = start.handle.node().stage.execution.reads_endless;
        Self { limit: is_endless.then_some(limit), count: 0, source: 0, epoch: 0, passes: 0 }
    }

    /// The stage has given an output.
    #[inline]
    pub fn reset(&mut self) {
        self.count = 0;
    }

    /// The stage has left out an input. Fails once those are past the limit and cover a whole pass.
    #[inline]
    pub fn add(&mut self, trace: &Trace, handle: &StageHandle) -> Result<()> {
        let Some(limit) = self.limit else { return Ok(()) };
        if self.count == 0 {
            (self.source, self.epoch, self.passes) = (trace.source, trace.epoch, 0);
        } else if trace.source == self.source && trace.epoch > self.epoch {
            (self.epoch, self.passes) = (trace.epoch, self.passes + 1);
        }
        self.count += 1;
        if self.count < limit || self.passes < 2 + empty_passes_allowed(handle.run.most_lanes) {
            return Ok(());
        }
        Err(Error::setup(
            "there is nothing to repeat: this stage has left out every item for more than a whole pass",
        ))
    }
}
