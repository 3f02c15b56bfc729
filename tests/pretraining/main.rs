//! What a pre-training run is built from: mixes, packed rows, length buckets and token files.

#[path = "../common/mod.rs"]
mod common;

mod buckets;
mod changes;
mod changes_model;
mod leave_out;
mod mix;
mod mix_resume;
mod pack;
mod pack_model;
mod support;
mod tokens;
