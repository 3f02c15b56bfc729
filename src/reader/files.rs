//! Which files a reader reads, and how.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::description::{Description, describe};
use super::folders;
use super::folders::names::{why_not_data, why_not_data_at_first};
use super::kept::Kept;
use super::leave_out::find_named;
use super::split::{Lines, Split, equal_parts, stretches};
use crate::error::{Error, Result, positive, require};
use crate::format::options::Options;
use crate::pipeline::checkpoint::identity::{FIRST_BYTES, WITHOUT, has, is_same, labelled};
use crate::pipeline::ranks::Lane;
use crate::pipeline::run::{Listing, StageHandle};
use crate::random::digest::Digest;
use crate::stats::left_out::LeftOut;
use crate::storage::content::Sample;
use crate::storage::file::Listed;
use crate::storage::list::Found;
use crate::storage::remote::{Remote, redacted};
use crate::stream::buffer::{Ahead, files_at_a_time};

/// The files of a reader, with its options. A path, or a list of paths, serves in its place.
///
/// | A path can be | and stands for |
/// |---|---|
/// | a file | itself |
/// | a folder | all data files below it, sorted by name; [`left_out`](Self::left_out) tells of the others |
/// | a glob, `data/**/*.jsonl` | its matches, sorted by name |
/// | braces, `train-{000..127}.gz` or `{a,b}/*.txt` | each name in turn; all must exist |
/// | a [URL](crate::storage), `s3://bucket/train/` | the same, in its store |
///
/// Files are listed at a pipeline's first poll, and so again by each `epoch` or `fresh` copy, unless
/// they are [`listed`](Self::listed). gzip, zstd, xz, bzip2 and lz4 are told by their first bytes.
///
/// A saved Hugging Face dataset is read by its `state.json`, and Delta, Iceberg and Hudi tables are
/// refused. Hive's `key=value` folders are columns of the records below them.
///
/// Files are read one after another, unless a [`shuffle`](crate::Pipeline::shuffle) follows. Then
/// they come in a new order each epoch, and 16 at a time give a record each in turn. A stage in
/// between that depends on the order, such as `take`, `skip`, `zip` or `batch`, keeps the files
/// in order, so that it picks the same records in every epoch.
///
/// ```
/// use batchline::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
///
/// std::fs::write(folder.join("0.txt"), "a\nb\n")?;
/// std::fs::write(folder.join("1.txt"), "c\nd\n")?;
/// let files = Files::new([folder.join("{0..1}.txt")]).interleave(2);
/// assert_eq!(lines(files).blocking().collect::<Result<String, _>>()?, "acbd");
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
// A URL can hold a credential.
#[debug("Files {{ paths: {:?}, .. }}", Vec::from_iter(paths.iter().map(|it| redacted(&it.to_string_lossy()))))]
#[must_use]
pub struct Files {
    pub(super) paths: Vec<PathBuf>,
    found: Option<Arc<Found>>,
    pub(super) remote: Remote,
    pub(super) shuffle: Option<bool>,
    interleave: Option<usize>,
    large: u64,
    pub(super) index_folder: Option<PathBuf>,
    pub(super) index_progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    pub(super) options: Options,
    pub(super) leave_out: Vec<String>,
}

/// What a reader has found, and how it will go through it.
pub(super) struct Shards {
    pub splits: Vec<Split>,
    /// The splits of each of the equal stretches that lanes take. Without them, lanes take splits in turn.
    pub stretches: Option<Vec<Vec<u32>>>,
    /// It is there if lanes take stretches of a small source.
    pub kept: Option<Kept>,
    pub shuffled: bool,
    pub interleave: usize,
    /// What is to be left out.
    pub options: Arc<Options>,
    #[cfg(any(feature = "arrow", feature = "npy"))]
    pub units: tokio::sync::Mutex<crate::format::units::FirstUnits>,
    /// Of the files that lanes share, by their first splits.
    #[cfg(feature = "parquet")]
    pub footers: std::sync::Mutex<std::collections::HashMap<u32, HeldFooter>>,
}

/// It is locked while a lane reads the footer, which lives for as long as any lane uses it.
#[cfg(feature = "parquet")]
type HeldFooter = Arc<tokio::sync::Mutex<std::sync::Weak<crate::format::table::parquet::Footer>>>;

impl Shards {
    /// What the reader at `handle` may read ahead, if each of its files is read as so many `streams`, and for so many `lanes`.
    pub fn ahead(&self, handle: &StageHandle, streams: usize, lanes: usize) -> Ahead {
        let copies = handle.run.copies(handle.node);
        // Lanes are mostly those of a mix, which has all its sources open.
        let readers =
            if copies > 1 { copies.div_ceil(lanes) * handle.run.sources.len() } else { 1 };
        Ahead::of(readers * self.interleave * streams, handle.lanes())
    }

    /// How many of a lane's passes, from `epoch` on, are known to be empty.
    fn known_empty(this: &dyn Any, lane: Lane, epoch: u64) -> u64 {
        let Some(Self { stretches: Some(stretches), kept: Some(kept), .. }) = this.downcast_ref()
        else {
            return 0;
        };
        let (up_to_own, later) = stretches.split_at(lane.stretch(epoch) + 1);
        let in_order = up_to_own.iter().rev().chain(later.iter().rev());
        let empty = in_order.take_while(|splits| splits.iter().all(|&split| kept.is_empty(split)));
        // The rotation does not go on evenly where the epoch wraps around.
        (empty.count() as u64).min(u64::MAX - epoch)
    }
}

impl Files {
    /// The files of each path, in the order given. For one path there is also `Files::from`.
    pub fn new(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        Self {
            paths: paths.into_iter().map(|path| path.as_ref().to_owned()).collect(),
            shuffle: None,
            interleave: None,
            large: 64 << 20,
            found: None,
            remote: Remote::new(),
            index_folder: None,
            index_progress: None,
            options: Options::default(),
            leave_out: Vec::new(),
        }
    }

    /// Shuffles the order of the files, or keeps it, whatever stages follow.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle: Some(shuffle), ..self }
    }

    /// Reads this many files at a time. The default is 1, or 16 when they are shuffled. More than 8
    /// lanes share 128 files, down to 2 each. It decides the order, so a resume cannot change it.
    pub fn interleave(self, files: usize) -> Self {
        Self { interleave: Some(files), ..self }
    }

    /// Says how to reach the paths that are URLs.
    pub fn remote(self, remote: Remote) -> Self {
        Self { remote, ..self }
    }

    /// Keeps the indexes of [`Indexed`](super::Indexed) in this folder, and nowhere else.
    pub fn index_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { index_folder: Some(folder.into()), ..self }
    }

    /// Calls `advance` with the bytes that [`Indexed`](super::Indexed) has got through since its
    /// last call, while it makes or finds the indexes. They add up to the size of the files.
    pub fn index_progress(self, advance: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { index_progress: Some(Arc::new(advance)), ..self }
    }

    /// Splits plain text and JSON Lines of this size or more by byte range. The default is 64 MiB.
    ///
    /// A file is split where one [lane](crate::Pipeline::distribute)'s share ends and the next begins. With a byte
    /// range, a lane reads only its own part, and counts its lines from there. A table of many groups is split
    /// by rows. Any other file is read whole, once by each rank, and each lane keeps a fraction of its records.
    pub fn min_split_bytes(self, size: u64) -> Self {
        Self { large: size, ..self }
    }

    /// Lists the files now, and reads the few bytes by which a resume knows them. No reader that is given the result, or a clone of it, lists them again,
    /// but for `ImageFolder`, which looks for other files.
    pub fn listed(self) -> Result<Self> {
        let found = self.find_all()?;
        let sample = found.sample.map_or_else(|| Sample::of(&found.files), Ok)?;
        Ok(self.only(Found { sample: Some(sample), ..found }))
    }

    /// The files that the paths stand for, in order. URLs come without their queries.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        Ok(self.find_all()?.files.into_iter().map(|file| file.path).collect())
    }

    /// The size of each of those files, in bytes.
    pub fn sizes(&self) -> Result<Vec<u64>> {
        Ok(self.find_all()?.files.into_iter().map(|file| file.size).collect())
    }

    /// What the folders and globs hold besides those files, and why it is not read.
    pub fn left_out(&self) -> Result<Vec<LeftOut>> {
        Ok(LeftOut::summarise(&self.find_all()?.left_out))
    }

    /// Each of those files by itself, with these options.
    pub fn each(&self) -> Result<Vec<Self>> {
        let options = Self { paths: Vec::new(), ..self.clone() };
        let one = |file: Listed| Self {
            paths: vec![file.path.clone()],
            found: Some(Found { files: vec![file], ..Found::default() }.into()),
            ..options.clone()
        };
        Ok(self.find_all()?.files.into_iter().map(one).collect())
    }

    /// The files of a reader that does not leave any out, or that has taken over those names.
    pub(super) fn find(&self) -> Result<Found> {
        require!(
            self.leave_out.is_empty(),
            "only a stream of files can `leave_out` data, and a dataset would change its indices: filter the indices instead"
        )?;
        self.find_all()
    }

    fn find_all(&self) -> Result<Found> {
        self.check()?;
        let listed = self.found.as_deref().cloned();
        listed.map_or_else(|| folders::find(&self.paths, &self.remote, why_not_data), Ok)
    }

    /// These options for some files that have been listed.
    pub(super) fn only(self, found: Found) -> Self {
        Self { found: Some(found.into()), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        positive("the number of files to interleave", self.interleave.unwrap_or(1))?;
        self.options.check()
    }

    /// The listing of what the reader at `handle` has found. Its checkpoint has the identity `saved`.
    pub(super) fn list(
        &self,
        found: Found,
        handle: &StageHandle,
        lines: Option<Lines>,
        saved: Option<&str>,
    ) -> Result<Listing> {
        let listing = |found: Found, mark: &str| {
            let Description { identity, left_out } = describe(&found)?;
            Ok::<_, Error>((self.arrange(found.files, identity + mark, handle, lines)?, left_out))
        };
        let mut listed = listing(found, "")?;
        let is_of_first_release = |saved: &&str| !has(saved, FIRST_BYTES) || has(saved, WITHOUT);
        let differs = |saved: &&str| !is_same(saved, &listed.0.identity);
        if let Some(saved) = saved.filter(is_of_first_release).filter(differs) {
            let found = folders::find(&self.paths, &self.remote, why_not_data_at_first);
            let former = found.and_then(|found| listing(found, &labelled(WITHOUT, 0))).ok();
            listed = former.filter(|former| is_same(saved, &former.0.identity)).unwrap_or(listed);
        }
        handle.counters().left_out.get_or_init(|| listed.1);
        Ok(listed.0)
    }

    /// Decides how the reader goes through its files, and adds that to their identity.
    fn arrange(
        &self,
        files: Vec<Listed>,
        mut identity: String,
        handle: &StageHandle,
        lines: Option<Lines>,
    ) -> Result<Listing> {
        let lanes = handle.lanes();
        let (count, large) = (files.len(), lines.map(|lines| (lines, self.large)));
        let shuffled = self.shuffle.unwrap_or(handle.is_shuffled());
        let (splits, stretches) = match lanes > 1 && handle.run.order >= 3 {
            true => {
                stretches(files, lanes, large, shuffled).map(|(all, each)| (all, Some(each)))?
            }
            false => (equal_parts(files, lanes, large)?, None),
        };
        let most = stretches.iter().flatten().map(Vec::len).max();
        let usual = files_at_a_time(if stretches.is_some() { lanes } else { 1 });
        let (usual, order) = if shuffled { (usual, "shuffled") } else { (1, "in order") };
        let most = most.unwrap_or(splits.len().div_ceil(lanes));
        let interleave = self.interleave.unwrap_or(usual).min(most);
        identity += &format!(", {order}, {interleave} at a time");
        let starts = splits.iter().map(|split| split.bytes.start);
        if splits.len() > count {
            let cuts = starts.clone().fold(Digest::default(), Digest::word);
            identity += &format!(", split #{:016x}", cuts.finish());
        }
        let names = splits.iter().map(|split| split.file.path.to_string_lossy().into());
        let files = names.zip(starts).collect();
        let named = find_named(handle, &splits)?.into();
        let details = Box::new(Shards {
            kept: stretches.as_ref().and_then(|_| Kept::of(&splits)),
            splits,
            stretches,
            shuffled,
            interleave,
            options: self.options.clone().into(),
            #[cfg(any(feature = "arrow", feature = "npy"))]
            units: Default::default(),
            #[cfg(feature = "parquet")]
            footers: Default::default(),
        });
        Ok(Listing { identity, files, known_empty: Some(Shards::known_empty), named, details })
    }
}

macro_rules! from_one_path {
    ($($path:ty),*) => {$(
        impl From<$path> for Files {
            fn from(path: $path) -> Self {
                Self::new([path])
            }
        }
    )*};
}

from_one_path!(&str, String, &String, &Path, PathBuf, &PathBuf);

macro_rules! from_paths {
    ($($list:ty $(where const $len:ident)?),*) => {$(
        impl<P: AsRef<Path> $(, const $len: usize)?> From<$list> for Files {
            fn from(paths: $list) -> Self {
                Self::new(paths)
            }
        }
    )*};
}

from_paths!(Vec<P>, &Vec<P>, &[P], [P; N] where const N);
