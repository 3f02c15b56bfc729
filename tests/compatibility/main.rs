//! What each release must keep: the orders of seeds, and the checkpoints, indexes and caches in
//! `tests/fixtures`.
//!
//! If one of these fails, users' saved runs would go on differently. Never change a fixture. With
//! `BATCHLINE_RECORD=1`, a case that has none is added.

mod cases;
mod changes;
#[path = "../common/mod.rs"]
mod common;
mod files;
mod mixes;
mod orders;
mod runs;
mod seed_42;

use std::path::PathBuf;

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn is_recording() -> bool {
    std::env::var_os("BATCHLINE_RECORD").is_some()
}
