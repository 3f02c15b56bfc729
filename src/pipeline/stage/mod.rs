//! The stages of a [`Pipeline`](super::Pipeline), by family.

mod batch;
mod count;
mod each;
mod epochs;
mod fetch;
mod flat_map;
mod join;
mod map;
mod parallel;
pub(super) mod parse;
mod prefetch;
mod scan;
mod window;
