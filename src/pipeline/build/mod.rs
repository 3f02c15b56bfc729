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

pub(crate) use concurrent::unordered;
pub(crate) use each::{SEEDED_MAP, each, is_light, item_rng};
pub(crate) use endless::{Drops, FEW, MANY, empty_passes_allowed};
pub(crate) use members::Members;
pub(crate) use parse::Parses;
pub(crate) use snapshots::{Inside, changed};
pub(crate) use windows::{LARGE, sorted_by};
