//! From a file's bytes to its records: decompressing, cutting, and where to start again.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::portion::Portion;
use crate::error::{BoxError, Error, Result, catch_panic};
use crate::format::Format;
use crate::format::cut::{Cut, Cutter, MOST_RECORDS, Place, bad};
use crate::format::encoding::Transcoder;
use crate::format::options::Options;
use crate::pipeline::checkpoint::rising;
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
    /// It is there if the records are those of all the lanes that share the file.
    pub dealing: Option<Dealing>,
}

impl<R> Block<R> {
    pub fn new(restart: Restart, records: Vec<Cut<R>>) -> Self {
        Self { restart, records, dealing: None }
    }
}

/// Whose the records of a block are, by the parts of their file.
#[derive(Default)]
pub(super) struct Dealing {
    /// For each record.
    pub owners: Vec<u32>,
    /// Parts, with a number of their records that the format has dropped.
    pub dropped: Vec<(u32, u64)>,
    /// About how much memory the records keep alive.
    pub bytes: usize,
}

pub(super) fn compression<F: Format>(file: &Listed, head: &[u8]) -> Result<Compression> {
    match (catch_panic(|| F::is_start(head)).map_err(|error| file.locate(error))?, head) {
        (Some(true), _) => Ok(Compression::Plain),
        (Some(false), [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) => Ok(Compression::Zlib),
        _ => Compression::of(head).map_err(|error| file.locate(error)),
    }
}

/// Whether the bytes of a file that starts so are its text.
pub(super) fn is_plain_text(head: &[u8]) -> bool {
    matches!(Compression::of(head), Ok(Compression::Plain)) && Transcoder::for_utf16(head).is_none()
}

/// The records of a file that a lane wants: those after number `after`, of its portion or else to deal.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub portion: Portion,
    pub after: u64,
    pub deals: bool,
}

impl Wanted {
    const ALL: Self = Self { portion: Portion::WHOLE, after: 0, deals: false };
}

/// Decompresses and cuts a block at a time.
pub(super) struct Decoding<F> {
    pub cutter: Cutter<F>,
    /// `None` at the end of the file.
    pub input: Option<Bytes>,
    pub wants_input: bool,
    pub ended: bool,
    /// How many of the wanted records the format has dropped.
    pub dropped: u64,
    decompressor: Decompressor,
    is_plain: bool,
    /// The text's first byte, until the second shows whether it is UTF-16.
    head: Option<Vec<u8>>,
    transcoder: Option<Transcoder>,
    from: Restart,
    decoded: u64,
    /// The frames since the last restart: how much was decoded before each, and its offset.
    frames: VecDeque<(u64, u64)>,
    /// The end of the last record that has one. Its `skip` counts from `from.seek`.
    last: Restart,
    turns: u64,
    /// The position up to which blocks have said what they keep alive.
    weighed: u64,
}

impl<F: Format> Decoding<F> {
    /// For input that starts at `from`. An `encoding` applies only to a format of text.
    pub fn new(
        format: F,
        compression: Compression,
        encoding: Option<&'static Encoding>,
        from: Restart,
    ) -> Result<Self> {
        let transcoder = encoding.filter(|_| F::IS_TEXT).map(Transcoder::new);
        let cutter =
            if from.is_top() { Cutter::new(format) } else { Cutter::after(format, from.lines) };
        Ok(Self {
            cutter,
            input: None,
            wants_input: true,
            ended: false,
            dropped: 0,
            decompressor: Decompressor::new(compression, from.seek).map_err(Error::fatal)?,
            is_plain: compression == Compression::Plain,
            head: (F::IS_TEXT && from.is_top() && transcoder.is_none()).then(Vec::new),
            transcoder,
            from,
            decoded: 0,
            frames: [(0, from.seek)].into(),
            last: from,
            turns: from.turns,
            weighed: 0,
        })
    }

    /// Whether the next cut takes less time than a trip to a worker.
    pub fn is_quick(&self) -> bool {
        let is_as_stored = self.is_plain && self.head.is_none() && self.transcoder.is_none();
        is_as_stored && self.cutter.format.is_quick()
    }

    /// Shows the format more of the file's top, and says whether it has now seen its header.
    pub fn cut_header(&mut self) -> Result<bool, BoxError> {
        while !self.cutter.cut_header()? {
            if self.is_starved() {
                return Ok(false);
            }
            self.feed()?;
        }
        Ok(true)
    }

    /// The wanted records in about `size` more bytes.
    ///
    /// Damage is one last bad record, so that `skip_errors` can go on to other files.
    pub fn cut(&mut self, size: usize, wanted: Wanted) -> Block<F::Record> {
        let dealing = wanted.deals.then(Dealing::default);
        let mut block = Block { restart: self.restart(), records: Vec::new(), dealing };
        if let Err(damage) = self.cut_into(size, &wanted, &mut block) {
            let last = self.cutter.damage(bad(damage));
            let place = Place { number: last.number, end: 0, is_dropped: false };
            block.records.push(last);
            self.pass(place, &wanted, &mut block);
            self.ended = true;
        }
        if let Some(dealing) = block.dealing.as_mut().filter(|_| !block.records.is_empty()) {
            let position = self.cutter.input.position();
            dealing.bytes = (position - std::mem::replace(&mut self.weighed, position)) as usize;
        }
        block
    }

    /// The end of the last record that has one, from the start of its frame.
    fn restart(&mut self) -> Restart {
        let at = self.last.skip;
        self.frames.drain(..self.frames.partition_point(|&(before, _)| before <= at) - 1);
        let (seek, skip) = (self.frames[0].1, at - self.frames[0].0);
        let (seek, skip) = if self.is_plain { (seek + skip, 0) } else { (seek, skip) };
        Restart { seek, skip, ..self.last }
    }

    fn cut_into(
        &mut self,
        size: usize,
        wanted: &Wanted,
        block: &mut Block<F::Record>,
    ) -> Result<(), BoxError> {
        let (mut count, mut fed) = (0, 0);
        self.wants_input = false;
        while count < MOST_RECORDS {
            if let Some(place) = self.cutter.cut(&mut block.records)? {
                self.pass(place, wanted, block);
                count += 1;
            } else if self.is_starved() || fed >= size {
                break;
            } else {
                fed += self.feed()?;
            }
        }
        Ok(())
    }

    /// Moves past a record, and takes it off the block if it is another lane's or was given before.
    #[inline]
    fn pass(&mut self, place: Place, wanted: &Wanted, block: &mut Block<F::Record>) {
        let Place { number, end, is_dropped } = place;
        let mut is_wanted = number > wanted.after;
        if wanted.portion.parts > 1 {
            let owner = wanted.portion.owner(self.turns);
            self.turns += u64::from(!is_dropped);
            match &mut block.dealing {
                None => is_wanted &= u64::from(owner) == wanted.portion.part,
                Some(dealing) if is_dropped => {
                    dealing.dropped.extend(std::mem::take(&mut is_wanted).then_some((owner, 1)))
                }
                Some(dealing) if is_wanted || block.records.last().is_some_and(Cut::is_fatal) => {
                    dealing.owners.push(owner)
                }
                Some(_) => {}
            }
        }
        // Offsets in UTF-8 are not offsets in another encoding, so a resume reads that from the top.
        if end > 0 && self.transcoder.is_none() {
            let skip = self.from.skip + end;
            self.last = Restart { skip, lines: number, turns: self.turns, ..self.from };
        }
        if is_dropped {
            self.dropped += u64::from(is_wanted);
        } else if !is_wanted {
            block.records.pop_if(|cut| !cut.is_fatal());
        }
    }

    /// Whether there is nothing to give a format that needs more, until input comes or for good.
    fn is_starved(&mut self) -> bool {
        self.ended = self.cutter.input.is_last();
        self.wants_input =
            self.input.as_ref().is_some_and(Bytes::is_empty) && !self.decompressor.has_more();
        self.ended || self.wants_input
    }

    /// Gives the cutter the next piece or the end of the file, and says how much work that was.
    fn feed(&mut self) -> Result<usize, BoxError> {
        let bytes = match &mut self.input {
            Some(input) => self.decompressor.next(input)?.map(|piece| self.content(piece)),
            None => {
                self.decompressor.finish()?;
                self.cutter.input.close();
                let last = self.transcoder.as_mut().map(|transcoder| transcoder.decode(&[], true));
                last.or(self.head.take().map(Bytes::from))
            }
        }
        .unwrap_or_default();
        // What a resume passes over counts too, or one trip could take any time.
        let work = if bytes.is_empty() { BLOCK / 8 } else { bytes.len() };
        self.cutter.input.push(bytes);
        Ok(work)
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
pub(super) fn cut_here<F: Format>(
    file: &Listed,
    format: F,
    options: &Options,
    mut each: impl FnMut(Cut<F::Record>) -> Result<()>,
) -> Result<()> {
    let mut blocks = file.blocks_here(0);
    let head = blocks.next().transpose()?.unwrap_or_default();
    let compression = compression::<F>(file, &head)?;
    let mut decoding =
        Decoding::new(format, compression, options.text.encoding(), Restart::default())?;
    (decoding.input, decoding.wants_input) = (Some(head), false);
    while !decoding.ended {
        if decoding.wants_input {
            decoding.input = blocks.next().transpose()?;
        }
        for record in decoding.cut(BLOCK, Wanted::ALL).records {
            let is_offset = decoding.is_plain && decoding.transcoder.is_none();
            each(Cut { end: if is_offset { record.end } else { 0 }, ..record })?;
        }
    }
    Ok(())
}
