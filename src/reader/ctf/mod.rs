//! CNTK text files as a dataset of sequences.

mod scan;
mod texts;

use std::sync::Arc;

use self::scan::{Entry, Scan};
use super::description::{Description, describe};
use super::files::Files;
use super::on_thread;
use crate::data::{Record, Schema};
use crate::error::{BoxError, Error, Result, positive, require};
use crate::format::Format;
use crate::format::ctf::sequence::Wanted;
use crate::format::ctf::{CtfSequences, Text};
use crate::pipeline::dataset::{Access, Dataset, out_of_range};
use crate::random::digest::Digest;
use crate::sampler::Timeline;
use crate::stats::left_out::LeftOut;

/// By default, there are about this many chunks, and none has more than this many bytes.
const CHUNKS: (usize, usize) = (256, 32 << 20);

/// How to read CTF files. [`Ctf::open`] uses the defaults.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::data::{ElementType, Schema, StreamDescription};
/// use batchline::reader::CtfOptions;
///
/// # let file = tempfile::NamedTempFile::new()?;
/// # let path = file.path();
/// std::fs::write(path, "|y 1\n|y one\n|y 0\n")?;
/// let schema = Schema::new([StreamDescription::dense("label", ElementType::U8, [])])?;
/// let ctf = CtfOptions::new().alias("label", "y").max_errors(5).open(path, &schema)?;
/// assert_eq!((ctf.len(), ctf.skipped()), (2, 1));
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CtfOptions {
    aliases: Vec<(String, String)>,
    max_errors: u64,
    ignore_ids: bool,
    length_from: Option<String>,
    chunk_bytes: Option<usize>,
}

impl CtfOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the schema's `stream` from the samples that the files call `alias`.
    pub fn alias(mut self, stream: &str, alias: &str) -> Self {
        self.aliases.push((stream.into(), alias.into()));
        self
    }

    /// Skips up to this many bad samples and lines, over all the files. The default is 0.
    ///
    /// A sequence that loses all the samples of a stream is left out with them. A stream that is
    /// absent from a sequence, and a line over [`Files::max_record_bytes`], cannot be skipped.
    pub fn max_errors(self, count: u64) -> Self {
        Self { max_errors: count, ..self }
    }

    /// Makes a sequence of every line, whatever its id.
    pub fn ignore_ids(self, ignore: bool) -> Self {
        Self { ignore_ids: ignore, ..self }
    }

    /// Takes a sequence's length on the timeline from this stream, and not from the longest.
    pub fn length_from(self, stream: &str) -> Self {
        Self { length_from: Some(stream.into()), ..self }
    }

    /// Ends a chunk of the timeline when its records take this much memory. The default is a
    /// 256th of all, up to 32 MiB.
    pub fn chunk_bytes(self, bytes: usize) -> Self {
        Self { chunk_bytes: Some(bytes), ..self }
    }

    /// [`Ctf::open`] with these options.
    pub fn open(&self, files: impl Into<Files>, schema: &Schema) -> Result<Ctf> {
        let files: Files = files.into();
        let limit = files.options.max_record_bytes;
        let format = CtfSequences::new(self.streams(schema)?, self.ignore_ids, limit);
        let length_from = self.length_from.as_deref().map(|name| schema.id(name)).transpose()?;
        positive("the size of a chunk", self.chunk_bytes.unwrap_or(1))?;
        let listed = files.find()?;
        let description = describe(&listed)?;
        let mut scan = Scan { max_errors: self.max_errors, length_from, ..Scan::default() };
        listed.files.iter().try_for_each(|file| scan.file(file, &format, &files.options))?;
        let content =
            scan.entries.iter().fold(Digest::default(), |sum, entry| sum.word(entry.digest));
        let (count, content) = (scan.entries.len(), content.finish());
        let description = description.and(format_args!("{count} sequences #{content:016x}"));
        let chunks = self.chunks(&std::mem::take(&mut scan.sizes));
        Ok(Ctf(Arc::new(Index { schema: schema.clone(), format, scan, chunks, description })))
    }

    fn streams(&self, schema: &Schema) -> Result<Arc<[Wanted]>> {
        let mut labels: Vec<&str> = schema.streams().iter().map(|stream| stream.name()).collect();
        for (stream, alias) in &self.aliases {
            labels[schema.id(stream)?] = alias;
        }
        for (at, label) in labels.iter().enumerate() {
            require!(!labels[..at].contains(label), "two streams are to be read from \"{label}\"")?;
        }
        let streams = schema.streams().iter().zip(labels);
        streams.map(|(stream, label)| Wanted::new(stream, label)).collect()
    }

    /// The number of sequences in each chunk, from the memory that each sequence takes.
    fn chunks(&self, sizes: &[usize]) -> Vec<usize> {
        let total = sizes.iter().copied().fold(0, usize::saturating_add);
        let limit = self.chunk_bytes.unwrap_or((total / CHUNKS.0).clamp(1, CHUNKS.1));
        let (mut chunks, mut held) = (Vec::new(), limit);
        for &size in sizes {
            if held >= limit {
                chunks.push(0);
                held = 0;
            }
            held = held.saturating_add(size);
            chunks.last_mut().into_iter().for_each(|count| *count += 1);
        }
        chunks
    }
}

/// The sequences of files in CNTK's text format, as a [`Dataset`] of [`Record`]s. Clones share its index.
///
/// ```
/// use batchline::data::{ElementType, Schema, StreamDescription};
/// use batchline::reader::Ctf;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("train.ctf");
///
/// std::fs::write(&path, "7 |word 3:1 |label 1\n7 |word 0:1\n8 |word 2:1 |label 0 |# short\n")?;
/// let schema = Schema::new([
///     StreamDescription::sparse("word", ElementType::F32, [10]),
///     StreamDescription::dense("label", ElementType::U8, []),
/// ])?;
/// let ctf = Ctf::open(&path, &schema)?;
/// let step = ctf.timeline().read(ctf, 64).blocking().next().unwrap()?;
/// assert_eq!(step.data()[0]["word"].len(), 2);
/// assert_eq!(step.data()[1]["label"].values::<u8>()?, [0]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Ctf({})", self.0.description.identity)]
pub struct Ctf(Arc<Index>);

struct Index {
    schema: Schema,
    format: CtfSequences,
    scan: Scan,
    chunks: Vec<usize>,
    description: Description,
}

impl Ctf {
    /// Reads the files once, on this thread, to check them and to find their sequences.
    ///
    /// The schema gives each stream's name, storage, type and shape, and other streams are passed
    /// over. The index keeps 48 bytes a sequence. Files that cannot be read in parts, such as
    /// compressed ones, are unpacked into a temporary file.
    ///
    /// # Errors
    ///
    /// At the first fault, with its file and line. See [`CtfOptions::max_errors`].
    pub fn open(files: impl Into<Files>, schema: &Schema) -> Result<Self> {
        CtfOptions::new().open(files, schema)
    }

    /// The schema of its records.
    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    /// Each sequence's id. Where every line is a sequence, it is the sequence's number in its file.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = u64> {
        self.0.scan.entries.iter().map(|entry| entry.id)
    }

    /// Each sequence's number of samples.
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> {
        self.0.scan.entries.iter().map(|entry| entry.len)
    }

    /// The timeline of these sequences, with their chunks, to [`read`](Timeline::read) them on.
    pub fn timeline(&self) -> Timeline {
        Timeline::new(self.lengths()).chunks(self.0.chunks.iter().copied())
    }

    /// How many bad samples and lines were skipped.
    pub fn skipped(&self) -> u64 {
        self.0.scan.skipped
    }

    /// The errors of the first hundred of those.
    pub fn skipped_errors(&self) -> &[Error] {
        &self.0.scan.first_skipped
    }
}

impl Index {
    /// Appends the record at each index, up to the first failure. Neighbours share one read.
    fn load(
        &self,
        indices: &[usize],
        records: &mut Vec<Result<Record, BoxError>>,
    ) -> Result<(), BoxError> {
        let Scan { entries, texts, .. } = &self.scan;
        let file = |index: usize| entries.get(index).map(|entry| entry.file);
        let mut open = (0, None);
        for run in indices.chunk_by(|&a, &b| a.checked_add(1) == Some(b) && file(a) == file(b)) {
            let first = entries.get(run[0]).ok_or_else(|| out_of_range(run[0], entries.len()))?;
            let (run, start) = (&entries[run[0]..][..run.len()], first.bytes.start);
            open = if open.0 == first.file { open } else { (first.file, None) };
            let read = texts.read(first.file, start..run[run.len() - 1].bytes.end, &mut open.1)?;
            for Entry { file, bytes, digest, .. } in run {
                let bytes =
                    read.slice((bytes.start - start) as usize..(bytes.end - start) as usize);
                // Its faults are passed over, since opening has counted them.
                let sequence = self.format.parse(Text { id: None, bytes })?;
                if sequence.digest.finish() != *digest {
                    let changed = Error::fatal("the file changed while it was in use");
                    return Err(texts.files[*file].0.locate(changed).into());
                }
                records.push(Ok(sequence.finish(&self.format.streams).map_err(Error::fatal)?));
            }
        }
        Ok(())
    }
}

impl Dataset for Ctf {
    type Item = Record;

    fn len(&self) -> usize {
        self.0.scan.entries.len()
    }

    async fn get(&self, index: usize) -> Result<Record, BoxError> {
        self.get_many(&[index]).await.remove(0)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<Record, BoxError>> {
        let index = self.0.clone();
        on_thread(indices, move |wanted, records| index.load(wanted, records)).await
    }

    fn access(&self) -> Access {
        // Few large records, so that the reads under way hold little.
        Access::Bulk((self.len() / self.0.chunks.len().max(1)).clamp(1, 256))
    }

    fn identity(&self) -> String {
        self.0.description.identity.clone()
    }

    fn left_out(&self) -> &[LeftOut] {
        &self.0.description.left_out
    }
}
