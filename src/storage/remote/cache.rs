//! Parts of objects on disk, within a limit that several processes keep together.
//!
//! Each file is a part, and then a CRC-32 for each 16 KiB of it, so that a small read checks only
//! what it touches. Each covers the file's name too, so no part can pass for another. A part is
//! written under a name of its own and renamed into place. The lock only guards the count of bytes,
//! since on some network file systems it holds for one machine alone, or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::system::replace;

const PAGE: usize = 16 << 10;
/// It is the lock, and holds the bytes in use. After a kill that is too high, until the next count.
const USED: &str = "used";
/// Starts the name of a file that is being written. What a kill leaves is evicted like any part.
const UNFINISHED: &str = "unfinished-";
/// Ends the name of a part in the second version. The checksums of the first cover only its bytes.
const VERSION_2: &str = ".v2";
/// The files are counted again this often while the cache fills, since machines that share no lock
/// overwrite each other's count.
const COUNTS: u64 = 16;

#[derive(Clone, Debug)]
pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
}

fn checksums(name: &str, pages: &[u8]) -> Vec<u8> {
    let covered = if name.ends_with(VERSION_2) { name } else { "" };
    let checksum = |page| {
        let mut crc = flate2::Crc::new();
        crc.update(covered.as_bytes());
        crc.update(page);
        crc.sum().to_le_bytes()
    };
    pages.chunks(PAGE).flat_map(checksum).collect()
}

/// Another machine can remove a file at any moment.
fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => Ok(None),
        _ => outcome.map(Some),
    }
}

/// What a file takes on a usual disk.
fn footprint(len: u64) -> u64 {
    len.next_multiple_of(4096)
}

impl Cache {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        // A folder of its own, so that nothing of the user's is ever evicted.
        Self { folder: folder.join("batchline-parts-1"), limit }
    }

    pub fn prepare(&self) -> Result<()> {
        let usable = fs::create_dir_all(&self.folder).and_then(|()| self.locked(|_| Ok(())));
        let place = format_args!("cannot use {} as a cache", self.folder.display());
        usable.map_err(|error| Error::setup(error).context(place))
    }

    /// Some bytes of a part that has `len`, unless it is absent or damaged.
    pub async fn get(&self, name: String, len: usize, bytes: Range<usize>) -> Option<Bytes> {
        let folder = self.folder.clone();
        let read = move |name: &str| -> io::Result<Option<Bytes>> {
            let (mut file, pages) =
                (File::open(folder.join(name))?, bytes.start / PAGE..bytes.end.div_ceil(PAGE));
            let mut part = |range: Range<usize>| {
                let mut part = vec![0; range.len()];
                file.seek(SeekFrom::Start(range.start as u64))?;
                file.read_exact(&mut part).map(|()| part)
            };
            let first = pages.start * PAGE;
            let data = part(first..len.min(pages.end * PAGE))?;
            let is_sound =
                part(len + 4 * pages.start..len + 4 * pages.end)? == checksums(name, &data);
            let _another_users = file.set_modified(SystemTime::now());
            Ok(is_sound.then(|| Bytes::from(data).slice(bytes.start - first..bytes.end - first)))
        };
        let names = [format!("{name}{VERSION_2}"), name];
        spawn_blocking(move || names.iter().find_map(|name| read(name).ok()?)).await.ok()?
    }

    /// Keeps a part, if it can. A reader needs only the bytes, which it has.
    pub async fn put(&self, name: String, part: Bytes) {
        let cache = self.clone();
        let write = move || cache.locked(|count| cache.write(count, &(name + VERSION_2), &part));
        let _optional = spawn_blocking(write).await;
    }

    /// Calls `work` with the count's file, locked.
    fn locked(&self, work: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let path = self.folder.join(USED);
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let _unsupported = file.lock();
        let outcome = work(&file);
        // Closing it would not be enough, since a child that was forked meanwhile keeps it open.
        let _unsupported = file.unlock();
        outcome
    }

    fn write(&self, mut count: &File, name: &str, part: &[u8]) -> io::Result<()> {
        let checksums = checksums(name, part);
        let Some(room) = self.limit.checked_sub(footprint((part.len() + checksums.len()) as u64))
        else {
            return Ok(());
        };
        let (mut word, size) = ([0; 8], self.limit - room);
        let known = count.read_exact(&mut word).ok().map(|()| u64::from_le_bytes(word));
        let step = self.limit.div_ceil(COUNTS);
        let used = known
            .filter(|&used| used <= room && used / step == (used + size) / step)
            .map_or_else(|| self.count_and_evict(room), Ok)?;
        count.rewind()?;
        count.write_all(&(used + size).to_le_bytes())?;
        let path = self.folder.join(name);
        let mut file = replace::begin_as(UNFINISHED, &path)?;
        file.write_all(part).and_then(|()| file.write_all(&checksums))?;
        file.persist(path).map(drop).map_err(Into::into)
    }

    /// Removes the least recently used parts if all take more than `room`, and returns what is left.
    fn count_and_evict(&self, room: u64) -> io::Result<u64> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name() != USED
                && let Some(metadata) = unless_gone(entry.metadata())?
            {
                parts.push((metadata.modified()?, footprint(metadata.len()), entry.path()));
            }
        }
        parts.sort_unstable();
        let mut used: u64 = parts.iter().map(|(_, size, _)| size).sum();
        // Well below the limit, so that a full cache is not counted for every part.
        let kept = if used > room { room - room / 10 } else { room };
        for (_, size, path) in parts {
            if used > kept {
                unless_gone(fs::remove_file(path))?;
                used -= size;
            }
        }
        Ok(used)
    }
}
