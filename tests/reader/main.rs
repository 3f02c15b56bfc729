//! The readers of text lines and JSON Lines.

#[path = "../common/mod.rs"]
mod common;

mod binary;
mod changes;
mod compression;
mod custom;
mod fixtures;
mod folders;
mod interleave;
mod json;
mod partitions;
mod paths;
mod resume;
mod text;
