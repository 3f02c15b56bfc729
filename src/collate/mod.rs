//! Turning samples into arrays.

mod pack;
mod pad;
mod rebatch;
mod sequence;

pub use pack::{Overflow, PackedBatch, PackedRow, Packing};
pub use pad::{PaddedBatch, Padding, pad};
