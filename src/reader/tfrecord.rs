//! Readers of TFRecord files.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::files::Files;
use super::shard::{Kind, cut_files};
use crate::format::example;
use crate::format::options::Options;
use crate::format::tfrecord::{TfRecords, payload};
use crate::pipeline::Pipeline;
use crate::storage::file::Listed;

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
    cut_files(Kind::of::<TfRecords<T>>(), files.into(), |file, options| {
        TfRecords::<T>::new(file, options)
    })
    .parsed(Arc::new(|record| example::parse(payload(record)?)))
}

/// The payloads of TFRecord files as they are. Both checksums are verified.
pub fn tfrecord_raw(files: impl Into<Files>) -> Pipeline<Bytes> {
    // A payload that is no example has no place for the columns of its file's folders.
    let format =
        |_: &Listed, options: &Arc<Options>| TfRecords::<()>::new(&Listed::default(), options);
    cut_files(Kind::of::<TfRecords<()>>(), files.into(), format)
        .parsed(Arc::new(|record| payload(record).map(Bytes::copy_from_slice)))
}
