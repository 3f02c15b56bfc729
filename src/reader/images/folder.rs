//! A folder of images for each class.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::classes::Tree;
use super::list::ImageList;
use super::splits;
use crate::error::{BoxError, Error, Result, require};
use crate::format::image::EncodedImage;
use crate::pipeline::dataset::Dataset;
use crate::random::digest::Digest;
use crate::reader::files::Files;
use crate::stats::left_out::LeftOut;

/// A folder with a folder of images for each class, as a [`Dataset`] of images and class numbers.
///
/// Classes and samples are in torchvision's order: by the code points of their names, so `Zebra`
/// comes before `ant`, and `10` before `2`. Images may lie at any depth below their class, and are
/// told by their extension, in any case. On a disk, a class with no images keeps its number.
///
/// Images that cannot be decoded, such as HEIC and AVIF, are samples too, and become bad records.
/// Hidden names, files that are not images and images outside any class are not samples, and
/// [`left_out`](Dataset::left_out) lists them.
///
/// ```
/// use batchline::vision::ImageFolder;
/// # let folder = tempfile::tempdir()?;
/// # let root = folder.path();
/// # for class in ["cat", "dog"] { std::fs::create_dir(root.join(class))?; }
///
/// for name in ["dog/1.jpg", "cat/1.JPEG", "cat/2.png", "cat/notes.txt"] {
///     std::fs::write(root.join(name), "")?;
/// }
/// let images = ImageFolder::open(root)?;
/// assert_eq!(images.classes(), ["cat", "dog"]);
/// assert_eq!(images.labels(), [0, 0, 1]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("ImageFolder({:?})", self.identity())]
pub struct ImageFolder {
    list: ImageList,
    classes: Arc<[String]>,
}

impl ImageFolder {
    /// Lists one folder, on disk or in a bucket, and reads no image yet.
    ///
    /// # Errors
    ///
    /// If it is missing, or no folder in it has an image.
    ///
    /// Also if it is a held-out split, such as `val` or `test`, and its classes differ from those
    /// of the `train` folder beside it, since the two would number them differently. With no
    /// training folder, it must have all the classes of the other splits. Open such a folder with
    /// [`open_with_classes`](Self::open_with_classes).
    pub fn open(root: impl Into<Files>) -> Result<Self> {
        let root: Files = root.into();
        let tree = Tree::list(only_path(&root)?, &root.remote)?;
        splits::compare(only_path(&root)?, &root.remote, &tree)
            .map_err(|error| error.context(tree.folder.display()))?;
        let classes = tree.classes.iter().map(|class| class.display().to_string()).collect();
        Ok(Self { list: ImageList::open(root.only(tree.found), tree.labels)?, classes })
    }

    /// Lists one folder, and numbers its classes by their places in `classes`. It need not have
    /// them all, and no other folder is looked at.
    ///
    /// ```
    /// use batchline::vision::ImageFolder;
    /// # let folder = tempfile::tempdir()?;
    /// # let root = folder.path();
    ///
    /// for class in ["train/cat", "train/dog", "val/dog"] {
    ///     std::fs::create_dir_all(root.join(class))?;
    ///     std::fs::write(root.join(class).join("1.jpg"), "")?;
    /// }
    /// let train = ImageFolder::open(root.join("train"))?;
    /// let val = ImageFolder::open_with_classes(root.join("val"), train.classes())?;
    /// assert_eq!(val.labels(), [1]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is missing, has no image, or has one in a class that is not given, or if a class is
    /// given twice.
    pub fn open_with_classes(
        root: impl Into<Files>,
        classes: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self> {
        let root: Files = root.into();
        let classes: Arc<[String]> = classes.into_iter().map(|name| name.as_ref().into()).collect();
        let mut numbers = HashMap::new();
        for (number, class) in classes.iter().enumerate() {
            let is_new = numbers.insert(&**class, number).is_none();
            require!(is_new, "the class {class:?} is given twice")?;
        }
        let Tree { folder, found, classes: own, labels } =
            Tree::list(only_path(&root)?, &root.remote)?;
        let renumber = |label: usize| {
            let class = own[label].to_string_lossy();
            numbers.get(&*class).copied().ok_or_else(|| {
                let message = format!(
                    "it has images of {class:?}, which is not among the {} classes that are given: \
                     add that class, or rename or move its folder",
                    classes.len()
                );
                Error::setup(message).context(folder.display())
            })
        };
        let labels = labels.into_iter().map(renumber).collect::<Result<_>>()?;
        Ok(Self { list: ImageList::open(root.only(found), labels)?, classes })
    }

    /// The name of each class, by its number.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Each sample's path, by index.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.list.paths()
    }

    /// Each sample's class, by index.
    pub fn labels(&self) -> &[usize] {
        self.list.labels()
    }
}

fn only_path(root: &Files) -> Result<&Path> {
    match &root.paths[..] {
        [folder] => Ok(folder),
        paths => Err(Error::setup(format!("one folder is needed, and not {} paths", paths.len()))),
    }
}

impl Dataset for ImageFolder {
    type Item = (EncodedImage, usize);

    fn len(&self) -> usize {
        self.list.len()
    }

    fn get(&self, index: usize) -> impl Future<Output = Result<Self::Item, BoxError>> + Send {
        self.list.get(index)
    }

    fn identity(&self) -> String {
        let add = |digest: Digest, &label: &usize| digest.word(label as u64);
        let labels = self.labels().iter().fold(Digest::default(), add).finish();
        format!("{}, {} classes #{labels:016x}", self.list.identity(), self.classes.len())
    }

    fn left_out(&self) -> &[LeftOut] {
        self.list.left_out()
    }
}
