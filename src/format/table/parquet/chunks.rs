//! The parts of a file that were read, as the decoder's input.
//!
//! The crate's own `PushBuffers` copies its list of parts for each page, which is slow for wide tables.

use std::io::Cursor;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone)]
pub(super) struct Chunks {
    pub starts: Vec<u64>,
    pub bytes: Vec<Bytes>,
    pub size: u64,
}

impl Chunks {
    /// At least `len` bytes from `start`, up to the end of their part.
    fn from(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        let part = self.starts.partition_point(|&at| at <= start).checked_sub(1);
        let part = part.map(|part| (&self.bytes[part], (start - self.starts[part]) as usize));
        let part = part.filter(|(bytes, offset)| offset.saturating_add(len) <= bytes.len());
        part.map(|(bytes, offset)| bytes.slice(offset..))
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Chunks {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> Result<Cursor<Bytes>, ParquetError> {
        self.from(start, 0).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        self.from(start, len).map(|bytes| bytes.slice(..len))
    }
}
