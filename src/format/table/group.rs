//! A group of rows that has been found, and is still to be read and decoded.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;

use super::Table;
use super::selection::Selection;
use crate::error::{Error, Result, catch_panic};
use crate::format::options::{Options, over_limit, too_deep};
use crate::format::text::shorten;

/// The decoders recurse, and unoptimised they overflow a worker's stack at about 100 levels.
const MOST_DEPTH: usize = 64;
/// Columns that are closer than this are read together.
const GAP: u64 = 4 << 10;

pub(super) fn most_depth(options: &Options) -> usize {
    options.max_depth.min(MOST_DEPTH)
}

pub(super) fn too_nested(options: &Options) -> Error {
    match options.max_depth < MOST_DEPTH {
        true => too_deep(options.max_depth),
        false => Error::bad(format!(
            "the data is nested more than {MOST_DEPTH} deep, which is the most for a table"
        )),
    }
}

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Decodes some rows of a group, about this many at a time or else all. `S` is by default the bytes of its ranges.
pub(crate) type Decode<S = Vec<Bytes>> =
    dyn Fn(S, Range<usize>, Option<usize>) -> Result<Batches> + Send + Sync;

/// Reads some bytes of a file, on the calling thread.
pub(crate) type ReadAt = dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync;

type NextTable = dyn FnMut() -> Result<Table> + Send;

#[derive(Clone)]
pub(crate) struct Group {
    pub rows: usize,
    /// The rows that are this lane's.
    pub own: Range<usize>,
    /// The rows that are decoded for them. A resume leaves these as they are, so it finds damage at the same row.
    decoded: Range<usize>,
    /// Whether all the lanes that share the file have rows in it, which are still to be picked.
    pub is_common: bool,
    /// About how large it is, by its own claim.
    pub bytes: usize,
    /// What must be read from the file.
    pub ranges: Vec<Range<u64>>,
    pub selection: Arc<Selection>,
    pub decode: Arc<Decode>,
    /// It is there if the group is large, and its format can be read a page at a time.
    pub(super) decode_pages: Option<Arc<Decode<Arc<ReadAt>>>>,
}

impl Group {
    pub(super) fn new(
        rows: usize,
        bytes: usize,
        ranges: Vec<Range<u64>>,
        selection: Arc<Selection>,
        decode: Arc<Decode>,
    ) -> Self {
        Self {
            rows,
            own: 0..rows,
            decoded: 0..rows,
            is_common: false,
            bytes,
            ranges,
            selection,
            decode,
            decode_pages: None,
        }
    }

    /// The group for a lane that has these rows. The others are passed over as far as the format allows.
    pub fn with_rows(self, own: Range<usize>) -> Self {
        Self { decoded: own.clone(), own, ..self }
    }

    /// The group with nothing left to read, since `whole` has all its rows.
    pub fn decoded_as(self, whole: &Table) -> Self {
        let batch = whole.batch.clone();
        let decode = move |_, rows, _| Ok(rows_of(Ok(batch.clone()), rows));
        self.with_nothing_to_read(Arc::new(decode))
    }

    /// The group with nothing to read in advance, if its decoder can read each page as it comes to
    /// it. It then holds one page of each column, and reads only the headers of those that it passes over.
    pub fn by_pages(self, open: impl FnOnce() -> Arc<ReadAt>) -> Self {
        let Some(decode) = self.decode_pages.clone() else { return self };
        let read = open();
        self.with_nothing_to_read(Arc::new(move |_, rows, part| decode(read.clone(), rows, part)))
    }

    fn with_nothing_to_read(self, decode: Arc<Decode>) -> Self {
        Self { ranges: Vec::new(), decode, decode_pages: None, ..self }
    }

    /// A function that decodes the next of its own rows, about `part` of them or else all. It must not
    /// be called after the last row or an error.
    pub fn decoder(&self, bytes: Vec<Bytes>, part: Option<usize>) -> Box<NextTable> {
        let Self { rows, own, decoded, selection, decode, .. } = self.clone();
        let (mut bytes, mut batches) = (Some(bytes), Box::new(std::iter::empty()) as Batches);
        let mut done = decoded.start;
        let mut next = move || loop {
            if let Some(bytes) = bytes.take() {
                batches = decode(bytes, decoded.clone(), part)?;
            }
            let batch = batches.next().ok_or_else(|| miscounted(done, rows))??;
            let first = done;
            done += batch.num_rows();
            let wanted = own.start.max(first)..own.end.min(done);
            if !wanted.is_empty() {
                let batch = batch.slice(wanted.start - first, wanted.len());
                return Ok(Table { batch, selection: selection.clone() });
            }
        };
        Box::new(move || guarded(&mut next))
    }

    /// Its own rows as one table. There must be some.
    pub fn table(&self, bytes: Vec<Bytes>) -> Result<Table> {
        match self.decoder(bytes, None)()? {
            table if table.len() == self.own.len() => Ok(table),
            table => Err(miscounted(table.len(), self.own.len())),
        }
    }
}

/// Some rows of a group that is decoded in one piece.
pub(super) fn rows_of(whole: Result<RecordBatch>, rows: Range<usize>) -> Batches {
    Box::new(std::iter::once(whole.map(|whole| whole.slice(rows.start, rows.len()))))
}

pub(super) fn miscounted(rows: impl Display, claim: impl Display) -> Error {
    damaged(format_args!("it has {rows} rows, and claims {claim}"))
}

pub(crate) fn damaged(why: impl Display) -> Error {
    Error::bad(format!("the file is damaged: {}", shorten(&why.to_string())))
}

/// Runs a decoder, some of which panic on damaged input.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(decode).unwrap_or_else(|_| Err(damaged("its parts do not fit together")))
}

/// A claimed size or count, if it is within the limit on a group.
pub(crate) fn within_limit(claim: i64, unit: &str, options: &Options) -> Result<usize> {
    let limit = options.table.max_group_bytes;
    match usize::try_from(claim) {
        Ok(claim) if claim <= limit => Ok(claim),
        Ok(_) => Err(Error::bad(format!(
            "a group of rows claims {claim} {unit}, which is over {limit}; `max_group_bytes` raises that limit"
        ))),
        Err(_) => Err(damaged(format_args!("it claims {claim} {unit}"))),
    }
}

/// `len` bytes from `start`, if they lie inside a file of `size`.
pub(crate) fn inside(start: i64, len: i64, size: u64) -> Result<Range<u64>> {
    match (u64::try_from(start), u64::try_from(len)) {
        (Ok(start), Ok(len)) if start + len <= size => Ok(start..start + len),
        _ => Err(damaged("it points outside itself")),
    }
}

/// The end of a file of `size`, which says where the footer is in either format.
pub(crate) fn tail(size: u64) -> Range<u64> {
    size.saturating_sub(10)..size
}

/// Where a footer of `len` lies, if it ends at `end`.
pub(super) fn footer_before(end: u64, len: i64, options: &Options) -> Result<Range<u64>> {
    let range = inside(end as i64 - len, len, end)?;
    match len as usize > options.max_record_bytes {
        true => Err(over_limit("footer", options.max_record_bytes)),
        false => Ok(range),
    }
}

/// Fewer ranges that cover these, in order.
pub(crate) fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + GAP;
        last.end = if is_near { last.end.max(next.end) } else { last.end };
        is_near
    });
    ranges
}
