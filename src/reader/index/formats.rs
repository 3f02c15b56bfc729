//! The formats whose records can be found by offset.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::error::{BoxError, Error, Result};
use crate::format;
use crate::format::cut::{Cut, Cutter};
use crate::format::lines::LineCutter;
use crate::format::options::Options;
use crate::reader::decode::cut_here;
use crate::storage::file::Listed;

/// A format that [`Indexed`](super::Indexed) can read. The files must not be compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Indexable {
    /// As [`jsonl`](crate::reader::jsonl) reads it, in UTF-8.
    Jsonl,
    /// As [`tfrecord`](crate::reader::tfrecord) reads it.
    #[cfg(feature = "tfrecord")]
    TfRecord,
    /// As [`webdataset`](crate::reader::webdataset) reads it.
    #[cfg(feature = "webdataset")]
    WebDataset,
}

/// Evaluates `$body` with a format's cutter, its parser, and what must follow a record to end a file.
macro_rules! with_format {
    ($format:expr, $options:expr, |$cutter:ident, $parse:ident, $ending:pat_param| $body:expr) => {
        match $format {
            Indexable::Jsonl => {
                let ($cutter, $ending) = (LineCutter::new($options), &[0u8; 0]);
                let $parse = |line: Bytes| format::jsonl::parse(&line, $options.max_depth);
                $body
            }
            #[cfg(feature = "tfrecord")]
            Indexable::TfRecord => {
                let ($cutter, $ending) =
                    (format::tfrecord::TfRecordCutter::new($options), &[0u8; 0]);
                let $parse =
                    |record: Bytes| format::example::parse(format::tfrecord::payload(&record)?);
                $body
            }
            #[cfg(feature = "webdataset")]
            Indexable::WebDataset => {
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

impl Indexable {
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
        with_format!(self, options, |cutter, parse, _| {
            cut_here(file, cutter, |Cut { number, origin, end, value }| {
                let length = |record| {
                    measure.map(|measure| parse(record).map_or(0, |record| measure(&record)))
                };
                each(Cut { number, origin, end, value: value.map(length) })
            })
        })
    }

    /// The record that ends `bytes`, which start where another ends.
    pub(super) fn last<T: DeserializeOwned>(
        self,
        bytes: Bytes,
        options: &Options,
    ) -> Result<T, BoxError> {
        with_format!(self, options, |cutter, parse, ending| {
            let (mut cutter, mut records) = (cutter, Vec::new());
            cutter.jump(0);
            let cut = [bytes, Bytes::from_static(ending)]
                .into_iter()
                .try_for_each(|piece| cutter.push(piece, &mut records));
            let record = cut.and_then(|()| cutter.finish(&mut records)).ok().and(records.pop());
            parse(
                record.ok_or_else(|| Error::fatal("the file changed while it was in use"))?.value?,
            )
        })
    }
}
