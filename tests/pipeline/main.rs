//! What a `Pipeline` promises its users, one topic to a module.

mod bad_input;
mod batches;
mod checkpoint_file;
#[path = "../common/mod.rs"]
mod common;
mod dataset;
mod endless;
mod epochs;
mod errors;
mod explain;
mod failures;
mod joins;
mod length;
mod mismatch;
mod origin;
mod randomness;
mod resume;
mod source;
mod stats;
mod stream_ext;
mod support;
