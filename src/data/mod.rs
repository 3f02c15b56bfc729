//! Typed data: tensors, sparse matrices, ragged batches, and records of named streams.
//!
//! | Type | Holds |
//! |---|---|
//! | [`Tensor`], [`Sparse`] | numbers with a shape: all of them, or those that are not zero |
//! | [`Samples`] | either, with one sample for each place on the first axis |
//! | [`Record`] | one sequence: the samples of each named stream |
//! | [`Schema`] | what the streams of a record are, known before any is read |
//! | [`Ragged`] | the samples of several sequences, with their offsets |
//! | [`Grid`] | the samples of several sequences, in rows that advance together in time |
//!
//! ```
//! use batchline::data::{ElementType, Record, Schema, StreamDescription, Tensor};
//!
//! let schema = Schema::new([StreamDescription::dense("x", ElementType::F32, [2])])?;
//! let short = Record::new().with("x", Tensor::new([1, 2], vec![1.0f32, 2.0])?);
//! let long = Record::new().with("x", Tensor::new([2, 2], vec![3.0f32, 4.0, 5.0, 6.0])?);
//! let batch = schema.collate(&[short, long])?;
//! assert_eq!(batch["x"].offsets(), [0, 1, 3]);
//! assert_eq!(batch["x"].to_padded()?.shape(), [2, 2, 2]);
//! # Ok::<(), batchline::Error>(())
//! ```

pub(crate) mod element;
pub(crate) mod gather;
pub(crate) mod grid;
mod ragged;
mod record;
mod samples;
mod schema;
pub(crate) mod size;
mod sparse;
mod tensor;

pub use element::{Element, ElementType};
pub use grid::{Grid, Span};
/// A float of 16 bits, from the `half` crate, as candle and burn use it.
pub use half::f16;
pub use ragged::Ragged;
pub use record::Record;
pub use samples::Samples;
pub use schema::{Schema, Storage, StreamDescription};
pub use sparse::Sparse;
pub use tensor::Tensor;

use crate::error::{Error, Result};

/// The number of elements in `shape`.
pub(crate) fn volume(shape: &[usize]) -> Result<usize> {
    // Without its zeros too, so that no part of a checked shape can overflow.
    let product = shape.iter().try_fold(1usize, |product, &dim| product.checked_mul(dim.max(1)));
    let product =
        product.ok_or_else(|| Error::bad(format!("the shape {shape:?} has too many elements")))?;
    Ok(if shape.contains(&0) { 0 } else { product })
}

/// Refuses offsets that do not rise from 0 to `total`.
pub(crate) fn check_offsets(offsets: &[usize], total: usize, unit: &str) -> Result<()> {
    if offsets.first() != Some(&0) {
        return Err(Error::bad("offsets must start with 0"));
    }
    if let Some(pair) = offsets.windows(2).find(|pair| pair[0] > pair[1]) {
        return Err(Error::bad(format!("the offsets fall from {} to {}", pair[0], pair[1])));
    }
    match offsets[offsets.len() - 1] {
        last if last == total => Ok(()),
        last => Err(Error::bad(format!("the offsets end at {last}, but there are {total} {unit}"))),
    }
}

/// The offsets of runs with these lengths.
pub(crate) fn offsets_of(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.into_iter().scan(0usize, |end, len| {
        *end = end.saturating_add(len);
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}
