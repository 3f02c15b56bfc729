//! Stages that are written outside the crate.

mod check;
#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/custom_stage.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;
mod large;
mod pipelines;
mod streams;
mod support;
