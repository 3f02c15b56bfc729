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
/// ```no_run
/// #[derive(serde::Deserialize)]
/// struct Photo {
///     jpg: bytes::Bytes,
///     cls: u32,
///     txt: Option<String>,
/// }
///
/// let photos = batchline::reader::webdataset::<Photo>("train-{000..146}.tar");
/// ```
pub fn webdataset<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    let samples = cut_files(Kind::new("webdataset", "sample"), files.into(), |_, options| {
        TarCutter::new(options)
    });
    samples.decoded(|sample| sample.parse())
}
