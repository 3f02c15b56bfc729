//! Tools for your own tests: seeded test data, assertions, faulty sources, and a conformance check.
//!
//! ```
//! use std::time::Duration;
//!
//! use batchline::prelude::*;
//! use batchline::testing::{self, Mock};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> batchline::Result<()> {
//! // In a `#[tokio::test(start_paused = true)]`, these waits take no real time.
//! let slow = Mock::new(8).delay(Duration::from_secs(1));
//! let began = tokio::time::Instant::now();
//! let mut batches = sampler::sequential(8).fetch(slow.clone(), 4).batch(8);
//! assert_eq!(batches.try_next().await?, Some((0..8).collect()));
//! assert_eq!((began.elapsed().as_secs(), slow.most_at_once()), (2, 4));
//!
//! testing::check_stage(|numbers| numbers.scan(0, |sum, n| { *sum += n; *sum })).await?;
//! # Ok(()) }
//! ```

mod assertions;
mod conformance;
mod custom_stage;
mod format;
mod generators;
mod mock;

pub use assertions::{assert_sparse_eq, assert_tensor_eq, assert_values_eq};
pub use conformance::{check_dataset, check_pipeline, check_source, check_stage};
pub use custom_stage::check_custom_stage;
pub use format::check_format;
pub use generators::{
    RandomSparse, fixed_sequence_offsets, sequence_dims, sequence_offsets, string,
    subsequence_offsets, uniform,
};
pub use mock::Mock;
