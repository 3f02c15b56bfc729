//! A whole file as memory.

use std::fs::File;
use std::io::{self, Write};

use bytes::Bytes;
use memmap2::Mmap;

use super::decompress::{Compression, Decompressor};
use super::file::Listed;
use super::local::check_unchanged;
use super::pointer;
use crate::error::{Error, Result};

/// Maps a file that must not change while the map lives.
pub(crate) fn map(file: &File) -> io::Result<Bytes> {
    #[expect(unsafe_code, reason = "a map is the only way to read with no copy or system call")]
    // SAFETY: the map is only read. Our own files are replaced and never changed, and each dataset
    // that maps a user's file says that it must not change.
    let map = unsafe { Mmap::map(file) };
    map.map(Bytes::from_owner)
}

/// The content of a file that may be compressed.
#[cfg(any(feature = "arrow", feature = "npy"))]
pub(crate) fn map_unpacked(file: &Listed) -> Result<Bytes> {
    map_content(file, Compression::of(&file.head()?).map_err(|error| file.locate(error))?)
}

/// The content of a file with this compression. Unless it is plain and local, that is first copied
/// into a temporary file with no name.
pub(crate) fn map_content(file: &Listed, compression: Compression) -> Result<Bytes> {
    let failed = |error| file.locate(Error::fatal(error));
    if compression == Compression::Plain && file.remote.is_none() {
        let open = File::open(&file.path).map_err(failed)?;
        open.metadata().and_then(|now| check_unchanged(file, &now)).map_err(failed)?;
        let content = map(&open).map_err(failed)?;
        return pointer::check(&content).map(|()| content).map_err(|error| file.locate(error));
    }
    let no_room = |error| failed(error).context("copying into the temporary folder");
    let damaged = |error| file.locate(Error::bad(error).context("the file is damaged"));
    let mut copy = tempfile::tempfile().map_err(no_room)?;
    let mut decompressor = Decompressor::new(compression, 0).map_err(failed)?;
    for block in file.blocks_here(0) {
        let mut block = block?;
        while let Some(piece) = decompressor.next(&mut block).map_err(damaged)? {
            copy.write_all(&piece.bytes).map_err(no_room)?;
        }
    }
    decompressor.finish().map_err(damaged)?;
    map(&copy).map_err(no_room)
}
