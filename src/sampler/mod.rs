//! Samplers: pipelines of indices, to [`fetch`](crate::Pipeline::fetch) from a dataset.
//!
//! One pass is one epoch. The order depends on the pipeline's [`seed`](crate::Pipeline::seed) and
//! [`epoch`](crate::Pipeline::epoch) and on nothing else, and a resume costs the same anywhere in it.
//!
//! A [`Timeline`] gives minibatches of sequences, counted in samples. A [`CandidateSampler`] draws
//! classes for sampled losses.

mod alias;
mod candidate;
mod distinct;
pub(crate) mod draws;
mod indices;
pub(crate) mod negatives;
mod permutation;
mod sorted;
mod timeline;
mod uniform;
mod weighted;
mod weights;

pub use candidate::CandidateSampler;
pub use distinct::Distinct;
pub use indices::{Indices, split};
pub use negatives::{Candidates, Negatives};
pub use sorted::{sorted, sorted_by};
pub use timeline::{MinibatchSize, ShuffleWindow, Timeline};
pub use uniform::{random, sequential, with_replacement};
pub use weighted::{weighted, weighted_without_replacement};
