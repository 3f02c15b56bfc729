//! Combinators on any [`Stream`](futures::Stream), through [`BatchStreamExt`].
//!
//! They mix freely with those of `futures` and `tokio-stream`. A [`Pipeline`](crate::Pipeline)
//! runs the same code, and adds checkpoints, origins and statistics.

mod adapter;
pub(crate) mod batch;
mod batch_by_tokens;
pub(crate) mod budget;
pub(crate) mod buffer;
pub(crate) mod bytes;
pub(crate) mod chunk;
pub(crate) mod concurrency;
mod ext;
pub(crate) mod flow;
mod latency;
pub(crate) mod map_async;
pub(crate) mod par_map;
pub(crate) mod parallel;
pub(crate) mod pool;
pub(crate) mod prefetch;
pub(crate) mod runner;
pub(crate) mod shuffle;
pub(crate) mod sort_pool;
mod staged;
pub(crate) mod threads;
mod timed;
pub(crate) mod window;
pub(crate) mod work_queue;

pub use batch::{Batch, TryBatch};
pub use batch_by_tokens::{BatchByTokens, TryBatchByTokens};
pub use ext::BatchStreamExt;
pub use map_async::MapAsync;
pub use par_map::ParMap;
pub use prefetch::Prefetch;
pub use shuffle::Shuffle;
pub use sort_pool::{SortPool, TrySortPool};
pub use staged::Staged;
