//! The bytes of a row group, as the decoder's input.
//!
//! The crate's own `PushBuffers` copies its list of parts for each page, which is slow for wide tables.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::claims;
use crate::error::{Error, Result};
use crate::format::table::group::ReadAt;
use crate::system::sync::lock;

/// How much is read for a page's header at first. Only long statistics need more.
const HEADER: usize = 256;

pub(super) enum Source {
    /// The bytes of each range.
    Held(Vec<Bytes>),
    /// Each page is read when the decoder comes to it.
    File(Arc<ReadAt>),
}

/// Some ranges of a file. The decoder finds the same bytes and the same ends with either source.
#[derive(Clone)]
pub(super) struct Chunks(Arc<Shared>);

struct Shared {
    ranges: Vec<Range<u64>>,
    source: Source,
    /// The first read that failed. The decoder passes on only its text, which would look like damage.
    failure: Mutex<Option<Error>>,
}

impl Chunks {
    pub fn new(ranges: Vec<Range<u64>>, source: Source) -> Self {
        Self(Arc::new(Shared { ranges, source, failure: Mutex::default() }))
    }

    /// What has been made of its bytes, unless some could not be read.
    pub fn unless_failed<T>(&self, outcome: Result<T>) -> Result<T> {
        lock(&self.0.failure).take().map_or(outcome, Err)
    }

    /// The headers of a column's pages, up to the first page that is not whole.
    pub fn pages(&self, mut column: Range<u64>) -> impl Iterator<Item = claims::Page> {
        std::iter::from_fn(move || {
            let (left, mut len) = ((column.end - column.start) as usize, HEADER);
            loop {
                match claims::page(&self.get_bytes(column.start, len.min(left)).ok()?) {
                    Some((page, size)) if size <= left => {
                        column.start += size as u64;
                        return Some(page);
                    }
                    None if len < left => len = len.saturating_mul(16),
                    _ => return None,
                }
            }
        })
    }

    /// At least `least` bytes from `start`, and up to `most` if their range has them.
    fn bytes(&self, start: u64, least: usize, most: usize) -> Result<Bytes, ParquetError> {
        let Shared { ranges, source, failure } = &*self.0;
        let part = ranges.partition_point(|range| range.start <= start).checked_sub(1);
        let part = part.filter(|&part| start.saturating_add(least as u64) <= ranges[part].end);
        let part =
            part.ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))?;
        let (first, end) = (ranges[part].start, ranges[part].end.min(start + most as u64));
        match source {
            Source::Held(all) => {
                Ok(all[part].slice((start - first) as usize..(end - first) as usize))
            }
            Source::File(_) if start == end => Ok(Bytes::new()),
            Source::File(read) => read(start..end).map_err(|error| {
                lock(failure).get_or_insert(error);
                ParquetError::General("a page cannot be read".into())
            }),
        }
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.ranges.last().map_or(0, |last| last.end)
    }
}

impl ChunkReader for Chunks {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header, ParquetError> {
        Ok(Header { chunks: self.clone(), ready: self.bytes(start, 0, 0)?, start, end: start })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        self.bytes(start, len, len)
    }
}

/// The bytes from `start` on, of which the decoder takes only a page's header.
pub(super) struct Header {
    chunks: Chunks,
    start: u64,
    /// What it has yet to take of those up to `end`.
    ready: Bytes,
    end: u64,
}

impl Read for Header {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            let more = HEADER.max((self.end - self.start) as usize);
            self.ready = self.chunks.bytes(self.end, 0, more)?;
            self.end += self.ready.len() as u64;
        }
        (&mut self.ready).reader().read(into)
    }
}
