//! Sequences of different lengths in one flat array.

use super::gather::{Run, SampleType};
use super::samples::{Samples, Storage};
use super::shape::{check_offsets, offsets_of};
use super::tensor::Tensor;
use crate::error::{Error, Result};

/// The samples of several sequences, one after another, with one or two levels of offsets.
///
/// Lengths 2 and 3 have the offsets `[0, 2, 5]`. With two levels each sequence is made of
/// subsequences, as a document is of sentences.
///
/// ```
/// use batchline::data::Ragged;
///
/// let sentences = Ragged::new(vec![1u8, 2, 3, 4, 5, 6], vec![0, 2, 5, 6])?;
/// assert_eq!(sentences.to_padded()?.values::<u8>()?, [1, 2, 0, 3, 4, 5, 6, 0, 0]);
///
/// let documents = sentences.nest(vec![0, 2, 3])?;
/// assert_eq!(documents.levels(), [vec![0, 2, 3], vec![0, 2, 5, 6]]);
/// assert_eq!(documents.offsets(), [0, 5, 6]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Ragged {
    samples: Samples,
    /// The outer first.
    levels: Vec<Vec<usize>>,
}

impl Ragged {
    /// One level, or an error if the offsets do not rise from 0 to the number of samples.
    pub fn new(samples: impl Into<Samples>, offsets: Vec<usize>) -> Result<Self> {
        let samples = samples.into();
        check_offsets(&offsets, samples.len(), "samples")?;
        Ok(Self { samples, levels: vec![offsets] })
    }

    /// Copies sequences together. There must be at least one, and all of one type and sample shape.
    pub fn from_sequences(sequences: &[Samples]) -> Result<Self> {
        let first = sequences.first().ok_or_else(|| Error::bad("there are no sequences"))?;
        Self::join(&SampleType::of(first), sequences.iter())
    }

    /// Takes the first `lengths[i]` samples of each row `i` of a `[rows, longest, ..]` tensor.
    pub fn from_padded(padded: Tensor, lengths: &[usize]) -> Result<Self> {
        let (shape, rows) = (padded.shape().to_vec(), lengths.len());
        let longest = lengths.iter().copied().max().unwrap_or(0);
        if shape.len() < 2 || shape[0] != rows || shape[1] < longest {
            return Err(Error::bad(format!(
                "a tensor of shape {shape:?} is not {rows} rows with room for {longest} samples"
            )));
        }
        let width = shape[1];
        let flat = Samples::Dense(padded.reshape([&[rows * width], &shape[2..]].concat())?);
        let row = |(row, len)| Run::Of(&flat, row * width..row * width + len);
        let runs: Vec<_> = lengths.iter().copied().enumerate().map(row).collect();
        Self::new(SampleType::of(&flat).gather(&runs)?, offsets_of(lengths.iter().copied()))
    }

    /// Groups these sequences into longer ones, by offsets that count sequences.
    ///
    /// # Errors
    ///
    /// If the offsets do not rise from 0 to [`len`](Self::len), or there are two levels already.
    pub fn nest(mut self, offsets: Vec<usize>) -> Result<Self> {
        if self.levels.len() > 1 {
            return Err(Error::bad("a ragged batch has at most two levels"));
        }
        check_offsets(&offsets, self.len(), "subsequences")?;
        self.levels.insert(0, offsets);
        Ok(self)
    }

    /// [`nest`](Self::nest) by offsets that count samples, each of which must start a subsequence.
    /// An empty subsequence goes with the sequence that follows it, if one does.
    pub fn nest_at_samples(self, offsets: &[usize]) -> Result<Self> {
        check_offsets(offsets, self.samples.len(), "samples")?;
        let inner = &self.levels[self.levels.len() - 1];
        let place = |&offset: &usize| {
            let at = inner.partition_point(|&start| start < offset);
            let inside = || Error::bad(format!("offset {offset} is inside a subsequence"));
            (inner[at] == offset).then_some(at).ok_or_else(inside)
        };
        let starts = offsets[..offsets.len() - 1].iter().map(place);
        let outer = starts.chain([Ok(inner.len() - 1)]).collect::<Result<_>>()?;
        self.nest(outer)
    }

    /// Drops the outer of two levels, so that the subsequences are the sequences.
    #[must_use]
    pub fn unnest(mut self) -> Self {
        self.levels.drain(..self.levels.len() - 1);
        self
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.levels[0].len() - 1
    }

    /// Whether there are no sequences.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All the samples.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// [`samples`](Self::samples), with no copy.
    pub fn into_samples(self) -> Samples {
        self.samples
    }

    /// The offsets of each level, the outer first. The last counts samples, and one before it
    /// counts subsequences.
    pub fn levels(&self) -> &[Vec<usize>] {
        &self.levels
    }

    /// The sample at which each sequence starts, and then the number of samples.
    pub fn offsets(&self) -> Vec<usize> {
        match &self.levels[..] {
            [outer, inner] => outer.iter().map(|&at| inner[at]).collect(),
            levels => levels[0].clone(),
        }
    }

    /// The number of samples in each sequence.
    pub fn lengths(&self) -> Vec<usize> {
        self.offsets().windows(2).map(|ends| ends[1] - ends[0]).collect()
    }

    /// A copy of each sequence, or an error if memory runs out.
    pub fn to_sequences(&self) -> Result<Vec<Samples>> {
        let (form, offsets) = (SampleType::of(&self.samples), self.offsets());
        let copy = |ends: &[usize]| form.gather(&[Run::Of(&self.samples, ends[0]..ends[1])]);
        offsets.windows(2).map(copy).collect()
    }

    /// A dense `[sequences, longest, ..]` tensor with zeros after each sequence, or an error if
    /// that is too large for memory.
    pub fn to_padded(&self) -> Result<Tensor> {
        let (offsets, longest) = (self.offsets(), self.lengths().into_iter().max().unwrap_or(0));
        let row = |ends: &[usize]| {
            [Run::Of(&self.samples, ends[0]..ends[1]), Run::Zeros(longest - (ends[1] - ends[0]))]
        };
        let runs: Vec<_> = offsets.windows(2).flat_map(row).collect();
        let form = SampleType { storage: Storage::Dense, ..SampleType::of(&self.samples) };
        form.gather(&runs)?.into_dense()?.reshape([&[self.len(), longest], form.shape].concat())
    }

    pub(super) fn join<'a>(
        form: &SampleType<'_>,
        sequences: impl Iterator<Item = &'a Samples> + Clone,
    ) -> Result<Self> {
        let runs: Vec<_> = sequences.clone().map(Run::all).collect();
        Self::new(form.gather(&runs)?, offsets_of(sequences.map(Samples::len)))
    }
}
