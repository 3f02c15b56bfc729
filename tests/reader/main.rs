//! The readers of text lines and JSON Lines.

#[path = "../common/mod.rs"]
mod common;

mod compression;
mod fixtures;
mod interleave;
mod json;
mod paths;
mod resume;
mod text;
