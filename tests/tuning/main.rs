//! A pipeline that explains and tunes itself.

#[path = "../common/mod.rs"]
mod common;

mod auto;
mod recording;
mod report;
mod stalls;

use std::time::Duration;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
