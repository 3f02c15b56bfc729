//! Bytes that have arrived, and are not yet a whole record.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

#[derive(Default)]
pub(crate) struct Pending {
    pieces: VecDeque<Bytes>,
    pub len: usize,
    /// The bytes that have been taken or skipped.
    pub position: u64,
    /// How many more the last `peek` would have needed.
    pub missing: usize,
}

impl Pending {
    pub fn push(&mut self, piece: Bytes) {
        self.len += piece.len();
        self.pieces.extend(Some(piece).filter(|piece| !piece.is_empty()));
    }

    /// The first `len` bytes, if there are that many. They are copied only if they span pieces.
    pub fn peek(&mut self, len: usize) -> Option<&[u8]> {
        self.missing = len.saturating_sub(self.len);
        if self.missing > 0 {
            return None;
        }
        if self.pieces.front().is_some_and(|first| first.len() < len) {
            let mut joined = Vec::with_capacity(len);
            while joined.len() < len {
                let piece = &mut self.pieces[0];
                joined.extend_from_slice(&piece.split_to(piece.len().min(len - joined.len())));
                self.pieces.pop_front_if(|piece| piece.is_empty());
            }
            self.pieces.push_front(joined.into());
        }
        Some(self.pieces.front().map_or(&[], |first| &first[..len]))
    }

    /// [`peek`](Self::peek), and then [`skip`](Self::skip).
    pub fn take(&mut self, len: usize) -> Option<Bytes> {
        self.peek(len)?;
        let taken = self.pieces.front().map_or_else(Bytes::new, |first| first.slice(..len));
        self.skip(len as u64);
        Some(taken)
    }

    /// Drops up to `len` bytes, and returns how many more there were to drop.
    pub fn skip(&mut self, mut len: u64) -> u64 {
        while let Some(piece) = self.pieces.front_mut().filter(|_| len > 0) {
            let step = len.min(piece.len() as u64);
            piece.advance(step as usize);
            (len, self.len, self.position) =
                (len - step, self.len - step as usize, self.position + step);
            self.pieces.pop_front_if(|piece| piece.is_empty());
        }
        len
    }
}
