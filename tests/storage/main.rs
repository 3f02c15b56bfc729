//! Files behind URLs: in a user's store, on the web, in the clouds, and through the cache.

#[path = "../common/mod.rs"]
mod common;
#[path = "../reader/fixtures.rs"]
#[allow(dead_code, reason = "the readers' tests use the rest")]
mod fixtures;

mod cache;
#[cfg(all(feature = "s3", feature = "gcs", feature = "azure"))]
mod clouds;
mod listing;
mod memory;
mod reading;
mod retries;
#[cfg(feature = "http")]
mod secrets;
#[cfg(feature = "http")]
mod server;
#[cfg(feature = "http")]
mod web;
