//! The ways to add a stage, which combinators, readers and packers share.

pub(crate) mod concurrent;
pub(crate) mod each;
pub(crate) mod endless;
pub(crate) mod fetch;
pub(crate) mod members;
pub(crate) mod parse;
pub(crate) mod resumable;
pub(crate) mod samples;
pub(crate) mod snapshots;
pub(crate) mod windows;
