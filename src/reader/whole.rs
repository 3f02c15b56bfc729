//! Files that are one sample each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::description::{Description, describe};
use super::files::Files;
use crate::error::{BoxError, Error, Result};
use crate::format::options::over_limit;
use crate::pipeline::dataset::{Dataset, out_of_range};
use crate::stats::left_out::LeftOut;
use crate::storage::file::Listed;

/// Whole files as a [`Dataset`], one sample each, as they are stored. Clones share the list.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::WholeFiles;
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
///
/// std::fs::write(folder.join("a.wav"), "RIFF")?;
/// let clips = WholeFiles::open(folder.join("*.wav"))?;
/// let clip = sampler::random(clips.len()).fetch(clips, 64).blocking().next().unwrap()?;
/// assert_eq!((clip.path(), &clip.bytes()[..]), (&*folder.join("a.wav"), &b"RIFF"[..]));
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("WholeFiles({:?})", description.identity)]
pub struct WholeFiles {
    files: Arc<[Listed]>,
    limit: usize,
    description: Description,
}

/// One sample of [`WholeFiles`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WholeFile {
    pub(super) path: PathBuf,
    pub(super) bytes: Bytes,
}

impl WholeFile {
    /// Its path, or its URL without the query.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its content. A clone of it is no copy.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}

impl WholeFiles {
    /// Lists the files, and reads only a few, by which a resume notices other content.
    pub fn open(files: impl Into<Files>) -> Result<Self> {
        let files = files.into();
        let (found, limit) = (files.find()?, files.options.max_record_bytes);
        Ok(Self { description: describe(&found)?, files: found.files.into(), limit })
    }

    /// Each sample's path, by index.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.iter().map(|file| &*file.path)
    }
}

impl Dataset for WholeFiles {
    type Item = WholeFile;

    fn len(&self) -> usize {
        self.files.len()
    }

    async fn get(&self, index: usize) -> Result<WholeFile, BoxError> {
        let file = self.files.get(index).ok_or_else(|| out_of_range(index, self.len()))?.clone();
        let (path, whole) = (file.path.clone(), 0..file.size);
        let bytes = match &file.remote {
            _ if file.size > self.limit as u64 => Err(file.locate(over_limit("file", self.limit))),
            Some(_) => file.read_unpooled(whole).await,
            None => tokio::task::spawn_blocking(move || file.read_here(whole, &mut None))
                .await
                .map_err(Error::fatal)?,
        };
        Ok(WholeFile { path, bytes: bytes? })
    }

    fn identity(&self) -> String {
        self.description.identity.clone()
    }

    fn left_out(&self) -> &[LeftOut] {
        &self.description.left_out
    }
}
