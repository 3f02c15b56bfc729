//! Turning samples into arrays.

pub(crate) mod pack;
mod pad;
mod rebatch;
pub(crate) mod sequence;

pub use pack::{Overflow, PackedBatch, PackedRow, Packing};
pub use pad::{PaddedBatch, Padding, pad};
