//! One file, from any place in it, as blocks of lines.

use std::sync::Arc;
use std::time::Instant;

use async_stream::try_stream;
use bytes::{Buf, Bytes};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::files::{Files, Shards};
use super::split::Split;
use crate::counters::Counters;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::format::lines::{Line, LineCutter};
use crate::format::utf16::Utf16;
use crate::pipeline::site::Site;
use crate::storage::decompress::{Compression, Decompressor, Piece};
use crate::storage::local::{self, BLOCK};

/// About the most lines in a block. A short line takes many times its own size.
const MOST_LINES: usize = 2048;

/// The start of a line, as a place from which a file can be read again.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Restart {
    /// Where to start decoding: a frame's offset in a compressed file, or a block's in a plain one.
    seek: u64,
    /// How many decoded bytes lie between there and the line.
    skip: u64,
    /// How many lines come before it.
    lines: u64,
}

pub(super) struct Block {
    /// At or before the first of `lines`.
    pub restart: Restart,
    pub lines: Vec<Line>,
}

/// The lines of `split` that come after line number `after`, which is not before `from`.
///
/// Damage to compressed data is one last bad record, so that `skip_errors` can go on to other files.
pub(super) fn blocks(
    split: Split,
    mut from: Restart,
    after: u64,
    options: Arc<Files>,
    site: Site,
) -> impl Stream<Item = Result<Block>> + Send {
    try_stream! {
        // With few files open, each must give more on a trip to keep the workers busy.
        let trip = BLOCK * (4 / site.listed::<Shards>().interleave / site.lanes()).max(1);
        let read = |offset| local::blocks(split.file.clone(), offset..split.bytes.end, trip, site.run.io.clone()).boxed();
        from.seek = from.seek.max(split.bytes.start);
        let mut input = read(0);
        // Only plain files are cut into ranges.
        let head = if split.bytes.start == 0 { input.try_next().await? } else { None }.unwrap_or_default();
        let compression = Compression::of(&head).map_err(|error| error.context(split.file.path.display()))?;
        let mut input = match from.seek {
            0 => stream::iter([Ok(head)]).chain(input).boxed(),
            offset => {
                drop((head, input));
                read(offset)
            }
        };
        let counters = site.counters().clone();
        let mut cutter = Box::new(Cutter::new(split.clone(), compression, from, after, &options, counters)?);
        while !cutter.ended {
            if cutter.wants_input {
                cutter.input = input.try_next().await?;
            }
            let block;
            (block, cutter) = match compression {
                // Finding line ends is quicker than a trip to a worker.
                Compression::Plain if !cutter.at_head && cutter.utf16.is_none() => (cutter.cut(trip), cutter),
                _ => site.run.cpu.run(move || Ok((cutter.cut(trip), cutter))).await?,
            };
            if !block.lines.is_empty() {
                yield block;
            }
        }
    }
}

/// Decompresses and cuts a block at a time.
struct Cutter {
    /// `None` at the end of the file.
    input: Option<Bytes>,
    wants_input: bool,
    /// What was decoded, but had too many lines for the last block.
    rest: Option<Piece>,
    ended: bool,
    decompressor: Decompressor,
    /// Whether the content's first byte is still to come.
    at_head: bool,
    utf16: Option<Utf16>,
    lines: LineCutter,
    /// Where the next decoded byte is, as the `seek` and `skip` of a [`Restart`].
    here: (u64, u64),
    /// Decoded bytes to pass over before cutting.
    skip: u64,
    restart: Restart,
    split: Split,
    after: u64,
    keep_blank_lines: bool,
    counters: Arc<Counters>,
}

impl Cutter {
    fn new(
        split: Split,
        compression: Compression,
        from: Restart,
        after: u64,
        options: &Files,
        counters: Arc<Counters>,
    ) -> Result<Self> {
        Ok(Self {
            input: None,
            wants_input: true,
            rest: None,
            ended: false,
            decompressor: Decompressor::new(compression, from.seek).map_err(Error::fatal)?,
            at_head: from.seek == 0 && from.lines == 0,
            utf16: None,
            lines: LineCutter::new(options.max_line_bytes, from.lines, from.seek > 0),
            here: (from.seek, 0),
            skip: from.skip,
            restart: from,
            split,
            after,
            keep_blank_lines: options.keep_blank_lines,
            counters,
        })
    }

    /// The lines in about `size` more bytes.
    fn cut(&mut self, size: usize) -> Block {
        let began = Instant::now();
        let (restart, mut lines) = (self.restart, Vec::new());
        if let Err(damage) = self.cut_into(size, &mut lines) {
            let error = Error::adopt(ErrorKind::BadRecord, damage)
                .context("the file cannot be read from here on");
            lines.push(Line { number: self.lines.next_number(), bytes: Err(error) });
            self.ended = true;
        }
        lines.retain(|line| line.number > self.after && self.split.has_line(line.number));
        if !self.keep_blank_lines {
            let before = lines.len();
            lines.retain(|line| {
                !line.bytes.as_ref().is_ok_and(|bytes| bytes.trim_ascii_start().is_empty())
            });
            self.counters.dropped.add((before - lines.len()) as u64);
        }
        self.counters.busy.add_time(began.elapsed());
        Block { restart, lines }
    }

    fn cut_into(&mut self, size: usize, lines: &mut Vec<Line>) -> Result<(), BoxError> {
        let Some(mut input) = self.input.take() else {
            self.ended = true;
            self.decompressor.finish()?;
            if let Some(utf16) = &mut self.utf16 {
                self.lines.push(&utf16.decode(&[], true), lines)?;
            }
            return Ok(self.lines.finish(lines)?);
        };
        let mut decoded = 0;
        while decoded < size && lines.len() < MOST_LINES {
            let piece = self
                .rest
                .take()
                .map_or_else(|| self.decompressor.next(&mut input), |rest| Ok(Some(rest)));
            let Some(mut piece) = piece? else { break };
            if let Some(end) = memchr::memchr_iter(b'\n', &piece.bytes).nth(MOST_LINES) {
                self.rest = Some(Piece { bytes: piece.bytes.split_off(end + 1), restart: None });
            }
            decoded += piece.bytes.len();
            self.take_in(piece, lines)?;
        }
        self.wants_input = input.is_empty() && !self.decompressor.has_more() && self.rest.is_none();
        self.input = Some(input);
        Ok(())
    }

    fn take_in(
        &mut self,
        Piece { mut bytes, restart }: Piece,
        lines: &mut Vec<Line>,
    ) -> Result<()> {
        let (seek, skip) = restart.map_or(self.here, |offset| (offset, 0));
        self.here = (seek, skip + bytes.len() as u64);
        if !bytes.is_empty() && std::mem::take(&mut self.at_head) {
            self.utf16 = Utf16::detect(&bytes);
        }
        if let Some(utf16) = &mut self.utf16 {
            // Offsets in the text are not offsets in the file, so a resume reads it from the top.
            return self.lines.push(&utf16.decode(&bytes, false), lines).map(drop);
        }
        let skipped = self.skip.min(bytes.len() as u64);
        self.skip -= skipped;
        bytes.advance(skipped as usize);
        if let Some(line_start) = self.lines.push(&bytes, lines)? {
            self.restart = Restart {
                seek,
                skip: skip + skipped + line_start as u64,
                lines: self.lines.ended(),
            };
        }
        Ok(())
    }
}
