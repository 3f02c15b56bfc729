//! Turning samples into arrays.

mod pack;
mod pad;

pub use pack::{Overflow, PackedBatch, PackedRow, Packing};
pub use pad::{PaddedBatch, Padding, pad};
