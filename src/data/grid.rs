//! Sequences in parallel rows, as a recurrent network takes them.

use std::ops::Range;

use super::buffer::with_room;
use super::gather::{Run, SampleType};
use super::samples::Samples;
use crate::error::{Error, Result};

/// One stream of a packed batch: [`rows`](Self::rows) that each advance by [`steps`](Self::steps).
///
/// The sample of a row at a step is number `step * rows + row`, so each step is contiguous. A row
/// holds its sequences one after another, and then a gap of zeros.
///
/// ```
/// use batchline::data::{ElementType, Record, Schema, StreamDescription};
///
/// let schema = Schema::new([StreamDescription::dense("x", ElementType::U8, [])])?;
/// let records = [vec![1u8, 2, 3], vec![4], vec![5]].map(|x| Record::new().with("x", x));
/// let grid = &schema.pack_sequences(&records)?["x"];
/// assert_eq!((grid.rows(), grid.steps()), (2, 3));
/// assert_eq!(grid.samples().values::<u8>()?, [1, 4, 2, 5, 3, 0]);
/// assert_eq!(grid.gaps(), [(1, 2..3)]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    samples: Samples,
    steps: usize,
    /// How many steps of each row hold samples.
    filled: Vec<usize>,
    spans: Vec<Span>,
}

/// Where one sequence lies in a [`Grid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    sequence: u64,
    row: usize,
    start: isize,
    end: isize,
}

impl Span {
    /// The sequence's place in its batch. In truncated BPTT, its place among all of this rank's.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The row that holds it.
    pub fn row(&self) -> usize {
        self.row
    }

    /// The step of its first sample. It is negative if the sequence continues from the last batch,
    /// and so should the row's hidden state.
    pub fn start(&self) -> isize {
        self.start
    }

    /// The step after its last sample. It is past the grid if the sequence goes on in the next batch.
    pub fn end(&self) -> isize {
        self.end
    }
}

/// A sequence in a row, from its sample number `from` on.
pub(crate) struct Piece<'a> {
    pub samples: &'a Samples,
    pub from: usize,
    pub sequence: u64,
}

impl Grid {
    /// Cuts each row at `steps`. No piece may be empty.
    pub(crate) fn from_rows(
        form: &SampleType<'_>,
        steps: usize,
        rows: &[Vec<Piece<'_>>],
    ) -> Result<Self> {
        let (mut spans, mut filled) = (Vec::new(), vec![0; rows.len()]);
        for (row, (pieces, filled)) in rows.iter().zip(&mut filled).enumerate() {
            for &Piece { samples, from, sequence } in pieces {
                let start = *filled as isize - from as isize;
                spans.push(Span { sequence, row, start, end: start + samples.len() as isize });
                *filled = steps.min(*filled + samples.len() - from);
            }
        }
        let used = filled.iter().copied().max().unwrap_or(0);
        let mut cells: Vec<_> =
            rows.iter().map(|pieces| pieces.iter().flat_map(Piece::each)).collect();
        let mut runs = with_room(used.saturating_mul(rows.len()).saturating_add(1))?;
        for _ in 0..used {
            runs.extend(cells.iter_mut().map(|row| row.next().unwrap_or(Run::Zeros(1))));
        }
        let rest = (steps - used).checked_mul(rows.len());
        runs.push(Run::Zeros(rest.ok_or_else(|| Error::setup("the grid has too many samples"))?));
        Ok(Self { samples: form.gather(&runs)?, steps, filled, spans })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.filled.len()
    }

    /// The number of steps in time.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// All `steps * rows` samples.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// [`samples`](Self::samples), with no copy.
    pub fn into_samples(self) -> Samples {
        self.samples
    }

    /// The sequences, by row and then by start.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Each row that has a gap, with the steps of the gap.
    pub fn gaps(&self) -> Vec<(usize, Range<usize>)> {
        let ends = self.filled.iter().map(|&filled| filled..self.steps);
        ends.enumerate().filter(|(_, gap)| !gap.is_empty()).collect()
    }

    /// For each of the samples, whether it belongs to a sequence and not to a gap.
    pub fn mask(&self) -> Vec<bool> {
        let step = |step| self.filled.iter().map(move |&filled| step < filled);
        (0..self.steps).flat_map(step).collect()
    }
}

impl<'a> Piece<'a> {
    fn each(&self) -> impl Iterator<Item = Run<'a>> + use<'a> {
        let samples = self.samples;
        (self.from..samples.len()).map(move |at| Run::Of(samples, at..at + 1))
    }
}
