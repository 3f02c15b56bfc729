//! Noticing that a blank line has put two zipped text files out of step.

use crate::error::{Error, Result, Trace};
use crate::pipeline::plan::StageInfo;
use crate::pipeline::run::StageHandle;

/// Whether these stages give one item for each line that `lines` does not leave out, in order.
pub(crate) fn are_lines(stages: &[StageInfo]) -> bool {
    stages[0].is("lines") && stages[1..].iter().all(|stage| stage.saved.tag.is_none())
}

/// Compares the line numbers of the two halves of each pair.
pub(crate) struct Alignment {
    were_equal: bool,
    /// Whether each side is one file, so that the numbers must always be equal.
    is_single: bool,
}

impl Alignment {
    /// For the `zip` at `handle`, unless its sides have different numbers of files.
    pub fn new(handle: &StageHandle, is_at_start: bool) -> Option<Self> {
        let files = |input: usize| {
            let input = handle.input(input);
            let source = &handle.run.nodes[handle.run.sources[input.node().first_source]];
            source.listing.get().map(|listing| listing.files.len())
        };
        (files(0) == files(1))
            .then(|| Self { were_equal: is_at_start, is_single: files(0) == Some(1) })
    }

    pub fn check(&mut self, left: &Trace, right: &Trace, handle: &StageHandle) -> Result<()> {
        let (is_one_file, is_one_line) = (left.shard == right.shard, left.record == right.record);
        let must_be_equal = std::mem::replace(&mut self.were_equal, is_one_file && is_one_line);
        if is_one_line || !is_one_file || !(must_be_equal || self.is_single) {
            return Ok(());
        }
        let error = Error::setup(format!(
            "this line would be paired with {}, because a blank line was left out on one side only: use \
             `Files::keep_blank_lines` on both sides, and `filter` the pairs, or each side if they are not aligned",
            handle.origin(right)
        ));
        Err(handle.locate(error, left))
    }
}
