//! The reader of CNTK's text format.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the line readers' tests use the rest")]
#[path = "../reader/fixtures.rs"]
mod fixtures;

mod faults;
mod files;
mod grammar;
mod properties;
mod published;
mod support;
mod timeline;
