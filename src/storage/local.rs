//! Reading local files in blocks.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::file::Listed;
use crate::data::buffer::{Buffer, with_room};
use crate::system::fork::PerProcess;

/// Large enough to hide two hand-overs, and small enough for many open files.
pub(crate) const BLOCK: usize = 128 << 10;

/// A file stays open between blocks only with such a permit, so many lanes stay within `ulimit -n`.
pub(super) fn permit_to_keep_open() -> Option<SemaphorePermit<'static>> {
    static PERMITS: PerProcess<Semaphore> = PerProcess::new();
    PERMITS.get_or_init(|| Semaphore::new(128)).try_acquire().ok()
}

/// What tells a file from another that has taken its place with the same size and time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Inode {
    number: u64,
    changed: (i64, i64),
}

impl Inode {
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { number: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) }
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Self {
        Self::default()
    }

    /// Neither part is enough alone: FUSE mounts number their files anew, and `chmod` is a change too.
    fn is_another(self, other: Self) -> bool {
        self.number != other.number && self.changed != other.changed
    }
}

pub(super) fn listed(metadata: &Metadata, path: PathBuf) -> Listed {
    let (size, inode) = (metadata.len(), Inode::of(metadata));
    Listed { path, size, stamp: stamp(metadata), inode, ..Listed::default() }
}

/// What changes when a file is written to: its time.
fn stamp(metadata: &Metadata) -> String {
    let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    age.unwrap_or_default().as_nanos().to_string()
}

/// Fails if `now` is not the file that was listed.
pub(super) fn check_unchanged(listed: &Listed, now: &Metadata) -> io::Result<()> {
    let how = if now.len() != listed.size {
        format!("it had {} bytes and has {}", listed.size, now.len())
    } else if listed.inode.is_another(Inode::of(now)) {
        "another file has taken its place".into()
    } else if stamp(now) != listed.stamp {
        "it has been written to or touched".into()
    } else {
        return Ok(());
    };
    Err(io::Error::other(format!("the file changed while it was in use: {how}")))
}

/// `wanted` bytes from `offset`, and the open file. It fails if the file is no longer as listed.
pub(super) fn read_block(
    listed: &Listed,
    open: Option<File>,
    offset: u64,
    wanted: u64,
) -> io::Result<(Bytes, File)> {
    let was_open = open.is_some();
    let mut file = open.map_or_else(|| File::open(&listed.path), Ok)?;
    // A stream's blocks are reused. Other reads vary in size, and can be kept for long.
    let is_streamed = wanted.is_multiple_of(BLOCK as u64) && wanted <= 4 * BLOCK as u64;
    let room = wanted as usize;
    let block =
        if is_streamed { Buffer::with_room(room) } else { with_room(room).map(Buffer::from) };
    let mut block = block.map_err(|_| io::ErrorKind::OutOfMemory)?;
    file.seek(SeekFrom::Start(offset))?;
    block.read_from((&file).take(wanted))?;
    // After the read, since a write changes the time before the bytes. Only the path shows that an open
    // file was replaced, and one that was deleted can still be read to its end.
    let at_path = was_open.then(|| listed.path.metadata().ok()).flatten();
    check_unchanged(listed, &at_path.map_or_else(|| file.metadata(), Ok)?)?;
    if block.len() as u64 != wanted {
        return Err(io::Error::other("the file changed while it was in use: it ends early"));
    }
    Ok((if is_streamed { Bytes::from_owner(block) } else { block.into_vec().into() }, file))
}
