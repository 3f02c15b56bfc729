//! Turning the samples of a batch into arrays.

mod pad;

pub use pad::{PaddedBatch, Padding, pad};
