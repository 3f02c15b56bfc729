//! The ways to add a stage, which combinators, readers and packers share.

mod concurrent;
mod each;
mod endless;
pub(crate) mod fetch;
mod members;
mod parse;
mod resumable;
mod samples;
mod sieve;
mod snapshots;
mod windows;

pub(crate) use concurrent::{samples_on_workers, unordered};
pub(crate) use each::{SEEDED_MAP, each, is_light, item_rng};
pub(crate) use endless::{Drops, FEW, MANY, empty_passes_allowed};
pub(crate) use members::Members;
pub(crate) use parse::{Parses, Raw};
pub(crate) use resumable::outputs_before;
pub(crate) use samples::{OverSamples, on_samples};
pub(crate) use sieve::Sieve;
pub(crate) use snapshots::{Inside, changed};
pub(crate) use windows::{LARGE, sorted_by};
