//! The members of a zip file, and the content of each as its bytes arrive.

use std::io::{Read, Seek};
use std::ops::Range;

use bytes::{Buf, Bytes};
use flate2::{Crc, Decompress, FlushDecompress};
use zip::{CompressionMethod, ZipArchive};

use crate::error::{Error, Result};
use crate::format::names;
use crate::format::options::Options;
use crate::format::text::shorten;

/// How many bytes [`is_zip`] needs.
pub(crate) const MARK: u64 = 4;
/// Each array that is read has buffers of its own.
const MOST_ARRAYS: usize = 1024;
/// The most that is unpacked at a time.
const PIECE: u64 = 64 << 10;

/// A file starts with its first member, or with its end if it has none.
pub(crate) fn is_zip(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::bad(format!("the NPZ file is cut or damaged: {why}"))
}

/// One array of an NPZ file.
pub(crate) struct Member {
    pub name: String,
    /// Where it is stored in the file.
    pub place: Range<u64>,
    pub is_deflated: bool,
    /// Once it is unpacked.
    pub size: u64,
    checksum: u32,
}

/// The wanted members of a file of `size`, under the names by which they are wanted.
pub(crate) fn members(file: impl Read + Seek, size: u64, options: &Options) -> Result<Vec<Member>> {
    let mut zip = ZipArchive::new(file).map_err(damaged)?;
    let (mut places, mut all) = (Vec::new(), Vec::new());
    for (at, name) in zip.file_names().enumerate() {
        let name = name.map_err(damaged)?;
        // Folders, and what macOS adds when it packs a file.
        if !name.ends_with('/') && !name.starts_with("__MACOSX/") {
            places.push(at);
            all.push(name.strip_suffix(".npy").unwrap_or(&name).to_owned());
        }
    }
    let wanted = options.columns.as_deref().filter(|_| !all.is_empty());
    let wanted = names::select(wanted, &all).map_err(Error::setup)?;
    if wanted.len() > MOST_ARRAYS {
        return Err(Error::setup(format!(
            "each array is a field of every row, and there are over {MOST_ARRAYS} ({}): name those that you need with `Files::columns`, or stack them into one",
            shorten(&all.join(", "))
        )));
    }
    let each = wanted.into_iter().map(|(name, at)| {
        let stored = zip.by_index_raw(places[at]).map_err(damaged)?;
        let is_deflated = stored.compression() == CompressionMethod::Deflated;
        if stored.encrypted() || !(is_deflated || stored.compression() == CompressionMethod::Stored) {
            return Err(Error::bad(format!(
                "array \"{name}\" is encrypted, or compressed as NumPy does not: save it again with `numpy.savez` or `numpy.savez_compressed`"
            )));
        }
        let place = stored.data_start().map(|at| at..at.saturating_add(stored.compressed_size()));
        let place = place.filter(|place| place.end <= size);
        let place = place.filter(|_| is_deflated || stored.compressed_size() == stored.size());
        let place = place.ok_or_else(|| damaged("an array lies outside it"))?;
        Ok(Member { name, place, is_deflated, size: stored.size(), checksum: stored.crc32() })
    });
    each.collect()
}

/// Unpacks a member, and verifies its checksum before it gives the last piece.
pub(crate) struct Unpacker {
    inflater: Option<Decompress>,
    input: Bytes,
    /// The bytes that are still to be pushed, and to be given.
    to_push: u64,
    pub to_give: u64,
    sum: Crc,
    checksum: u32,
}

impl Unpacker {
    pub fn new(member: &Member) -> Self {
        Self {
            inflater: member.is_deflated.then(|| Decompress::new(false)),
            input: Bytes::new(),
            to_push: member.place.end - member.place.start,
            to_give: member.size,
            sum: Crc::new(),
            checksum: member.checksum,
        }
    }

    /// Gives it the next of the stored bytes, once it has asked for them.
    pub fn push(&mut self, input: Bytes) {
        self.to_push -= input.len() as u64;
        self.input = input;
    }

    /// The next piece of the content, or `None` to ask for more input. It is an error if there is none.
    pub fn piece(&mut self) -> Result<Option<Bytes>> {
        let len = self.to_give.min(PIECE) as usize;
        let piece = match &mut self.inflater {
            None => self.input.split_to(len.min(self.input.len())),
            Some(inflater) => {
                let (read, given) = (inflater.total_in(), inflater.total_out());
                let (mut piece, flush) = (vec![0; len], FlushDecompress::None);
                inflater.decompress(&self.input, &mut piece, flush).map_err(damaged)?;
                self.input.advance((inflater.total_in() - read) as usize);
                piece.truncate((inflater.total_out() - given) as usize);
                piece.into()
            }
        };
        if piece.is_empty() {
            return match self.input.is_empty() && self.to_push > 0 && self.to_give > 0 {
                true => Ok(None),
                false => Err(damaged("an array ends early")),
            };
        }
        self.sum.update(&piece);
        self.to_give -= piece.len() as u64;
        match self.to_give == 0 && self.sum.sum() != self.checksum {
            true => Err(damaged("a checksum is wrong")),
            false => Ok(Some(piece)),
        }
    }
}
