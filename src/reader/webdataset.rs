//! The reader of WebDataset's tar files.

use serde::de::DeserializeOwned;

use super::files::Files;
use super::shard::{Kind, cut_files};
use crate::format::webdataset::TarCutter;
use crate::pipeline::Pipeline;

/// The samples of tar files, as any `serde` type or as a [`Value`](super::Value).
///
/// Consecutive members whose paths agree up to the first dot of the name are a sample. Its fields
/// are `__key__` and each member's extension, in lower case. A member gives its bytes, or the text,
/// number or JSON object that they spell.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Photo {
///     __key__: String,
///     cls: u32,
///     jpg: Option<batchline::reader::Bytes>,
/// }
///
/// # let path = "tests/fixtures/data/ids.tar";
/// // A tar file of 0.cls, 1.cls and so on.
/// let photo = batchline::reader::webdataset::<Photo>(path).blocking().nth(1).unwrap()?;
/// assert_eq!((&*photo.__key__, photo.cls, photo.jpg), ("1", 1, None));
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn webdataset<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    let samples = cut_files(Kind::new("webdataset", "sample"), files.into(), |_, options| {
        TarCutter::new(options)
    });
    samples.decoded(|sample| sample.parse())
}
