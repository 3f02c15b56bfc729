//! Compressed files, told by their first bytes, with the frame starts that a resume can seek to.
//!
//! A frame is a part that can be decoded alone. gzip calls it a member, and xz and bzip2 a stream.

mod lz4;

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use flate2::{Decompress, FlushDecompress, Status};
use lzma_rust2::{Action, XzStream};
use zstd::stream::raw::{DParameter, Decoder, Operation};

use self::lz4::Lz4;
use super::local::BLOCK;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Plain,
    Gzip,
    /// Its mark is too short for [`of`](Self::of) to look for it.
    Zlib,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

impl Compression {
    /// From the start of a file.
    pub fn of(head: &[u8]) -> Result<Self> {
        let refused = |name| {
            Err(Error::setup(format!(
                "this file is compressed with {name}: unpack it, or use gzip, zstd, xz, bzip2 or lz4"
            )))
        };
        match head {
            [0x1f, 0x8b, ..] => Ok(Self::Gzip),
            // lz4mt puts a skippable frame with the size before each of its own.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, 4, 0, 0, 0, _, _, _, _, 0x04, 0x22, 0x4d, 0x18, ..] => {
                Ok(Self::Lz4)
            }
            // The second is a skippable frame, with which pzstd starts a file.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Self::Xz),
            // The mark of a block follows, or that of the end if the stream is empty.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Ok(Self::Bzip2)
            }
            [0x04, 0x22, 0x4d, 0x18, ..] => Ok(Self::Lz4),
            [0x02, 0x21, 0x4c, 0x18, ..] => refused("the legacy format of `lz4 -l`"),
            [b'P', b'K', 3, 4, ..] => refused("zip"),
            [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => refused("7-Zip"),
            _ => Ok(Self::Plain),
        }
    }
}

/// Some of a file's content.
pub(crate) struct Piece {
    pub bytes: Bytes,
    /// The offset in the file from which decoding could start afresh and give these bytes first.
    pub restart: Option<u64>,
}

pub(crate) struct Decompressor {
    compression: Compression,
    /// Plain bytes have none, and are passed on with no copy.
    codec: Option<Codec>,
    /// Of the next input byte in the file.
    offset: u64,
    in_frame: bool,
    /// The codec may have more without more input: it filled the output, or is one that can stop before.
    has_more: bool,
    output: Vec<u8>,
    /// Small pieces share it. One allocation each, between those of the codec, would scatter the heap.
    arena: BytesMut,
}

/// Decodes the front of some input into a buffer.
type Codec = Box<dyn FnMut(&[u8], &mut [u8]) -> io::Result<Step> + Send + Sync>;

/// What one call of a codec did.
struct Step {
    read: usize,
    written: usize,
    frame_ended: bool,
}

const GZIP_WINDOW_BITS: u8 = 15;
/// The most that zstd allows. Some large corpora are packed with `--long=31`.
const ZSTD_WINDOW_BITS: u32 = if usize::BITS == 64 { 31 } else { 30 };

/// As for zstd's window. The largest dictionary that `xz` makes is 1.5 GiB.
const XZ_MEMORY_KIB: u32 = 2 << 20;

fn codec(compression: Compression) -> io::Result<Option<Codec>> {
    Ok(Some(match compression {
        Compression::Plain => return Ok(None),
        Compression::Gzip => inflate(Decompress::new_gzip(GZIP_WINDOW_BITS), false),
        // TFRecord has checksums of its own, so it gets what lies before the damage.
        Compression::Zlib => inflate(Decompress::new(true), true),
        Compression::Zstd => {
            let mut zstd = Decoder::new()?;
            zstd.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_BITS))?;
            Box::new(move |input, output| {
                let done = zstd.run_on_buffers(input, output)?;
                let (read, written) = (done.bytes_read, done.bytes_written);
                Ok(Step { read, written, frame_ended: done.remaining == 0 })
            })
        }
        Compression::Xz => {
            let mut xz = XzStream::new_mem_limit(false, XZ_MEMORY_KIB);
            Box::new(move |input, output| {
                let done = xz.process(input, output, Action::Run)?;
                let (read, written) = (done.bytes_consumed, done.bytes_produced);
                Ok(Step {
                    read,
                    written,
                    frame_ended: done.status == lzma_rust2::Status::StreamEnd,
                })
            })
        }
        Compression::Bzip2 => {
            let mut bzip2 = bzip2::Decompress::new(false);
            Box::new(move |input, output| {
                let before = (bzip2.total_in(), bzip2.total_out());
                let frame_ended = bzip2.decompress(input, output)? == bzip2::Status::StreamEnd;
                let (read, written) = (bzip2.total_in() - before.0, bzip2.total_out() - before.1);
                Ok(Step { read: read as usize, written: written as usize, frame_ended })
            })
        }
        Compression::Lz4 => {
            let mut lz4 = Lz4::new();
            Box::new(move |input, output| lz4.run(input, output))
        }
    }))
}

/// If it `salvages`, a call that has written something succeeds, and the next one fails.
fn inflate(mut state: Decompress, salvages: bool) -> Codec {
    Box::new(move |input, output| {
        let before = (state.total_in(), state.total_out());
        let status = state.decompress(input, output, FlushDecompress::None);
        let (read, written) = (state.total_in() - before.0, state.total_out() - before.1);
        let status = if salvages && written > 0 { status.ok() } else { Some(status?) };
        let frame_ended = status == Some(Status::StreamEnd);
        Ok(Step { read: read as usize, written: written as usize, frame_ended })
    })
}

impl Decompressor {
    /// For input that starts at `offset`, where a frame does.
    pub fn new(compression: Compression, offset: u64) -> io::Result<Self> {
        let codec = codec(compression)?;
        let output = vec![0; if compression == Compression::Plain { 0 } else { BLOCK }];
        let arena = BytesMut::new();
        Ok(Self { compression, codec, offset, in_frame: false, has_more: false, output, arena })
    }

    /// Decodes from the front of `input`, up to a block or a frame's end. `None` asks for more input.
    pub fn next(&mut self, input: &mut Bytes) -> io::Result<Option<Piece>> {
        if !matches!(self.compression, Compression::Plain | Compression::Zstd) && !self.in_frame {
            // Block devices and tar leave zeros after a frame, and xz pads its own with them.
            let zeros = input.iter().take_while(|&&byte| byte == 0).count();
            input.advance(zeros);
            self.offset += zeros as u64;
        }
        if input.is_empty() && !self.has_more {
            return Ok(None);
        }
        let restart = (!self.in_frame).then_some(self.offset);
        let Some(decode) = &mut self.codec else {
            self.offset += input.len() as u64;
            return Ok(Some(Piece { bytes: std::mem::take(input), restart }));
        };
        let Step { read, written, frame_ended } = decode(input, &mut self.output)?;
        if frame_ended && self.compression != Compression::Zstd {
            self.codec = codec(self.compression)?;
        }
        input.advance(read);
        self.offset += read as u64;
        self.in_frame = !frame_ended;
        let fills_output = matches!(self.compression, Compression::Gzip | Compression::Zstd);
        self.has_more =
            self.in_frame && written >= if fills_output { self.output.len() } else { 1 };
        if self.arena.capacity() < written {
            self.arena = BytesMut::with_capacity(written.max(input.len().min(BLOCK)));
        }
        self.arena.extend_from_slice(&self.output[..written]);
        Ok(Some(Piece { bytes: self.arena.split().freeze(), restart }))
    }

    /// Whether [`next`](Self::next) may give more without more input.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// Fails if the file ended inside a frame.
    pub fn finish(&self) -> io::Result<()> {
        let text = "it ends in the middle of the compressed data";
        if self.in_frame { Err(io::Error::new(io::ErrorKind::UnexpectedEof, text)) } else { Ok(()) }
    }
}
