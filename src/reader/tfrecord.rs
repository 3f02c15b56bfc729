//! Readers of TFRecord files.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::files::Files;
use super::shard::{Kind, cut_files};
use crate::format::example;
use crate::format::tfrecord::{TfRecordCutter, payload};
use crate::pipeline::Pipeline;

/// The `tf.train.Example`s or `SequenceExample`s of TFRecord files, as any `serde` type or as a
/// [`Value`](super::Value). Both checksums are verified.
///
/// Every feature is a list. One value also serves as itself, and none as `None`. Take bytes as
/// `Bytes` or `String`.
///
/// ```no_run
/// #[derive(serde::Deserialize)]
/// struct Photo {
///     #[serde(rename = "image/encoded")]
///     jpeg: bytes::Bytes,
///     label: i64,
/// }
///
/// let photos = batchline::reader::tfrecord::<Photo>("train-*-of-01024");
/// ```
pub fn tfrecord<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    framed(files.into()).parsed(Arc::new(|record| example::parse(payload(record)?)))
}

/// The payloads of TFRecord files as they are. Both checksums are verified.
pub fn tfrecord_raw(files: impl Into<Files>) -> Pipeline<Bytes> {
    framed(files.into()).parsed(Arc::new(|record| payload(record).map(Bytes::copy_from_slice)))
}

fn framed(files: Files) -> Pipeline<Bytes> {
    cut_files(Kind::new("tfrecord", "record"), files, |_, options| TfRecordCutter::new(options))
}
