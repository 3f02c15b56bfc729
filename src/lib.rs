//! An async streaming dataloader: the same batches on every run, and an exact resume at any step.
//!
//! Samplers and readers are [`Pipeline`]s, which are `Stream`s. Chain stages on one, and its I/O
//! and CPU work overlap with your training step.
//!
//! # Streaming files
//!
//! ```
//! use batchline::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Doc {
//!     text: String,
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! # let folder = tempfile::tempdir()?;
//! # let (corpus, saved) = (folder.path().join("*.jsonl"), folder.path().join("loader.json"));
//! # std::fs::write(folder.path().join("0.jsonl"), "{\"text\": \"Hello\"}\n".repeat(100))?;
//! let tokenizer = Tokenizer::bytes();
//! let mut batches = jsonl::<Doc>(corpus)
//!     .shuffle(10_000)
//!     .try_par_map(Auto, move |doc| tokenizer.encode(&doc.text))
//!     .batch_sorted(4096, Budget::tokens(16_384), Vec::len)
//!     .par_map(Auto, pad(0))
//!     .prefetch(4)
//!     .seed(42)
//!     .resume(Checkpoint::load_if_exists(&saved)?);
//!
//! while let Some(batch) = batches.try_next().await? {
//!     assert!(batch.ids().len() <= 16_384);
//!     batches.checkpoint()?.save(&saved)?;
//! }
//! println!("{}", batches.stats());
//! # Ok(()) }
//! ```
//!
//! # Reading by index, in a synchronous loop
//!
//! ```
//! use batchline::prelude::*;
//!
//! let samples = dataset::from_vec(vec![0.5f32; 1000]);
//! let train = sampler::random(samples.len())
//!     .fetch(samples, Auto)
//!     .par_map_seeded(Auto, |x, rng| x + rng.uniform() as f32)
//!     .batch(100);
//! for epoch in 0..3 {
//!     for batch in train.epoch(epoch).blocking() {
//!         assert_eq!(batch?.len(), 100);
//!     }
//! }
//! # Ok::<(), batchline::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | read files, on disk or behind a URL | [`reader`], [`storage`] |
//! | visit indices in some order | [`sampler`] |
//! | plug in your own data | [`Dataset`], [`Source`], [`reader::Format`] |
//! | write a stage of your own | [`stage`] |
//! | map, shuffle, batch and prefetch | [`Pipeline`] |
//! | do that on any other `Stream` | [`BatchStreamExt`] |
//! | tokenize and pad | [`Tokenizer`], [`Padding`] |
//! | mix sources, and pack rows | [`Mix`], [`Packing`] |
//! | describe, transform and pack named streams | [`data`], [`transform`], [`sampler::Timeline`] |
//! | decode and augment images | `vision` |
//! | feed candle, burn or `ndarray` | [`interop`], [`Pipeline::to_device`] |
//! | draw negatives | [`sampler::CandidateSampler`] |
//! | share the data among ranks | [`Pipeline::distribute`] |
//! | stop and continue | [`Checkpoint`], [`CheckpointFolder`] |
//! | handle failures, and find what is slow | [`Error`], [`Stats`], [`Pipeline::explain`], [`Recording`] |
//! | test your own datasets, sources and stages | [`testing`] |
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `arrow`, `npy`, `parquet`, `tfrecord`, `webdataset` | those [formats](reader) |
//! | `http`, `s3`, `gcs`, `azure` | those [URLs](storage) |
//! | `image` | the module `vision` |
//! | `burn`, `candle`, `ndarray` | those [bridges](interop) |
//! | `progress` | `Pipeline::progress_bar` |
//! | `tokenizer` | Hugging Face `tokenizer.json` files |
//! | `cli` | the `batchline` command, with every format |

/// Compiles the examples in the README and the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/guarantees.md")]
#[doc = include_str!("../docs/storage.md")]
#[doc = include_str!("../docs/ranks.md")]
#[doc = include_str!("../docs/splits.md")]
#[doc = include_str!("../docs/pretraining.md")]
#[doc = include_str!("../docs/sequences.md")]
#[doc = include_str!("../docs/negatives.md")]
#[doc = include_str!("../docs/extending.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/pytorch.md")]
#[doc = include_str!("../docs/tuning.md")]
#[cfg_attr(feature = "image", doc = include_str!("../docs/images.md"))]
#[cfg_attr(feature = "candle", doc = include_str!("../docs/trainers.md"))]
struct Manual;

mod collate;
mod combinators;
pub mod data;
mod error;
mod format;
pub mod interop;
mod pipeline;
mod random;
pub mod reader;
pub mod sampler;
pub mod stage;
mod stats;
pub mod storage;
pub mod stream;
mod system;
pub mod testing;
pub mod transform;
#[cfg(feature = "image")]
pub mod vision;

pub use collate::{Overflow, PackedBatch, PackedRow, Packing, PaddedBatch, Padding, pad};
pub use combinators::bucket::Buckets;
pub use combinators::many::Chunk;
pub use combinators::mix::{Mix, Stop};
pub use combinators::split::distribute::GlobalBatch;
pub use combinators::split::lanes::Lanes;
pub use error::origin::Origin;
pub use error::{BoxError, Error, ErrorKind, Result};
pub use pipeline::blocking::Blocking;
pub use pipeline::checkpoint::Change;
pub use pipeline::checkpoint::folder::CheckpointFolder;
pub use pipeline::dataset::{self, Dataset};
pub use pipeline::ranks::{Replica, Tail, ThreadVote};
pub use pipeline::source::{self, Source};
pub use pipeline::{Checkpoint, Minibatch, Pipeline, Rows, SampleBatch, Step};
pub use random::rng::SeededRng;
pub use stats::bottleneck::{Bottleneck, BottleneckKind};
pub use stats::left_out::LeftOut;
pub use stats::recording::Recording;
pub use stats::{SourceStats, StageStats, Stats};
pub use stream::BatchStreamExt;
pub use stream::budget::Budget;
pub use stream::concurrency::{Auto, Concurrency, PrefetchDepth, Workers};
pub use stream::threads::Threads;
pub use system::cores::cores;
pub use transform::text::Tokenizer;

/// What most programs need: `use batchline::prelude::*`.
///
/// It leaves out the `StreamExt` traits, so it goes with that of `futures` or of `tokio-stream`.
pub mod prelude {
    pub use crate::reader::{Files, jsonl, lines};
    pub use crate::{
        Auto, BatchStreamExt, BoxError, Buckets, Budget, Checkpoint, CheckpointFolder, Concurrency,
        Dataset, GlobalBatch, Lanes, Minibatch, Mix, Overflow, PackedBatch, PackedRow, Packing,
        PaddedBatch, Padding, Pipeline, Replica, Source, Step, Stop, Tail, Tokenizer, dataset, pad,
        sampler,
    };
}
