//! Random numbers and hashes that are the same on every platform and in every release.

pub(crate) mod digest;
pub(crate) mod math;
pub(crate) mod rng;
