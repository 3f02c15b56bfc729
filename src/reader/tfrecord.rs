//! Readers of TFRecord files.

use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;

use super::decode::Restart;
use super::files::{Files, Shards};
use super::shard::{Blocks, Kind, Shard, amended, read_files};
use crate::format::cut::{Cut, Cutter};
use crate::format::example;
use crate::format::options::Options;
use crate::format::tfrecord::{IsZlib, TfRecordCutter, ZlibCutter, add_features, payload};
use crate::pipeline::Pipeline;
use crate::storage::local::BLOCK;

/// The `tf.train.Example`s or `SequenceExample`s of TFRecord files, as any `serde` type or as a
/// [`Value`](super::Value). Both checksums are verified, and TensorFlow's GZIP and ZLIB compression
/// are told by a file's first bytes.
///
/// Every feature is a list. One value also serves as itself, and none as `None`. Take bytes as
/// `Bytes` or `String`.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Photo {
///     id: i64,
///     #[serde(rename = "image/encoded")]
///     jpeg: Option<batchline::reader::Bytes>,
/// }
///
/// # let path = "tests/fixtures/data/ids.tfrecord";
/// let photo = batchline::reader::tfrecord::<Photo>(path).blocking().nth(1).unwrap()?;
/// assert_eq!((photo.id, photo.jpeg), (1, None));
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn tfrecord<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    framed(files.into(), true).parsed(Arc::new(|record| example::parse(payload(record)?)))
}

/// The payloads of TFRecord files as they are. Both checksums are verified.
pub fn tfrecord_raw(files: impl Into<Files>) -> Pipeline<Bytes> {
    framed(files.into(), false)
        .parsed(Arc::new(|record| payload(record).map(Bytes::copy_from_slice)))
}

fn framed(files: Files, has_features: bool) -> Pipeline<Bytes> {
    read_files(Kind::new("tfrecord", "record"), files, move |shard, options| {
        let columns =
            example::of_partition(if has_features { &shard.split.file.partition } else { &[] });
        amended(records(shard, options.clone()), move |record| add_features(&columns, record))
    })
}

fn records(shard: Shard, options: Arc<Options>) -> Blocks<Bytes> {
    Box::pin(try_stream! {
        let mut blocks = shard.clone().cut(TfRecordCutter::new(&options));
        while let Some(block) = blocks.try_next().await? {
            let error = block.records.first().and_then(|first| first.value.as_ref().err());
            match error.is_some_and(|error| error.downcast_ref::<IsZlib>().is_some()) {
                true => blocks = zlib_records(shard.clone(), ZlibCutter::new(&options)),
                false => yield block,
            }
        }
    })
}

fn zlib_records(shard: Shard, mut cutter: ZlibCutter) -> Blocks<Bytes> {
    Box::pin(try_stream! {
        let Shard { split, handle, .. } = &shard;
        let among = handle.listed::<Shards>().interleave * handle.lanes();
        let mut blocks = split.file.blocks(0..split.file.size, BLOCK, among, &handle.run.io);
        let ending = 'file: loop {
            let Some(mut input) = blocks.try_next().await? else { break cutter.finish() };
            loop {
                let (counters, mut records, has_more);
                (counters, records) = (handle.counters().clone(), Vec::new());
                let cut = move || Ok((counters.work(|| cutter.cut(&mut input, &mut records)), cutter, input, records));
                (has_more, cutter, input, records) = handle.run.cpu.run(cut).await?;
                if let Some(block) = shard.in_turn(Restart::default(), records) {
                    yield block;
                }
                match has_more {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(damage) => break 'file Err(damage),
                }
            }
        };
        let damage = ending.err().map(|damage| damage.context("the file cannot be read from here on"));
        let last = damage.map(|damage| Cut::new(cutter.records.next_number(), 0, Err(damage)));
        if let Some(block) = shard.in_turn(Restart::default(), Vec::from_iter(last)) {
            yield block;
        }
    })
}
