//! Random access to formats that are written in sequence, through an index of offsets.

mod file;
mod formats;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use self::file::{Entry, Index, Lengths, Summary, places};
use self::formats::Scan;
pub use self::formats::{IndexFormat, Indexable};
use super::description::{Description, describe};
use super::files::Files;
use super::on_thread;
use super::spans::Spans;
use crate::error::{BoxError, Error, Origin, Result, require};
use crate::format::cut::{Cut, bad};
use crate::format::options::Options;
use crate::pipeline::dataset::{Access, Dataset};
use crate::stats::left_out::LeftOut;
use crate::storage::file::Listed;

/// The records of plain JSON Lines, tar or TFRecord files, or of your own
/// [`Format`](super::Format), as a [`Dataset`]. Clones share its indexes.
///
/// Each file gets an index of 24 bytes a record, which is made once by reading it, and again when
/// its size, time or ETag has changed. The index is a hidden file beside the data. If that folder is
/// read-only or remote, it goes below `~/.cache/batchline`, and [`Files::index_folder`] overrides both.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::{IndexFormat, Indexed};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("train.jsonl");
///
/// #[derive(serde::Deserialize)]
/// struct Doc {
///     text: String,
/// }
///
/// std::fs::write(&path, "{\"text\": \"a long one\"}\n{\"text\": \"short\"}\n")?;
/// let docs = Indexed::open_with_lengths(&path, IndexFormat::Jsonl, "text", |doc: &Doc| doc.text.len())?;
/// assert_eq!(docs.lengths(), [10, 5]);
/// assert_eq!(sampler::sequential(vec![1]).fetch(docs, Auto).blocking().next().unwrap()?.text, "short");
/// # Ok::<(), BoxError>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Indexed({:?})", self.0.description.identity)]
pub struct Indexed<T>(Arc<Shared<T>>);

struct Shared<T> {
    format: Indexable<T>,
    options: Options,
    has_lengths: bool,
    files: Spans<(Listed, Index)>,
    description: Description,
}

/// The most that is read at once. A record over the limit, or what lies between two, has any size.
const LONGEST_READ: u64 = 8 << 20;

/// The bytes between two reports of progress.
const PROGRESS_STEP: u64 = 1 << 20;

const NO_END: &str = "the file cannot be indexed, since its format cannot start after this record";

/// What lengths are called, and how to find one.
type Measure<'a, T> = (&'a str, &'a dyn Fn(&T) -> usize);

impl<T> Indexed<T> {
    /// Opens the files' indexes, and makes those that are missing or stale, on this thread.
    ///
    /// # Errors
    ///
    /// If a file is compressed, cut or damaged. A record that is merely bad is indexed, and is an
    /// error when it is read.
    pub fn open(files: impl Into<Files>, format: impl Into<Indexable<T>>) -> Result<Self> {
        Self::open_all(&files.into(), format.into(), None)
    }

    /// [`open`](Self::open), with indexes that hold the `length` of each record, or 0 for a bad one.
    ///
    /// Indexes whose lengths have another `name` are made again, so change it with the closure.
    /// `batchline index --lengths FIELD` names them after the field.
    pub fn open_with_lengths(
        files: impl Into<Files>,
        format: impl Into<Indexable<T>>,
        name: &str,
        length: impl Fn(&T) -> usize,
    ) -> Result<Self> {
        require!(!name.is_empty(), "the lengths need a name")?;
        Self::open_all(&files.into(), format.into(), Some((name, &length)))
    }

    fn open_all(
        files: &Files,
        format: Indexable<T>,
        measure: Option<Measure<'_, T>>,
    ) -> Result<Self> {
        let (listed, mut indexes) = (files.find()?, Spans::default());
        let description = describe(&listed)?;
        for file in listed.files {
            let mut reported = 0;
            let mut reach = |offset: u64| {
                if offset >= (reported + PROGRESS_STEP).min(file.size) && offset > reported {
                    files.index_progress.iter().for_each(|advance| advance(offset - reported));
                    reported = offset;
                }
            };
            let index = index_of(&file, files, &format, measure, &mut reach)?;
            reach(file.size);
            indexes.push(index.len(), (file, index));
        }
        let description = description.and(format_args!("{} records", indexes.len()));
        let (options, has_lengths) = (files.options.clone(), measure.is_some());
        Ok(Self(Arc::new(Shared { format, options, has_lengths, files: indexes, description })))
    }

    /// Each record's length, for sorting. After a plain [`open`](Self::open), it is its size in bytes.
    pub fn lengths(&self) -> Vec<usize> {
        let length = |index: &Index, at| match self.0.has_lengths {
            true => index.entry(at).length as usize,
            false => (index.entry(at).end - start(index, at)) as usize,
        };
        let indexes = self.0.files.parts.iter().map(|(_, index)| index);
        indexes.flat_map(|index| (0..index.len()).map(move |at| length(index, at))).collect()
    }

    /// Where each file's index is kept, unless no folder could be written, or the file's web server
    /// gives neither an ETag nor a time.
    pub fn index_paths(&self) -> impl ExactSizeIterator<Item = Option<&Path>> {
        self.0.files.parts.iter().map(|(_, index)| index.path.as_deref())
    }
}

fn start(index: &Index, at: usize) -> u64 {
    at.checked_sub(1).map_or(0, |before| index.entry(before).end)
}

fn index_of<T>(
    file: &Listed,
    files: &Files,
    format: &Indexable<T>,
    measure: Option<Measure<'_, T>>,
    reach: &mut dyn FnMut(u64),
) -> Result<Index> {
    let places = places(file, files.index_folder.as_deref());
    let Options { max_record_bytes, max_depth, .. } = files.options;
    let lengths =
        measure.map(|(name, _)| Lengths { name: name.into(), max_record_bytes, max_depth });
    let (size, stamp) = (file.size, file.stamp.clone());
    let wanted = Summary { format: format.summary(max_record_bytes), size, stamp, lengths };
    let fits = |index: &Index| {
        let lengths = index.summary.lengths.clone().filter(|_| measure.is_some());
        Summary { lengths, ..index.summary.clone() } == wanted
    };
    if let Some(found) = places.iter().find_map(|path| Index::load(path).filter(fits)) {
        return Ok(found);
    }
    if let Some(folder) = &files.index_folder {
        let usable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        usable.map_err(|error| {
            Error::setup(error).context(format_args!("cannot keep indexes in {}", folder.display()))
        })?;
    }
    Index::build(&places, &wanted, |write| {
        let each = &mut |Cut { origin, end, value, .. }| {
            reach(end);
            if end > 0 {
                return write(Entry { end, number: origin, length: value.unwrap_or(0) as u64 });
            }
            let error = value.err().unwrap_or_else(|| Error::setup(NO_END));
            Err(error.at(Origin::in_file(&file.path, format.unit, origin)))
        };
        let measure = measure.map(|(_, length)| length);
        (format.scan)(Scan { file, options: &files.options, measure, each })
    })
}

impl<T> Shared<T> {
    /// Appends the record at each index, up to the first failure. Neighbours share one read.
    fn load(
        &self,
        indices: &[usize],
        records: &mut Vec<Result<T, BoxError>>,
    ) -> Result<(), BoxError> {
        let (part, mut open) =
            (|index| self.files.find(index).ok().map(|(part, _)| part), (0, None));
        for run in indices.chunk_by(|&a, &b| a.checked_add(1) == Some(b) && part(a) == part(b)) {
            let (part, first) = self.files.find(run[0])?;
            let ((file, index), places) = (&self.files.parts[part], first..first + run.len());
            open = if open.0 == part { open } else { (part, None) };
            let (mut bytes, run_end) = (Bytes::new(), index.entry(places.end - 1).end);
            for at in places {
                let (mut offset, Entry { end, number, .. }) = (start(index, at), index.entry(at));
                let next_piece = || {
                    (offset < end).then(|| {
                        // JSON's layout is told from the first piece, so that is never a short leftover.
                        if (bytes.len() as u64) < end - offset {
                            let stop = run_end.min(offset + LONGEST_READ);
                            bytes = file.read_here(offset..stop, &mut open.1)?;
                        }
                        let len = (end - offset).min(bytes.len() as u64);
                        offset += len;
                        Ok(bytes.split_to(len as usize))
                    })
                };
                let after = (at > 0).then(|| number.saturating_sub(1));
                let (options, pieces) = (&self.options, &mut std::iter::from_fn(next_piece));
                let record = (self.format.read)(formats::Entry { file, options, after, pieces });
                let origin = || Origin::in_file(&file.path, self.format.unit, number);
                match record.map_err(|cause| bad(cause).at(origin())) {
                    Err(failure) if failure.is_fatal() => return Err(failure.into()),
                    record => records.push(record.map_err(Into::into)),
                }
            }
        }
        Ok(())
    }
}

impl<T: Send + 'static> Dataset for Indexed<T> {
    type Item = T;

    fn len(&self) -> usize {
        self.0.files.len()
    }

    async fn get(&self, index: usize) -> Result<T, BoxError> {
        self.get_many(&[index]).await.remove(0)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<T, BoxError>> {
        let shared = self.0.clone();
        on_thread(indices, move |indices, records| shared.load(indices, records)).await
    }

    fn access(&self) -> Access {
        let files = self.0.files.parts.iter().map(|(file, _)| file);
        let usual_size =
            files.clone().map(|file| file.size).sum::<u64>() / self.len().max(1) as u64;
        match files.clone().any(|file| file.remote.is_some()) {
            true => Access::Single,
            // About 256 KiB at a time.
            false => Access::Bulk(((256 << 10) / usual_size.max(1)).clamp(1, 64) as usize),
        }
    }

    fn identity(&self) -> String {
        self.0.description.identity.clone()
    }

    fn left_out(&self) -> &[LeftOut] {
        &self.0.description.left_out
    }
}

impl<T> Clone for Indexed<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
