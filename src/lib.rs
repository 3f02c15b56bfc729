//! An async streaming dataloader.

mod collate;
mod counters;
mod digest;
mod error;
mod format;
mod origin;
mod pipeline;
pub mod reader;
mod rng;
pub mod sampler;
mod stats;
mod storage;
pub mod stream;
mod sync;
mod transform;

pub use collate::{PaddedBatch, Padding, pad};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use origin::Origin;
pub use pipeline::dataset::{self, Dataset};
pub use pipeline::source::{self, Source};
pub use pipeline::{Blocking, Checkpoint, Pipeline};
pub use rng::SeededRng;
pub use stats::{StageStats, Stats};
pub use stream::BatchStreamExt;
pub use stream::budget::Budget;
pub use stream::concurrency::{Auto, Concurrency};
pub use transform::text::Tokenizer;

/// What most programs need: `use batchline::prelude::*`.
///
/// It leaves out the `StreamExt` traits, so it goes with that of `futures` or of `tokio-stream`.
pub mod prelude {
    pub use crate::reader::{Files, Json, jsonl, lines};
    pub use crate::{
        Auto, BatchStreamExt, BoxError, Budget, Checkpoint, Concurrency, Dataset, PaddedBatch,
        Padding, Pipeline, Source, Tokenizer, dataset, pad, sampler,
    };
}
