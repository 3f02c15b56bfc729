//! Packed rows, and batches of them.

use std::any::Any;

use crate::data::Tensor;
use crate::data::buffer::Buffer;
use crate::error::{Result, Trace, require};
use crate::pipeline::Rows;
use crate::pipeline::build::Members;
use crate::pipeline::run::{Marked, StageHandle};

/// Whole documents and pieces of them, end to end. Each is a segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedRow<E = u32> {
    ids: Vec<E>,
    bounds: Vec<usize>,
    width: usize,
}

impl<E> PackedRow<E> {
    fn empty(width: usize) -> Self {
        Self { ids: Vec::new(), bounds: vec![0], width }
    }

    pub(super) fn remove_segment(row: &mut dyn Any, at: usize)
    where
        E: 'static,
    {
        let Self { ids, bounds, .. } = row.downcast_mut().expect("a packer gives rows");
        let len = ids.drain(bounds[at]..bounds[at + 1]).len();
        bounds.remove(at + 1);
        bounds[at + 1..].iter_mut().for_each(|end| *end -= len);
    }

    /// The tokens, with no padding: [`width`](Self::width) of them or fewer.
    pub fn ids(&self) -> &[E] {
        &self.ids
    }

    /// The width that it was packed for.
    pub fn width(&self) -> usize {
        self.width
    }

    /// 0, and then where each segment ends.
    pub fn cumulative_lengths(&self) -> &[usize] {
        &self.bounds
    }

    /// The tokens of each segment.
    pub fn segments(&self) -> impl ExactSizeIterator<Item = &[E]> {
        self.bounds.windows(2).map(|ends| &self.ids[ends[0]..ends[1]])
    }

    /// Each token's segment, counted from 1.
    pub fn segment_ids(&self) -> impl Iterator<Item = usize> {
        self.segments().zip(1..).flat_map(|(segment, id)| std::iter::repeat_n(id, segment.len()))
    }

    /// Each token's place in its segment, counted from 0.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.segments().flat_map(|segment| 0..segment.len())
    }
}

/// A row that is being filled.
pub(super) struct OpenRow<E> {
    row: PackedRow<E>,
    documents: Members<()>,
}

impl<E: Copy> OpenRow<E> {
    pub fn new(width: usize, handle: &StageHandle) -> Self {
        Self { row: PackedRow::empty(width), documents: Members::new(handle) }
    }

    pub fn room(&self) -> usize {
        self.row.width - self.row.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.row.ids.is_empty()
    }

    /// Gives it this width, unless it has been begun.
    pub fn begin(&mut self, width: usize) {
        if self.is_empty() {
            self.row.width = width;
        }
    }

    /// Adds `piece`, which starts at token `from` of its document.
    pub fn add(&mut self, piece: &[E], document: &Trace, from: usize) {
        self.row.ids.reserve_exact(self.room());
        self.row.ids.extend_from_slice(piece);
        self.row.bounds.push(self.row.ids.len());
        // Digests then see a document that has changed its length.
        let mut trace = *document;
        trace.salt(from as u32);
        trace.salt(piece.len() as u32);
        self.documents.add::<()>(Marked::unmarked(Ok(()), trace), &mut Vec::new());
    }

    /// The row, whose mark is still to be set, unless it is empty. It leaves an empty one.
    pub fn take(&mut self) -> Option<Marked<PackedRow<E>>> {
        let Marked { mark, trace, extra, .. } = self.documents.take()?;
        let empty = PackedRow::empty(self.row.width);
        Some(Marked { value: Ok(std::mem::replace(&mut self.row, empty)), mark, trace, extra })
    }
}

/// Packed rows as contiguous row-major arrays, padded on the right.
///
/// ```
/// use batchline::prelude::*;
///
/// let rows = Pipeline::from_vec(vec![vec![1u32, 2], vec![3, 4, 5]]).pack(Packing::concat(3));
/// let batch = rows.batch(2).try_map(|rows| PackedBatch::stack(&rows, 0)).blocking().next().unwrap()?;
/// assert_eq!((batch.shape(), batch.ids()), ([2, 3], &[1, 2, 3, 4, 5, 0][..]));
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedBatch {
    shape: [usize; 2],
    ids: Buffer<i64>,
    segment_ids: Buffer<i64>,
    positions: Buffer<i64>,
    bounds: Vec<i32>,
    real: usize,
}

impl PackedBatch {
    /// Stacks rows, and fills their unused room with `padding`.
    ///
    /// # Errors
    ///
    /// If the batch would have more than `i32::MAX` cells.
    pub fn stack<E: Copy + Into<i64>>(
        rows: &(impl Rows<Row = PackedRow<E>> + ?Sized),
        padding: impl Into<i64>,
    ) -> Result<Self> {
        let ((rows, real), padding) = (rows.rows_and_real(), padding.into());
        let width = rows.iter().map(PackedRow::width).max().unwrap_or(0);
        let (count, cells) = (rows.len(), rows.len().saturating_mul(width));
        let fits = i32::try_from(cells).is_ok();
        require!(fits, "{count} rows of {width} tokens are too many for one batch")?;
        let array = || Buffer::<i64>::with_room(cells);
        let (mut ids, mut segment_ids, mut positions) = (array()?, array()?, array()?);
        let mut bounds = vec![0];
        for (row, number) in rows.iter().zip(1..) {
            for (segment, id) in row.segments().zip(1..).filter(|_| number <= real) {
                ids.extend(segment.iter().map(|&token| token.into()));
                segment_ids.resize(ids.len(), id);
                positions.extend(0..segment.len() as i64);
                bounds.push(ids.len() as i32);
            }
            let end = number * width;
            bounds.extend((ids.len() < end).then_some(end as i32));
            ids.resize(end, padding);
            segment_ids.resize(end, 0);
            positions.resize(end, 0);
        }
        Ok(Self { shape: [count, width], ids, segment_ids, positions, bounds, real })
    }

    /// `[rows, width]`.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// How many of the rows are real. Those after them are the fillers of a [`Step`](crate::Step), which are all padding.
    pub fn real(&self) -> usize {
        self.real
    }

    /// The tokens and the padding.
    pub fn ids(&self) -> &[i64] {
        &self.ids
    }

    /// Each token's segment, counted from 1 in each row; 0 for padding.
    pub fn segment_ids(&self) -> &[i64] {
        &self.segment_ids
    }

    /// Each token's place in its segment; 0 for padding.
    pub fn positions(&self) -> &[i64] {
        &self.positions
    }

    /// 0, and then where each segment ends in [`ids`](Self::ids), as variable-length attention
    /// takes them. A row's padding counts as a segment.
    pub fn cumulative_lengths(&self) -> &[i32] {
        &self.bounds
    }

    /// `[ids, segment ids, positions]` with their shape, and no copy.
    pub fn into_tensors(self) -> [Tensor; 3] {
        let tensor = |values: Buffer<i64>| Tensor::from_buffer(self.shape.into(), values);
        [self.ids, self.segment_ids, self.positions].map(tensor)
    }

    /// `(ids, segment ids, positions, cumulative lengths)` in their own memory, as
    /// [`Tensor::into_values`] gives them.
    pub fn into_parts(self) -> (Vec<i64>, Vec<i64>, Vec<i64>, Vec<i32>) {
        (self.ids.into_vec(), self.segment_ids.into_vec(), self.positions.into_vec(), self.bounds)
    }
}
