//! Image transforms, and batches of images.
#![cfg(feature = "image")]

#[path = "../common/mod.rs"]
mod common;

mod batches;
mod chance;
mod composition;
mod controller;
// With any fewer features, the example would be built without `image`.
#[cfg(all(feature = "cli", feature = "tokenizer", feature = "azure"))]
mod example;
mod meanings;
mod mixing;
mod pipelines;
mod refusals;
mod support;
