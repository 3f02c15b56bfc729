//! Padding rows of different lengths into one array.

use crate::data::buffer::Buffer;
use crate::data::{Element, Tensor};
use crate::error::{Error, Result, positive};
use crate::pipeline::{Rows, Step};
use crate::system::processor::prefetch_line;

/// Rows padded to one width, as contiguous row-major arrays that any framework can take over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PaddedBatch<E = i64> {
    ids: Buffer<E>,
    mask: Buffer<E>,
    lengths: Vec<usize>,
    width: usize,
    left: bool,
    truncated: usize,
    real: usize,
}

impl<E> PaddedBatch<E> {
    /// `[rows, width]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.lengths.len(), self.width]
    }

    /// The tokens and the padding.
    pub fn ids(&self) -> &[E] {
        &self.ids
    }

    /// 1 for each token, and 0 for padding.
    pub fn mask(&self) -> &[E] {
        &self.mask
    }

    /// Each row's tokens, without the padding.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[E]> {
        self.lengths.iter().enumerate().map(|(row, &len)| {
            &self.ids[row * self.width + if self.left { self.width - len } else { 0 }..][..len]
        })
    }

    /// The number of tokens in each row, after truncation.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// How many of the rows are real. Those after them are the fillers of a [`Step`], which are all padding.
    pub fn real(&self) -> usize {
        self.real
    }

    /// How many tokens [`Padding::truncate`] cut off.
    pub fn truncated(&self) -> usize {
        self.truncated
    }

    /// `(ids, mask, lengths)` in their own memory, as [`Tensor::into_values`] gives them.
    pub fn into_parts(self) -> (Vec<E>, Vec<E>, Vec<usize>) {
        (self.ids.into_vec(), self.mask.into_vec(), self.lengths)
    }
}

impl<E: Element> PaddedBatch<E> {
    /// `[ids, mask]` with their shape, and no copy.
    pub fn into_tensors(self) -> [Tensor; 2] {
        let shape = self.shape();
        [self.ids, self.mask].map(|values| Tensor::from_buffer(shape.into(), values))
    }
}

/// A closure for `map` or `par_map` that pads each batch on the right with `id`, to its longest row.
/// [`Padding`] has the other ways, and other element types.
///
/// ```
/// use batchline::prelude::*;
///
/// let rows = Pipeline::from_vec(vec![vec![1u32, 2, 3], vec![4]]);
/// let batch = rows.batch(2).par_map(Auto, pad(0)).blocking().next().unwrap()?;
/// assert_eq!(batch.shape(), [2, 3]);
/// assert_eq!(batch.ids(), [1, 2, 3, 4, 0, 0]);
/// assert_eq!(batch.mask(), [1, 1, 1, 1, 0, 0]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn pad<T: Copy + Into<i64>>(
    id: impl Into<i64>,
) -> impl Fn(Vec<Vec<T>>) -> PaddedBatch + Copy + Send + Sync + 'static {
    let padding = Padding::new(id);
    move |rows| padding.pad(&rows).unwrap_or_else(|no_memory| panic!("{no_memory}"))
}

impl<T: Copy + Into<i64>> Step<Vec<T>> {
    /// As [`pad`] does for a plain batch. A filler's row is all padding. [`Padding::pad`] takes a step too.
    pub fn pad(&self, id: impl Into<i64>) -> PaddedBatch {
        Padding::new(id).pad(self).unwrap_or_else(|no_memory| panic!("{no_memory}"))
    }
}

/// How to pad a batch.
///
/// ```
/// use batchline::prelude::*;
///
/// let padding = Padding::new(0).left().truncate(3).multiple_of(4);
/// let batch = padding.pad(&[vec![1u32, 2, 3, 4, 5], vec![6]])?;
/// assert_eq!(batch.ids(), [0, 1, 2, 3, 0, 0, 0, 6]);
/// assert_eq!(batch.rows().collect::<Vec<_>>(), [&[1, 2, 3][..], &[6]]);
/// assert_eq!((batch.lengths(), batch.truncated()), (&[3, 1][..], 2));
///
/// // As a stage:
/// let rows = Pipeline::from_vec(vec![vec![7u32]]).batch(8);
/// assert_eq!(rows.try_par_map(Auto, move |rows| padding.pad(&rows)).len(), Some(1));
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Padding<E = i64> {
    id: E,
    left: bool,
    multiple: Option<usize>,
    longest: usize,
    keep_end: bool,
}

impl Padding {
    /// Pads on the right with `id`, to the longest row, into arrays of `i64`.
    pub fn new(id: impl Into<i64>) -> Self {
        Self::typed(id.into())
    }
}

impl<E: Copy + Default + From<bool> + Send + 'static> Padding<E> {
    /// [`new`](Padding::new), into arrays of the type of `id`.
    ///
    /// ```
    /// let batch = batchline::Padding::typed(-1.0f32).pad(&[vec![0.5f32], vec![]])?;
    /// assert_eq!(batch.ids(), [0.5, -1.0]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn typed(id: E) -> Self {
        Self { id, left: false, multiple: None, longest: usize::MAX, keep_end: false }
    }

    /// Pads on the left, as generation needs.
    pub fn left(self) -> Self {
        Self { left: true, ..self }
    }

    /// Rounds the width up to a multiple. With `truncate` at the same number, the width is fixed.
    pub fn multiple_of(self, multiple: usize) -> Self {
        Self { multiple: Some(multiple), ..self }
    }

    /// Keeps only the first `tokens` of each row.
    pub fn truncate(self, tokens: usize) -> Self {
        Self { longest: tokens, keep_end: false, ..self }
    }

    /// Keeps only the last `tokens` of each row.
    pub fn truncate_start(self, tokens: usize) -> Self {
        Self { longest: tokens, keep_end: true, ..self }
    }

    /// Pads one batch.
    ///
    /// # Errors
    ///
    /// If the multiple or the truncation length is 0, or the arrays cannot be allocated.
    pub fn pad<T: Copy + Into<E>>(
        &self,
        rows: &(impl Rows<Row: AsRef<[T]>> + ?Sized),
    ) -> Result<PaddedBatch<E>> {
        let (rows, real) = rows.rows_and_real();
        positive("the multiple to pad to", self.multiple.unwrap_or(1))?;
        positive("the length to truncate to", self.longest)?;
        let longest =
            rows.iter().map(|row| row.as_ref().len()).max().unwrap_or(0).min(self.longest);
        // Even empty rows get one multiple, so that a fixed width is always kept.
        let width = self.multiple.map_or(longest, |step| longest.max(1).next_multiple_of(step));
        let array = || {
            let what = format_args!("cannot pad {} rows to a width of {width}", rows.len());
            let array = Buffer::with_room(rows.len().saturating_mul(width));
            array.map_err(|error| Error::setup(error.to_string()).context(what))
        };
        let (mut ids, mut mask) = (array()?, array()?);
        let (mut lengths, mut truncated) = (Vec::with_capacity(rows.len()), 0);
        // Rows from a pool lie far apart in memory, and have left the cache.
        rows.iter().flat_map(|row| row.as_ref().iter().step_by(16).take(4)).for_each(prefetch_line);
        for row in
            rows[..real].iter().map(AsRef::as_ref).chain(rows[real..].iter().map(|_| &[][..]))
        {
            let len = row.len().min(self.longest);
            let kept = if self.keep_end { &row[row.len() - len..] } else { &row[..len] };
            let end = ids.len() + width;
            let start = end - if self.left { len } else { width };
            ids.resize(start, self.id);
            ids.extend(kept.iter().map(|&token| token.into()));
            ids.resize(end, self.id);
            mask.resize(start, false.into());
            mask.resize(start + len, true.into());
            mask.resize(end, false.into());
            lengths.push(len);
            truncated += row.len() - len;
        }
        Ok(PaddedBatch { ids, mask, lengths, width, left: self.left, truncated, real })
    }
}
