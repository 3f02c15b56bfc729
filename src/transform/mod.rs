//! Transforms of the named streams in a [`Record`](crate::data::Record), checked against its schema.
//!
//! A [`Transform`] maps a stream's description as well as its data. [`Transforms`] lists them by
//! stream, so it knows the output's schema, and refuses a wrong list, before any data is read.
//!
//! ```
//! use batchline::data::{ElementType, Record, Schema, Storage, StreamDescription};
//! use batchline::prelude::*;
//! use batchline::transform::{self, Transforms};
//!
//! let schema = Schema::new([
//!     StreamDescription::dense("pixel", ElementType::U8, []),
//!     StreamDescription::dense("label", ElementType::U8, []),
//! ])?;
//! let transforms = Transforms::new(&schema)
//!     .then("pixel", transform::cast(ElementType::F32))?
//!     .then("pixel", transform::scale(0.5))?
//!     .then("label", transform::one_hot(3, Storage::Dense))?;
//! assert_eq!(transforms.schema().to_string(), "pixel: dense f32 [], label: dense f32 [3]");
//!
//! let record = Record::new().with("pixel", vec![7u8]).with("label", vec![2u8]);
//! let record = Pipeline::from_vec(vec![record]).transform(Auto, &transforms).blocking().next().unwrap()?;
//! assert_eq!(record["pixel"].values::<f32>()?, [3.5]);
//! assert_eq!(record["label"].values::<f32>()?, [0.0, 0.0, 1.0]);
//! # Ok::<(), batchline::Error>(())
//! ```

mod arithmetic;
pub(crate) mod controller;
mod layout;
mod one;
pub(crate) mod text;
#[cfg(feature = "image")]
pub(crate) mod vision;

pub use arithmetic::{cast, normalize, normalize_along, scale};
pub use controller::Transforms;
pub use layout::{one_hot, reshape, to_dense, to_sparse};
pub use one::{Context, FromFn, Transform, from_fn};
