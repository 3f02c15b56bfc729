//! Feeding trainers: the bridges to other crates, and the examples that use them.
#![cfg(all(
    feature = "arrow",
    feature = "burn-example",
    feature = "candle-example",
    feature = "image",
    feature = "ndarray"
))]

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/program.rs"]
mod program;

mod burn_dataset;
mod burn_loader;
mod mnist;
mod tensors;
