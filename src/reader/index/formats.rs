//! The formats whose records can be found by offset.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::error::{BoxError, Error, Result};
use crate::format;
use crate::format::cut::{Cut, Cutter};
use crate::format::encoding::Transcoder;
use crate::format::jsonl::{Hints, JsonCutter, Layout, Members, SpanCutter, TOP, Wanted};
use crate::format::options::Options;
use crate::reader::decode::{compression, cut_here};
use crate::storage::decompress::Compression;
use crate::storage::file::Listed;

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

/// Evaluates `$body` with a format's cutter, its parser, and what must follow a record to end a file.
/// `$json` is the cutter for JSON.
macro_rules! with_format {
    ($format:expr, $file:expr, $options:expr, $json:expr, |$cutter:ident, $parse:ident, $ending:pat_param| $body:expr) => {
        match $format {
            IndexFormat::Jsonl => {
                let ($cutter, $ending) = ($json, &[0u8; 0]);
                let members = Members::new::<T>(&$file.partition, $options.max_depth);
                let $parse = |mut line: Bytes| {
                    members.add_to(&mut line);
                    format::jsonl::parse(&line, $options.max_depth)
                };
                $body
            }
            #[cfg(feature = "tfrecord")]
            IndexFormat::TfRecord => {
                let ($cutter, $ending) =
                    (format::tfrecord::TfRecordCutter::new($options), &[0u8; 0]);
                let columns = format::example::of_partition(&$file.partition);
                let $parse = |mut record: Bytes| {
                    format::tfrecord::add_features(&columns, &mut record);
                    format::example::parse(format::tfrecord::payload(&record)?)
                };
                $body
            }
            #[cfg(feature = "webdataset")]
            IndexFormat::WebDataset => {
                let ($cutter, $ending) = (
                    format::webdataset::TarCutter::new($options),
                    &[0u8; format::webdataset::BLOCK],
                );
                let $parse = |sample: format::webdataset::Sample| sample.parse();
                $body
            }
        }
    };
}

impl IndexFormat {
    /// Its name in an index, and what it calls a record.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Jsonl => ("jsonl", "line"),
            #[cfg(feature = "tfrecord")]
            Self::TfRecord => ("tfrecord", "record"),
            #[cfg(feature = "webdataset")]
            Self::WebDataset => ("webdataset", "sample"),
        }
    }

    /// Gives `each` every record of a file, with its length if there is a way to `measure` it.
    pub(super) fn scan<T: DeserializeOwned>(
        self,
        file: &Listed,
        options: &Options,
        measure: Option<&dyn Fn(&T) -> usize>,
        mut each: impl FnMut(Cut<Option<usize>>) -> Result<()>,
    ) -> Result<()> {
        let options = &Options { keep_blank_lines: false, ..options.clone() };
        let hints = Hints::new(&file.path, Wanted::by::<T>());
        with_format!(self, file, options, JsonCutter::new(hints, options), |cutter, parse, _| {
            self.check_encoding(options).map_err(|error| file.locate(error))?;
            let head = file.head()?;
            check_plain(file, &head, &cutter)?;
            let may_be_array = self == Self::Jsonl && !Layout::starts_as_lines(&head);
            let top = || file.read_here(0..file.size.min(TOP as u64), &mut None);
            let has_lines = self == Self::Jsonl
                && (!may_be_array || Layout::of(&top()?, hints) == Layout::Lines);
            // The end of the last record, and its number.
            let mut last = (0, 0);
            cut_here(file, cutter, |Cut { number, origin, mut end, value }| {
                match (end, &value) {
                    (0, Ok(_)) => return Err(refusal(file, "ends its lines in CR alone")),
                    // A line that is too long is reported before its end has come.
                    (0, Err(_)) if has_lines => end = after_lines(file, last.0, number - last.1)?,
                    (_, Ok(_)) if end == file.size && has_lines && may_be_array => {
                        check_last_line(file, last.0, options)?
                    }
                    _ => {}
                }
                last = (end, number);
                let length = |record| {
                    measure.map(|measure| parse(record).map_or(0, |record| measure(&record)))
                };
                each(Cut { number, origin, end, value: value.map(length) })
            })
        })
    }

    fn check_encoding(self, options: &Options) -> Result<()> {
        match options.encoding().filter(|_| self == Self::Jsonl) {
            Some(encoding) => Err(Error::setup(format!(
                "text in {} cannot be read by index: stream it, or store it as UTF-8",
                encoding.name()
            ))),
            None => Ok(()),
        }
    }

    /// The record that ends `pieces` of `file`, which start where another ends.
    pub(super) fn last<T: DeserializeOwned>(
        self,
        file: &Listed,
        pieces: impl Iterator<Item = Result<Bytes>>,
        options: &Options,
    ) -> Result<T, BoxError> {
        let changed = || Error::fatal("the file changed while it was in use");
        self.check_encoding(options)?;
        with_format!(self, file, options, SpanCutter::new(options), |cutter, parse, ending| {
            let (mut cutter, mut records) = (cutter, Vec::new());
            cutter.jump(0);
            for piece in pieces.chain([Ok(Bytes::from_static(ending))]) {
                let mut piece = piece?;
                while !piece.is_empty() {
                    let portion = piece.split_to(cutter.portion(&piece));
                    cutter.push(portion, &mut records).map_err(|_| changed())?;
                    records.drain(..records.len().saturating_sub(1));
                }
            }
            cutter.finish(&mut records).map_err(|_| changed())?;
            parse(records.pop().ok_or_else(changed)?.value?)
        })
    }
}

fn refusal(file: &Listed, why: &str) -> Error {
    file.locate(Error::setup(format!(
        "it cannot be indexed, since it {why}: stream it, or store it plain"
    )))
}

fn check_plain<C: Cutter>(file: &Listed, head: &[u8], _: &C) -> Result<()> {
    match compression::<C>(file, head)? {
        Compression::Plain if C::IS_TEXT && Transcoder::for_utf16(head).is_some() => {
            Err(refusal(file, "is UTF-16"))
        }
        Compression::Plain => Ok(()),
        _ => Err(refusal(file, "is compressed")),
    }
}

/// Refuses a last line of JSON Lines that is cut off as `[1` is, and would be read as a record in an array.
fn check_last_line(file: &Listed, start: u64, options: &Options) -> Result<()> {
    let mut cutter = SpanCutter::new(options);
    cutter.jump(0);
    for block in file.blocks_here(start) {
        cutter.push(block?, &mut Vec::new())?;
    }
    match cutter.is_in_array() {
        true => Err(file.locate(Error::bad("its last line is cut off"))),
        false => Ok(()),
    }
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
