//! A store that counts what is read of it.
#![allow(dead_code, reason = "each test program uses some of it")]

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use batchline::reader::Files;
use batchline::storage::{Object, Remote, Store};
use bytes::Bytes;
use futures::{Stream, stream};

/// A store of one file.
#[derive(Clone)]
pub struct Served {
    bytes: Bytes,
    piece: usize,
    is_broken: Arc<AtomicBool>,
    asked: Arc<AtomicU64>,
}

impl Served {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes: bytes.into(),
            piece: usize::MAX,
            is_broken: Arc::default(),
            asked: Arc::default(),
        }
    }

    pub fn byte_by_byte(bytes: Vec<u8>) -> Self {
        Self { piece: 1, ..Self::new(bytes) }
    }

    pub fn broken(self) -> Self {
        Self { is_broken: Arc::new(true.into()), ..self }
    }

    /// Makes all later reads fail.
    pub fn break_down(&self) {
        self.is_broken.store(true, Relaxed);
    }

    pub fn files(&self) -> Files {
        let files = Files::from("own://served").remote(Remote::new().store("own://", self.clone()));
        // The bytes by which a checkpoint knows the file are not counted.
        let before = self.asked.load(Relaxed);
        let files = if self.is_broken.load(Relaxed) { files } else { files.listed().unwrap() };
        self.asked.store(before, Relaxed);
        files
    }

    /// How many other copies of it there are, such as those in a pipeline.
    pub fn copies(&self) -> usize {
        Arc::strong_count(&self.asked) - 1
    }

    /// How many times the file's size has been asked for since the last call.
    pub fn share_read(&self) -> f64 {
        self.asked.swap(0, Relaxed) as f64 / self.bytes.len() as f64
    }
}

impl Store for Served {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, self.bytes.len() as u64))
    }

    fn read(&self, _: &Object, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        self.asked.fetch_add(range.end - range.start, Relaxed);
        let pieces = self.bytes[range.start as usize..range.end as usize].chunks(self.piece);
        stream::iter(pieces.map(|piece| match self.is_broken.load(Relaxed) {
            true => Err(io::Error::new(io::ErrorKind::InvalidData, "it is broken")),
            false => Ok(self.bytes.slice_ref(piece)),
        }))
    }
}
