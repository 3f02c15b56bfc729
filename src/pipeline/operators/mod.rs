//! The stages of a [`Pipeline`](crate::pipeline::Pipeline), by family.

mod aligned;
mod batch;
mod bucket;
mod count;
pub(crate) mod deal;
mod device;
pub(crate) mod each;
pub(crate) mod epochs;
pub(crate) mod group;
pub(crate) mod lanes;
pub(crate) mod mix;
pub(crate) mod parallel;
pub(crate) mod prefetch;
mod samples;
pub(crate) mod shard;
pub(crate) mod side;
pub use bucket::Buckets;
pub(crate) mod endless;
pub(crate) mod fetch;
mod flat_map;
mod join;
pub(crate) mod map;
pub(crate) mod members;
pub(crate) mod parse;
mod results;
mod scan;
pub(crate) mod window;
