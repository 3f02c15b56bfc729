//! Bytes that have arrived, and are not yet a whole record.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use bytes::{Buf, Bytes, BytesMut};

/// A search goes over the pieces one by one, so it joins them if there are more.
const MOST_PIECES: usize = 16;

/// The bytes of a file that a [`Format`](super::Format) has yet to cut, as far as they have arrived.
#[derive(Debug)]
pub struct Input {
    /// It is empty only if `later` is.
    front: Bytes,
    later: VecDeque<Bytes>,
    /// The size of all the pieces.
    pub(super) held: usize,
    /// The bytes taken since the last record. They and those that are shown fit in the window.
    pub(super) taken: usize,
    pub(super) window: usize,
    position: u64,
    is_from_top: bool,
    has_ended: bool,
    /// Of the last record.
    pub(super) last_number: u64,
    pub(super) last_end: u64,
    /// Of the next record. An end of 0 is none.
    pub(super) numbers: (u64, u64),
    pub(super) end: Option<u64>,
}

impl Input {
    /// How many bytes there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.held.min(self.window - self.taken)
    }

    /// Whether there are no bytes now.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the file ends with these bytes.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.has_ended && self.len() == self.held
    }

    /// Whether the file starts with these bytes.
    pub fn is_top(&self) -> bool {
        self.is_from_top && self.position == 0
    }

    /// All the bytes. This may copy them, which the other methods avoid where they can.
    pub fn bytes(&mut self) -> &[u8] {
        if !self.later.is_empty() {
            // A buffer that nothing shares grows in place, so a long record takes linear time.
            let front = std::mem::take(&mut self.front);
            let mut joined = front.try_into_mut().unwrap_or_else(|shared| shared[..].into());
            joined.reserve(self.held - joined.len());
            self.later.drain(..).for_each(|piece| joined.extend_from_slice(&piece));
            self.front = joined.freeze();
        }
        &self.front[..self.len()]
    }

    /// The place of the first `byte` at or after `from`.
    #[inline]
    pub fn find(&mut self, byte: u8, from: usize) -> Option<usize> {
        if self.later.len() > MOST_PIECES {
            self.bytes();
        }
        let mut start = 0;
        for piece in std::iter::once(&self.front).chain(&self.later) {
            let passed = from.saturating_sub(start).min(piece.len());
            if let Some(at) = memchr::memchr(byte, &piece[passed..]) {
                return Some(start + passed + at).filter(|&at| at < self.len());
            }
            start += piece.len();
        }
        None
    }

    /// The first `len` bytes, if there are that many.
    #[inline]
    pub fn peek(&mut self, len: usize) -> Option<&[u8]> {
        if len > self.len() {
            return None;
        } else if len > self.front.len() {
            self.join(len);
        }
        Some(&self.front[..len])
    }

    /// Takes the first `len` bytes off, if there are that many.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Bytes> {
        self.peek(len)?;
        let taken = self.front.slice(..len);
        self.front.advance(len);
        self.taken += len;
        self.passed(len);
        Some(taken)
    }

    /// Drops up to `len` bytes, and returns how many more there were to drop. They do not count
    /// towards the limit on a record.
    #[inline]
    pub fn skip(&mut self, len: u64) -> u64 {
        let count = len.min(self.len() as u64);
        let mut left = count as usize;
        while left > 0 {
            let step = left.min(self.front.len());
            self.front.advance(step);
            self.passed(step);
            left -= step;
        }
        len - count
    }

    /// How many bytes have been taken or skipped, since the top of the file or a resume.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Says that the next record ends at this [`position`](Self::position), for a format that has
    /// taken bytes beyond it. `None` says that cutting cannot start afresh at its end. A resume
    /// then starts at an earlier record, and the file cannot be indexed.
    pub fn set_end(&mut self, position: Option<u64>) {
        self.end = Some(position.unwrap_or(0));
    }

    /// The last number of the last record, also after a resume, or 0 before the first.
    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    /// Numbers the next record by the lines or rows that it spans. By default it has the one number
    /// after the last. Errors name the first, and the last must rise from record to record.
    pub fn set_numbers(&mut self, numbers: RangeInclusive<u64>) {
        self.numbers = numbers.into_inner();
    }

    /// For a file from its top.
    pub(crate) fn new() -> Self {
        Self { is_from_top: true, ..Self::after(0) }
    }

    /// For the bytes that follow record `number`.
    pub(crate) fn after(number: u64) -> Self {
        Self {
            front: Bytes::new(),
            later: VecDeque::new(),
            held: 0,
            taken: 0,
            window: usize::MAX,
            position: 0,
            is_from_top: false,
            has_ended: false,
            last_number: number,
            last_end: 0,
            numbers: (number.saturating_add(1), number.saturating_add(1)),
            end: None,
        }
    }

    /// Makes the next record the one after `number`.
    #[inline]
    pub(crate) fn count_from(&mut self, number: u64) {
        let next = number.saturating_add(1);
        (self.last_number, self.numbers) = (number, (next, next));
    }

    pub(crate) fn push(&mut self, piece: Bytes) {
        self.held += piece.len();
        if self.front.is_empty() {
            self.front = piece;
        } else if !piece.is_empty() {
            self.later.push_back(piece);
        }
    }

    /// Says that the file has no more bytes.
    pub(crate) fn close(&mut self) {
        self.has_ended = true;
    }

    #[inline]
    fn passed(&mut self, len: usize) {
        (self.held, self.position) = (self.held - len, self.position + len as u64);
        if self.front.is_empty() {
            self.front = self.later.pop_front().unwrap_or_default();
        }
    }

    /// Copies the first `len` bytes, which span pieces, into one.
    fn join(&mut self, len: usize) {
        let mut joined = BytesMut::with_capacity(len);
        joined.extend_from_slice(&self.front);
        while joined.len() < len {
            let piece = &mut self.later[0];
            joined.extend_from_slice(&piece.split_to(piece.len().min(len - joined.len())));
            self.later.pop_front_if(|piece| piece.is_empty());
        }
        self.front = joined.freeze();
    }
}
