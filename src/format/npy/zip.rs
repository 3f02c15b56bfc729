//! The members of a zip file, and the content of each as its bytes arrive.

use std::fmt::Display;
use std::io::{Read, Seek};
use std::ops::Range;

use bytes::{Buf, Bytes};
use flate2::{Crc, Decompress, FlushDecompress};
use zip::{CompressionMethod, ZipArchive};

use crate::error::{Error, Result};
use crate::format::Input;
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

fn damaged(why: impl Display) -> Error {
    Error::bad(format!("the NPZ file is cut or damaged: {why}"))
}

/// One array of an NPZ file. It is unpacked as its stored bytes are pushed.
pub(crate) struct Member {
    pub name: String,
    /// Where it is stored in the file.
    pub place: Range<u64>,
    /// What has been unpacked and not yet taken, and how much is still to be unpacked.
    pub content: Input,
    pub to_unpack: u64,
    inflater: Option<Decompress>,
    stored: Bytes,
    to_push: u64,
    sum: Crc,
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
    let wanted = if all.is_empty() { Vec::new() } else { options.table.select(&all)? };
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
        Ok(Member {
            name,
            place,
            content: Input::new(),
            to_unpack: stored.size(),
            inflater: is_deflated.then(|| Decompress::new(false)),
            stored: Bytes::new(),
            to_push: stored.compressed_size(),
            sum: Crc::new(),
            checksum: stored.crc32(),
        })
    });
    each.collect()
}

impl Member {
    pub fn is_deflated(&self) -> bool {
        self.inflater.is_some()
    }

    /// Gives it the next of the stored bytes, once it has asked for them.
    pub fn push(&mut self, stored: Bytes) {
        self.to_push -= stored.len() as u64;
        self.stored = stored;
    }

    /// Adds a piece to the content, or else asks for more stored bytes with `false`. The checksum is
    /// verified before the last piece, and it is an error to ask for one after that.
    pub fn unpack(&mut self) -> Result<bool> {
        let named =
            |why: &dyn Display| damaged(why).context(format_args!("array \"{}\"", self.name));
        let len = self.to_unpack.min(PIECE) as usize;
        let piece = match &mut self.inflater {
            None => self.stored.split_to(len.min(self.stored.len())),
            Some(inflater) => {
                let (read, given) = (inflater.total_in(), inflater.total_out());
                let (mut piece, flush) = (vec![0; len], FlushDecompress::None);
                inflater.decompress(&self.stored, &mut piece, flush).map_err(|why| named(&why))?;
                self.stored.advance((inflater.total_in() - read) as usize);
                piece.truncate((inflater.total_out() - given) as usize);
                piece.into()
            }
        };
        if piece.is_empty() {
            let has_more = self.stored.is_empty() && self.to_push > 0 && self.to_unpack > 0;
            return if has_more { Ok(false) } else { Err(named(&"an array ends early")) };
        }
        self.sum.update(&piece);
        self.to_unpack -= piece.len() as u64;
        if self.to_unpack == 0 && self.sum.sum() != self.checksum {
            return Err(named(&"a checksum is wrong"));
        }
        self.content.push(piece);
        Ok(true)
    }
}
