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

/// Decodes a group from the bytes of its ranges, about this many rows at a time or else whole.
pub(crate) type Decode = dyn Fn(Vec<Bytes>, Option<usize>) -> Result<Batches> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Group {
    pub rows: usize,
    /// The rows that are this lane's.
    pub own: Range<usize>,
    /// What must be read from the file.
    pub ranges: Vec<Range<u64>>,
    pub selection: Arc<Selection>,
    pub decode: Arc<Decode>,
}

impl Group {
    /// Its own rows in tables of up to `part` rows, or else in one. It ends after an error.
    pub fn tables(
        &self,
        bytes: Vec<Bytes>,
        part: Option<usize>,
    ) -> impl Iterator<Item = Result<Table>> + Send + use<> {
        let size = part.unwrap_or(self.rows);
        let (group, mut bytes, mut batches) = (self.clone(), Some(bytes), None::<Batches>);
        // The rows before `rest`, which is what is left of the last batch.
        let (mut done, mut rest) = (0, None::<RecordBatch>);
        std::iter::from_fn(move || {
            if done >= group.own.end {
                return None;
            }
            let next = || loop {
                let batch = match rest.take().filter(|rest| rest.num_rows() > 0) {
                    Some(batch) => batch,
                    None => {
                        batches = bytes
                            .take()
                            .map(|bytes| (group.decode)(bytes, part))
                            .transpose()?
                            .or(batches.take());
                        let batch = batches.as_mut().and_then(Iterator::next);
                        batch.ok_or_else(|| {
                            damaged(format_args!("it has {done} rows, and claims {}", group.rows))
                        })??
                    }
                };
                let skip = group.own.start.saturating_sub(done).min(batch.num_rows());
                let len = (batch.num_rows() - skip).min(size).min(group.own.end - done - skip);
                (done, rest) = (
                    done + skip + len,
                    Some(batch.slice(skip + len, batch.num_rows() - skip - len)),
                );
                if len > 0 {
                    return Ok(Table {
                        batch: batch.slice(skip, len),
                        selection: group.selection.clone(),
                    });
                }
            };
            Some(guarded(next))
        })
        .scan(false, |failed, table| (!std::mem::replace(failed, table.is_err())).then_some(table))
    }

    /// Its own rows as one table. There must be some.
    pub fn table(&self, bytes: Vec<Bytes>) -> Result<Table> {
        let table =
            self.tables(bytes, None).next().unwrap_or_else(|| Err(damaged("it has no rows")))?;
        match table.len() {
            rows if rows == self.own.len() => Ok(table),
            rows => Err(damaged(format_args!("it has {rows} rows, and claims {}", self.own.len()))),
        }
    }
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
    let limit = options.max_group_bytes;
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
    let range = u64::try_from(start)
        .ok()
        .zip(u64::try_from(len).ok())
        .map(|(start, len)| start..start + len);
    range.filter(|range| range.end <= size).ok_or_else(|| damaged("it points outside itself"))
}

/// Where a footer of `len` lies, before the last `tail` bytes of a file of `size`.
pub(crate) fn footer_before(
    tail: u64,
    len: i64,
    size: u64,
    options: &Options,
) -> Result<Range<u64>> {
    let range = inside((size - tail) as i64 - len, len, size)?;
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
