//! The formats whose records can be found by offset.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::error::{BoxError, Error, Result};
use crate::format::Format;
use crate::format::cut::{Cut, Cutter, Place};
use crate::format::encoding::Transcoder;
use crate::format::guard::Guarded;
use crate::format::jsonl::{self, JsonRecords, Layout, Members, Span, TOP};
use crate::format::options::Options;
#[cfg(feature = "tfrecord")]
use crate::format::tfrecord::TfRecords;
#[cfg(feature = "webdataset")]
use crate::format::webdataset::{BLOCK, TarSamples};
use crate::reader::decode::{compression, cut_here};
use crate::storage::decompress::Compression;
use crate::storage::file::Listed;
use crate::system::sync::lock;

/// A format that [`Indexed`](super::Indexed) can read. The files must not be compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexFormat {
    /// As [`jsonl`](crate::reader::jsonl) reads it, in UTF-8: JSON Lines, or an array of records.
    Jsonl,
    /// As [`tfrecord`](crate::reader::tfrecord) reads it.
    #[cfg(feature = "tfrecord")]
    TfRecord,
    /// As [`webdataset`](crate::reader::webdataset) reads it.
    #[cfg(feature = "webdataset")]
    WebDataset,
}

/// What [`Indexed`](super::Indexed) takes as a format: an [`IndexFormat`], or your own [`Format`].
#[derive(derive_more::Debug)]
#[debug("Indexable({name:?})")]
pub struct Indexable<T> {
    name: &'static str,
    pub(super) unit: &'static str,
    /// Of a user's format.
    identity: Option<String>,
    pub(super) scan: Box<ScanFile<T>>,
    pub(super) read: Box<ReadEntry<T>>,
}

type ScanFile<T> = dyn Fn(Scan<'_, T>) -> Result<()> + Send + Sync;
type ReadEntry<T> = dyn Fn(Entry<'_>) -> Result<T, BoxError> + Send + Sync;

impl<T> Indexable<T> {
    fn of<F: Format>(scan: Box<ScanFile<T>>, read: Box<ReadEntry<T>>) -> Self {
        Self { name: F::NAME, unit: F::UNIT, identity: None, scan, read }
    }

    /// What an index says of how it was cut. In a user's format, a record over the limit ends its file.
    pub(super) fn summary(&self, limit: usize) -> String {
        let own = self.identity.as_ref().map(|own| format!("({own}), up to {limit} bytes"));
        self.name.to_owned() + &own.unwrap_or_default()
    }
}

impl<T: DeserializeOwned + 'static> From<IndexFormat> for Indexable<T> {
    fn from(format: IndexFormat) -> Self {
        match format {
            IndexFormat::Jsonl => {
                Self::of::<JsonRecords<T>>(Box::new(scan_json), Box::new(read_json))
            }
            #[cfg(feature = "tfrecord")]
            IndexFormat::TfRecord => Self::of::<TfRecords<T>>(
                Box::new(|scan| scan.run(TfRecords::new)),
                Box::new(|entry| entry.read(TfRecords::new, &[])),
            ),
            #[cfg(feature = "webdataset")]
            IndexFormat::WebDataset => Self::of::<TarSamples<T>>(
                Box::new(|scan| scan.run(|_, options| TarSamples::new(options))),
                Box::new(|entry| entry.read(|_, options| TarSamples::new(options), &[0; BLOCK])),
            ),
        }
    }
}

impl<F: Format + Clone + Sync> From<F> for Indexable<F::Item> {
    fn from(format: F) -> Self {
        let (identity, after_headers) = (Some(format.identity()), Mutex::default());
        let new = move |_: &Listed, it: &Options| Guarded::new(format.clone(), it.max_record_bytes);
        let for_scan = new.clone();
        let read = move |entry: Entry<'_>| {
            let mut format = new(entry.file, entry.options);
            if F::HAS_HEADER && entry.after.is_some() {
                format = after_header(entry.file, format, &after_headers)?;
            }
            entry.read(|_, _| format, &[])
        };
        Self {
            identity,
            ..Self::of::<F>(Box::new(move |scan| scan.run(&for_scan)), Box::new(read))
        }
    }
}

/// A pass over a file, which gives `each` every record with its length, or 0 if there is no `measure`.
pub(super) struct Scan<'a, T> {
    pub file: &'a Listed,
    pub options: &'a Options,
    pub measure: Option<&'a dyn Fn(&T) -> usize>,
    pub each: &'a mut dyn FnMut(Cut<usize>) -> Result<()>,
}

/// The bytes of a file from the end of one record to the end of the next.
pub(super) struct Entry<'a> {
    pub file: &'a Listed,
    pub options: &'a Options,
    /// The number before the record's own, unless the bytes start the file.
    pub after: Option<u64>,
    pub pieces: &'a mut dyn Iterator<Item = Result<Bytes>>,
}

/// The format as it is after the header of `file`. That is `known` if the file has been read from.
fn after_header<F: Format + Clone>(
    file: &Listed,
    format: F,
    known: &Mutex<HashMap<PathBuf, F>>,
) -> Result<F> {
    if let Some(format) = lock(known).get(&file.path) {
        return Ok(format.clone());
    }
    let (mut cutter, mut blocks) = (Cutter::new(format), file.blocks_here(0));
    while !cutter.cut_header()? {
        if !cutter.feed(&mut blocks)? {
            return Err(changed());
        }
    }
    lock(known).insert(file.path.clone(), cutter.format.clone());
    Ok(cutter.format)
}

impl<T> Scan<'_, T> {
    fn run<F: Format<Item = T>>(self, format: impl Fn(&Listed, &Options) -> F) -> Result<()> {
        let Self { file, options, measure, each } = self;
        check_encoding::<F>(options).map_err(|error| file.locate(error))?;
        let (head, parser) = (file.head()?, format(file, options));
        let packing = compression::<F>(file, &head)?;
        if packing != Compression::Plain {
            return Err(refusal(file, &format!("is compressed with {packing:?}").to_lowercase()));
        } else if F::IS_TEXT && Transcoder::for_utf16(&head).is_some() {
            return Err(refusal(file, "is UTF-16"));
        }
        cut_here(file, format(file, options), options, |Cut { number, origin, end, value }| {
            let length = |record| Some(measure?(&parser.parse(record).ok()?));
            let value = value.map(|record| length(record).unwrap_or(0));
            each(Cut { number, origin, end, value })
        })
    }
}

impl Entry<'_> {
    /// Parses the record. `ending` is what must follow it to end a file.
    fn read<F: Format>(
        self,
        format: impl FnOnce(&Listed, &Options) -> F,
        ending: &'static [u8],
    ) -> Result<F::Item, BoxError> {
        check_encoding::<F>(self.options)?;
        let format = format(self.file, self.options);
        let mut cutter = match self.after {
            Some(number) => Cutter::after(format, number),
            None => Cutter::new(format),
        };
        let (mut pieces, mut found) = (self.pieces.chain([Ok(ending.into())]), Vec::new());
        while found.is_empty() {
            match cutter.cut(&mut found) {
                // The index has the record's number, and not how many were dropped before it.
                Ok(Some(Place { number, .. })) => {
                    cutter.input.count_from(self.after.unwrap_or(number))
                }
                Ok(None) if cutter.feed(&mut pieces)? => {}
                Err(error) if error.is_fatal() => return Err(error.into()),
                _ => return Err(changed().into()),
            }
        }
        // All pieces are read, since the next entry's follow them.
        pieces.try_for_each(|piece| piece.map(drop))?;
        cutter.format.parse(found.remove(0).value?)
    }
}

fn scan_json<T: DeserializeOwned + 'static>(scan: Scan<'_, T>) -> Result<()> {
    let (file, mut options) = (scan.file, scan.options.clone());
    options.text.keep_blank_lines = false;
    let options = &options;
    let layout = |top: Bytes| JsonRecords::<T>::new(file, options).layout(&top, true);
    let may_be_array = !Layout::starts_as_lines(&file.head()?);
    let top = || file.read_here(0..file.size.min(TOP as u64), &mut None);
    let has_lines = !may_be_array || layout(top()?) == Some(Layout::Lines);
    // The end of the last record, and its number.
    let mut last = (0, 0);
    let each = &mut |mut cut: Cut<usize>| {
        match (cut.end, &cut.value) {
            (0, Ok(_)) => return Err(refusal(file, "ends its lines in CR alone")),
            // A line that is too long is reported before its end has come.
            (0, Err(_)) if has_lines => cut.end = after_lines(file, last.0, cut.number - last.1)?,
            // One that is cut off as `[1` is would be read as a record in an array.
            (end, Ok(_))
                if end == file.size
                    && has_lines
                    && may_be_array
                    && Span::of(file.blocks_here(last.0), options)?.is_in_array() =>
            {
                return Err(file.locate(Error::bad("its last line is cut off")));
            }
            _ => {}
        }
        last = (cut.end, cut.number);
        (scan.each)(cut)
    };
    Scan { file, options, measure: scan.measure, each }.run(JsonRecords::new)
}

fn read_json<T: DeserializeOwned + 'static>(entry: Entry<'_>) -> Result<T, BoxError> {
    let Entry { file, options, pieces, .. } = entry;
    check_encoding::<JsonRecords<T>>(options)?;
    let mut record = Span::of(pieces, options)?.record().ok_or_else(changed)??;
    Members::new::<T>(&file.partition, options.max_depth).add_to(&mut record);
    jsonl::parse(&record, options.max_depth)
}

fn check_encoding<F: Format>(options: &Options) -> Result<()> {
    match options.text.encoding().filter(|_| F::IS_TEXT) {
        Some(encoding) => Err(Error::setup(format!(
            "text in {} cannot be read by index: stream it, or store it as UTF-8",
            encoding.name()
        ))),
        None => Ok(()),
    }
}

fn changed() -> Error {
    Error::fatal("the file changed while it was in use")
}

fn refusal(file: &Listed, why: &str) -> Error {
    file.locate(Error::setup(format!(
        "it cannot be indexed, since it {why}: stream it, or store it plain"
    )))
}

/// The offset after the `count` lines that start at `offset`.
fn after_lines(file: &Listed, mut offset: u64, mut count: u64) -> Result<u64> {
    for block in file.blocks_here(offset) {
        let block = block?;
        for at in memchr::memchr_iter(b'\n', &block) {
            if count <= 1 {
                return Ok(offset + at as u64 + 1);
            }
            count -= 1;
        }
        offset += block.len() as u64;
    }
    Ok(offset)
}
