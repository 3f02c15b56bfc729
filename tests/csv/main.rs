//! The reader of CSV and TSV.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the other readers' tests use the rest")]
#[path = "../reader/fixtures.rs"]
mod fixtures;

mod cells;
mod dialects;
mod faults;
mod guarantees;
mod round_trip;
mod support;
