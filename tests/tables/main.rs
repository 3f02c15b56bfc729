//! Parquet and Arrow, by rows, by groups and by index.
#![cfg(feature = "parquet")]

#[path = "../common/mod.rs"]
mod common;

mod by_index;
mod columns;
mod damage;
mod limits;
mod order;
mod samples;
mod streams;
mod support;
mod tensors;
mod types;
