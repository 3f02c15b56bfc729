//! Typed data: tensors, sparse matrices, ragged batches, and records of named streams.
//!
//! | Type | Holds |
//! |---|---|
//! | [`Tensor`], [`Sparse`] | numbers with a shape: all of them, or those that are not zero |
//! | [`Samples`] | either, with one sample for each place on the first axis |
//! | [`Value`] | anything that a file can hold: a number, text, bytes, a list, a map or a tensor |
//! | [`Record`] | named fields: the samples of each stream of one sequence, or else any values |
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

pub(crate) mod buffer;
pub(crate) mod element;
pub(crate) mod gather;
pub(crate) mod grid;
pub(crate) mod pool;
mod ragged;
mod record;
mod samples;
mod schema;
mod shape;
pub(crate) mod size;
mod sparse;
mod tensor;
mod value;

pub use element::{Element, ElementType};
pub use grid::{Grid, Span};
/// A float of 16 bits, from the `half` crate, as candle and burn use it.
pub use half::{bf16, f16};
pub use ragged::Ragged;
pub use record::Record;
pub use samples::{Samples, Storage};
pub use schema::{Schema, StreamDescription};
pub(crate) use shape::{check_offsets, offsets_of, volume};
pub use sparse::Sparse;
pub use tensor::Tensor;
pub use value::Value;
