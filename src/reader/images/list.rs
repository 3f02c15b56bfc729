//! Image files, each with a label of any type.

use std::path::Path;
use std::sync::Arc;

use crate::error::{BoxError, Result, require};
use crate::format::image::EncodedImage;
use crate::pipeline::dataset::Dataset;
use crate::reader::files::Files;
use crate::reader::whole::WholeFiles;
use crate::stats::left_out::LeftOut;

/// Image files and a label for each, as a [`Dataset`]. Clones share the list.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::vision::ImageList;
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # for name in ["a.jpg", "b.jpg"] { std::fs::write(folder.join(name), "")?; }
///
/// let ages = ImageList::open([folder.join("b.jpg"), folder.join("a.jpg")], vec![31.5f32, 7.0])?;
/// let (image, age) = sampler::sequential(ages.len()).fetch(ages, Auto).blocking().next().unwrap()?;
/// assert_eq!((image.path(), age), (Some(&*folder.join("b.jpg")), 31.5));
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("ImageList({:?})", files.identity())]
pub struct ImageList<L = usize> {
    files: WholeFiles,
    labels: Arc<[L]>,
}

impl<L> ImageList<L> {
    /// Finds the files, on disk or behind URLs, and reads none yet.
    ///
    /// # Errors
    ///
    /// If a file is missing, or there is not one label for each.
    pub fn open(files: impl Into<Files>, labels: Vec<L>) -> Result<Self> {
        let files = WholeFiles::open(files)?;
        let (found, given) = (files.len(), labels.len());
        require!(found == given, "there are {found} files, but {given} labels")?;
        Ok(Self { files, labels: labels.into() })
    }

    /// Each sample's path, by index.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.paths()
    }

    /// Each sample's label, by index.
    pub fn labels(&self) -> &[L] {
        &self.labels
    }
}

impl<L: Clone + Send + Sync + 'static> Dataset for ImageList<L> {
    type Item = (EncodedImage, L);

    fn len(&self) -> usize {
        self.files.len()
    }

    async fn get(&self, index: usize) -> Result<Self::Item, BoxError> {
        let file = self.files.get(index).await?;
        Ok((EncodedImage { bytes: file.bytes, path: Some(file.path) }, self.labels[index].clone()))
    }

    fn identity(&self) -> String {
        self.files.identity()
    }

    fn left_out(&self) -> &[LeftOut] {
        self.files.left_out()
    }
}
