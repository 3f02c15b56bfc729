//! Samplers: pipelines of indices, to [`fetch`](crate::Pipeline::fetch) from a dataset.
//!
//! One pass is one epoch. The order depends on the pipeline's [`seed`](crate::Pipeline::seed) and
//! [`epoch`](crate::Pipeline::epoch) and on nothing else, and a resume costs the same anywhere in it.

mod alias;
mod draws;
mod indices;
mod permutation;
mod sorted;
mod uniform;
mod weighted;

pub use indices::{Indices, split};
pub use sorted::{sorted, sorted_by};
pub use uniform::{random, sequential};
pub use weighted::{weighted, weighted_without_replacement};
