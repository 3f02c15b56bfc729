//! From a file's bytes to its records: decompressing, cutting, and where to start again.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::format::cut::{Cut, Cutter, MOST_RECORDS};
use crate::format::encoding::Transcoder;
use crate::pipeline::run::mark::rising;
use crate::storage::decompress::{Compression, Decompressor, Piece};
use crate::storage::file::Listed;
use crate::storage::local::BLOCK;

/// The start of a record, as a place from which a file can be read again.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Restart {
    /// Where to start decoding: an offset in the file, which is a frame's if it is compressed.
    pub seek: u64,
    /// How many decoded bytes lie between there and the record.
    pub skip: u64,
    /// The number of the record before it.
    #[serde(deserialize_with = "rising")]
    pub lines: u64,
    /// The records before it that were not dropped, if lanes take those in turn.
    #[serde(deserialize_with = "rising")]
    pub turns: u64,
}

impl Restart {
    pub fn is_top(&self) -> bool {
        self.seek == 0 && self.skip == 0
    }
}

pub(super) struct Block<R> {
    /// At or before the first of `records`.
    pub restart: Restart,
    pub records: Vec<Cut<R>>,
}

pub(super) fn compression<C: Cutter>(file: &Listed, head: &[u8]) -> Result<Compression> {
    if C::is_plain(head) {
        Ok(Compression::Plain)
    } else {
        Compression::of(head).map_err(|error| file.locate(error))
    }
}

/// Whether the bytes of a file that starts so are its text.
pub(super) fn is_plain_text(head: &[u8]) -> bool {
    matches!(Compression::of(head), Ok(Compression::Plain)) && Transcoder::for_utf16(head).is_none()
}

/// Decompresses and cuts a block at a time.
pub(super) struct Decoding<C> {
    pub cutter: C,
    /// `None` at the end of the file.
    pub input: Option<Bytes>,
    pub wants_input: bool,
    pub ended: bool,
    /// What was decoded, but had too many records for the last block.
    rest: Option<Bytes>,
    decompressor: Decompressor,
    is_plain: bool,
    /// The text's first byte, until the second shows whether it is UTF-16.
    head: Option<Vec<u8>>,
    transcoder: Option<Transcoder>,
    from: Restart,
    decoded: u64,
    /// The frames since the last restart: how much was decoded before each, and its offset.
    frames: VecDeque<(u64, u64)>,
    restart: Restart,
    turns: u64,
}

impl<C: Cutter> Decoding<C> {
    /// For input that starts at `from`.
    pub fn new(mut cutter: C, compression: Compression, from: Restart) -> Result<Self> {
        if !from.is_top() {
            cutter.jump(from.lines);
        }
        let transcoder = cutter.encoding().map(Transcoder::new);
        Ok(Self {
            cutter,
            input: None,
            wants_input: true,
            ended: false,
            rest: None,
            decompressor: Decompressor::new(compression, from.seek).map_err(Error::fatal)?,
            is_plain: compression == Compression::Plain,
            head: (C::IS_TEXT && from.is_top() && transcoder.is_none()).then(Vec::new),
            transcoder,
            from,
            decoded: 0,
            frames: [(0, from.seek)].into(),
            restart: from,
            turns: from.turns,
        })
    }

    /// Whether the next cut takes less time than a trip to a worker.
    pub fn is_quick(&self) -> bool {
        self.cutter.is_quick() && self.is_plain && self.head.is_none() && self.transcoder.is_none()
    }

    /// The records in about `size` more bytes, or up to the header if `size` is 0.
    ///
    /// Damage is one last bad record, so that `skip_errors` can go on to other files.
    pub fn cut(&mut self, size: usize) -> Block<C::Record> {
        let (restart, mut records) = (self.restart, Vec::new());
        if let Err(damage) = self.cut_into(size, &mut records) {
            let error = Error::adopt(ErrorKind::BadRecord, damage);
            let error = if error.is_fatal() {
                error
            } else {
                error.context("the file cannot be read from here on")
            };
            records.push(Cut::new(self.cutter.next_number(), 0, Err(error)));
            self.ended = true;
        }
        // Offsets in UTF-8 are not offsets in another encoding, so a resume reads that from the top.
        if self.transcoder.is_some() {
            records.iter_mut().for_each(|record| record.end = 0);
        }
        if let Some(last) = records.iter().rfind(|record| record.end > 0) {
            let at = self.from.skip + last.end;
            self.frames.drain(..self.frames.partition_point(|&(before, _)| before <= at) - 1);
            let (seek, skip) = (self.frames[0].1, at - self.frames[0].0);
            let (seek, skip) = if self.is_plain { (seek + skip, 0) } else { (seek, skip) };
            self.restart = Restart { seek, skip, lines: last.number, turns: 0 };
        }
        Block { restart, records }
    }

    /// How many records came before this one, not counting the dropped. Ask for each, in order.
    pub fn turn_of(&mut self, record: &Cut<C::Record>, is_dropped: bool) -> u64 {
        let turn = self.turns;
        self.turns += u64::from(!is_dropped);
        if record.end > 0 {
            self.restart.turns = self.turns;
        }
        turn
    }

    #[inline]
    pub fn is_dropped(&self, record: &Cut<C::Record>) -> bool {
        record.value.as_ref().is_ok_and(|record| self.cutter.is_dropped(record))
    }

    fn cut_into(&mut self, size: usize, records: &mut Vec<Cut<C::Record>>) -> Result<(), BoxError> {
        let Some(mut input) = self.input.take() else {
            self.ended = true;
            self.decompressor.finish()?;
            let last = self.transcoder.as_mut().map(|transcoder| transcoder.decode(&[], true));
            self.cutter
                .push(last.or(self.head.take().map(Bytes::from)).unwrap_or_default(), records)?;
            return Ok(self.cutter.finish(records)?);
        };
        let mut pushed = 0;
        while (pushed < size && records.len() < MOST_RECORDS)
            || (size == 0 && !self.cutter.knows_header())
        {
            if self.cutter.has_more() {
                self.cutter.push(Bytes::new(), records)?;
                continue;
            }
            let mut bytes = match self.rest.take() {
                Some(rest) => rest,
                None => match self.decompressor.next(&mut input)? {
                    Some(piece) => self.content(piece),
                    None => break,
                },
            };
            let rest = bytes.split_off(self.cutter.portion(&bytes).min(bytes.len()));
            self.rest = Some(rest).filter(|rest| !rest.is_empty());
            // What a resume passes over counts too, or one trip could take any time.
            pushed += if bytes.is_empty() { BLOCK / 8 } else { bytes.len() };
            self.cutter.push(bytes, records)?;
        }
        let has_more =
            self.decompressor.has_more() || self.rest.is_some() || self.cutter.has_more();
        self.wants_input = input.is_empty() && !has_more;
        self.input = Some(input);
        Ok(())
    }

    /// What the cutter is to see of a piece.
    fn content(&mut self, Piece { mut bytes, restart }: Piece) -> Bytes {
        let is_of_use = !self.is_plain && self.transcoder.is_none();
        self.frames.extend(restart.filter(|_| is_of_use).map(|offset| (self.decoded, offset)));
        let skipped = self.from.skip.saturating_sub(self.decoded).min(bytes.len() as u64);
        self.decoded += bytes.len() as u64;
        bytes.advance(skipped as usize);
        if let Some(head) = self.head.take() {
            bytes = if head.is_empty() { bytes } else { [&head[..], &bytes].concat().into() };
            if bytes.len() < 2 {
                self.head = Some(std::mem::take(&mut bytes).into());
            }
            self.transcoder = Transcoder::for_utf16(&bytes);
        }
        self.transcoder.as_mut().map(|transcoder| transcoder.decode(&bytes, false)).unwrap_or(bytes)
    }
}

/// Cuts a whole file on this thread. No record has an end, unless that is an offset in the file.
pub(super) fn cut_here<C: Cutter>(
    file: &Listed,
    cutter: C,
    mut each: impl FnMut(Cut<C::Record>) -> Result<()>,
) -> Result<()> {
    let mut blocks = file.blocks_here(0);
    let head = blocks.next().transpose()?.unwrap_or_default();
    let mut decoding = Decoding::new(cutter, compression::<C>(file, &head)?, Restart::default())?;
    (decoding.input, decoding.wants_input) = (Some(head), false);
    while !decoding.ended {
        if decoding.wants_input {
            decoding.input = blocks.next().transpose()?;
        }
        for record in decoding.cut(BLOCK).records {
            if !decoding.is_dropped(&record) {
                each(Cut { end: if decoding.is_plain { record.end } else { 0 }, ..record })?;
            }
        }
    }
    Ok(())
}
