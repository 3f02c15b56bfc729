//! Parquet and Arrow, by rows, by groups and by index.
#![cfg(feature = "parquet")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/served.rs"]
mod served;

mod by_index;
mod columns;
mod damage;
mod dictionaries;
mod lanes;
mod limits;
mod order;
mod partitions;
mod samples;
mod streams;
mod support;
mod tensor_types;
mod tensors;
mod times;
mod types;
