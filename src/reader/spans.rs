//! One range of indices over several parts.

use crate::error::BoxError;
use crate::pipeline::dataset::out_of_range;

#[derive(Clone, Debug)]
pub(super) struct Spans<P> {
    pub parts: Vec<P>,
    /// The index after each part's last.
    ends: Vec<usize>,
}

impl<P> Default for Spans<P> {
    fn default() -> Self {
        Self { parts: Vec::new(), ends: Vec::new() }
    }
}

impl<P> Spans<P> {
    pub fn push(&mut self, len: usize, part: P) {
        self.ends.push(self.len().saturating_add(len));
        self.parts.push(part);
    }

    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The part that holds `index`, and its place there.
    pub fn find(&self, index: usize) -> Result<(usize, usize), BoxError> {
        match self.ends.partition_point(|&end| end <= index) {
            part if part == self.ends.len() => Err(out_of_range(index, self.len())),
            0 => Ok((0, index)),
            part => Ok((part, index - self.ends[part - 1])),
        }
    }
}
