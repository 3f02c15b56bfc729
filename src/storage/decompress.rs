//! gzip and zstd, told by a file's first bytes, with the frame starts that a resume can seek to.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use flate2::{FlushDecompress, Status};
use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::local::BLOCK;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Plain,
    Gzip,
    Zstd,
}

impl Compression {
    /// From the start of a file.
    pub fn of(head: &[u8]) -> Result<Self> {
        let other = match head {
            [0x1f, 0x8b, ..] => return Ok(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts a file.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                return Ok(Self::Zstd);
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "xz",
            [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, 0x26, ..] => "bzip2",
            [b'P', b'K', 3, 4, ..] => "zip",
            [0x04, 0x22, 0x4d, 0x18, ..] => "lz4",
            _ => return Ok(Self::Plain),
        };
        Err(Error::setup(format!(
            "this file is compressed with {other}: unpack it, or use gzip or zstd"
        )))
    }
}

/// Some of a file's content.
pub(crate) struct Piece {
    pub bytes: Bytes,
    /// The offset in the file from which decoding could start afresh and give these bytes first.
    pub restart: Option<u64>,
}

pub(crate) struct Decompressor {
    codec: Codec,
    /// Of the next input byte in the file.
    offset: u64,
    in_frame: bool,
    /// The output filled up, so the codec may have more without more input.
    has_more: bool,
    output: Vec<u8>,
    /// Small pieces share it. One allocation each, between those of the codec, would scatter the heap.
    arena: BytesMut,
}

enum Codec {
    Plain,
    Gzip(Box<flate2::Decompress>),
    Zstd(Decoder<'static>),
}

const GZIP_WINDOW_BITS: u8 = 15;
/// The most that zstd allows. Some large corpora are packed with `--long=31`.
const ZSTD_WINDOW_BITS: u32 = if usize::BITS == 64 { 31 } else { 30 };

impl Decompressor {
    /// For input that starts at `offset`, where a frame does.
    pub fn new(compression: Compression, offset: u64) -> io::Result<Self> {
        let codec = match compression {
            Compression::Plain => Codec::Plain,
            Compression::Gzip => {
                Codec::Gzip(Box::new(flate2::Decompress::new_gzip(GZIP_WINDOW_BITS)))
            }
            Compression::Zstd => {
                let mut decoder = Decoder::new()?;
                decoder.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_BITS))?;
                Codec::Zstd(decoder)
            }
        };
        let output = vec![0; if compression == Compression::Plain { 0 } else { BLOCK }];
        Ok(Self { codec, offset, in_frame: false, has_more: false, output, arena: BytesMut::new() })
    }

    /// Decodes from the front of `input`, up to a block or a frame's end. `None` asks for more input.
    pub fn next(&mut self, input: &mut Bytes) -> io::Result<Option<Piece>> {
        if matches!(self.codec, Codec::Gzip(_)) && !self.in_frame {
            // gzip allows zeros after a member, which block devices and tar leave.
            let zeros = input.iter().take_while(|&&byte| byte == 0).count();
            input.advance(zeros);
            self.offset += zeros as u64;
        }
        if input.is_empty() && !self.has_more {
            return Ok(None);
        }
        let restart = (!self.in_frame).then_some(self.offset);
        let (read, written, frame_ended) = match &mut self.codec {
            Codec::Plain => {
                self.offset += input.len() as u64;
                return Ok(Some(Piece { bytes: std::mem::take(input), restart }));
            }
            Codec::Gzip(gzip) => {
                let (read, written) = (gzip.total_in(), gzip.total_out());
                let status = gzip.decompress(input, &mut self.output, FlushDecompress::None)?;
                let counts =
                    ((gzip.total_in() - read) as usize, (gzip.total_out() - written) as usize);
                if status == Status::StreamEnd {
                    **gzip = flate2::Decompress::new_gzip(GZIP_WINDOW_BITS);
                }
                (counts.0, counts.1, status == Status::StreamEnd)
            }
            Codec::Zstd(zstd) => {
                let status = zstd.run_on_buffers(input, &mut self.output)?;
                (status.bytes_read, status.bytes_written, status.remaining == 0)
            }
        };
        input.advance(read);
        self.offset += read as u64;
        self.in_frame = !frame_ended;
        self.has_more = self.in_frame && written == self.output.len();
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
        match self.in_frame {
            true => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "it ends in the middle of the compressed data",
            )),
            false => Ok(()),
        }
    }
}
