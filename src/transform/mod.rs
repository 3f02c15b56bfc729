//! Work on single samples.

pub(crate) mod text;
