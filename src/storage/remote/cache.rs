//! Parts of objects on disk, within a limit that several processes keep together.
//!
//! Each file is a part, and then a CRC-32 for each 16 KiB of it, so that a small read checks only
//! what it touches. A part is written under a lock and renamed into place, so readers need no lock.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};

const PAGE: usize = 16 << 10;
/// It is the lock, and holds the bytes in use. After a kill that is too high, until the next count.
const USED: &str = "used";
const UNFINISHED: &str = "unfinished";

#[derive(Clone, Debug)]
pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
}

fn checksums(pages: &[u8]) -> Vec<u8> {
    let checksum = |page| {
        let mut crc = flate2::Crc::new();
        crc.update(page);
        crc.sum().to_le_bytes()
    };
    pages.chunks(PAGE).flat_map(checksum).collect()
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
        let usable = fs::create_dir_all(&self.folder).and_then(|()| self.lock());
        let place = format_args!("cannot use {} as a cache", self.folder.display());
        usable.map(drop).map_err(|error| Error::setup(error).context(place))
    }

    /// Some bytes of a part that has `len`, unless it is absent or damaged.
    pub async fn get(&self, name: String, len: usize, bytes: Range<usize>) -> Option<Bytes> {
        let path = self.folder.join(name);
        let read = move || -> io::Result<Option<Bytes>> {
            let (mut file, pages) =
                (File::open(path)?, bytes.start / PAGE..bytes.end.div_ceil(PAGE));
            let mut part = |range: Range<usize>| {
                let mut part = vec![0; range.len()];
                file.seek(SeekFrom::Start(range.start as u64))?;
                file.read_exact(&mut part).map(|()| part)
            };
            let first = pages.start * PAGE;
            let data = part(first..len.min(pages.end * PAGE))?;
            let is_sound = part(len + 4 * pages.start..len + 4 * pages.end)? == checksums(&data);
            let _another_users = file.set_modified(SystemTime::now());
            Ok(is_sound.then(|| Bytes::from(data).slice(bytes.start - first..bytes.end - first)))
        };
        spawn_blocking(read).await.ok()?.ok()?
    }

    /// Keeps a part, if it can. A reader needs only the bytes, which it has.
    pub async fn put(&self, name: String, part: Bytes) {
        let cache = self.clone();
        let _optional = spawn_blocking(move || cache.write(&name, &part)).await;
    }

    fn lock(&self) -> io::Result<File> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join(USED))?;
        file.lock().map(|()| file)
    }

    fn write(&self, name: &str, part: &[u8]) -> io::Result<()> {
        let checksums = checksums(part);
        let Some(room) = self.limit.checked_sub(footprint((part.len() + checksums.len()) as u64))
        else {
            return Ok(());
        };
        let (mut lock, mut word) = (self.lock()?, [0; 8]);
        let known = lock.read_exact(&mut word).ok().map(|()| u64::from_le_bytes(word));
        // Well below the limit, so that a full cache is not counted for every part.
        let used = known
            .filter(|&used| used <= room)
            .map_or_else(|| self.evict_to(room - room / 10), Ok)?;
        lock.rewind()?;
        lock.write_all(&(used + (self.limit - room)).to_le_bytes())?;
        let unfinished = self.folder.join(UNFINISHED);
        let mut file = File::create(&unfinished)?;
        let written = file.write_all(part).and_then(|()| file.write_all(&checksums));
        written.or_else(|full| fs::remove_file(&unfinished).and(Err(full)))?;
        fs::rename(unfinished, self.folder.join(name))
    }

    /// Removes the least recently used parts, and returns what the others take.
    fn evict_to(&self, limit: u64) -> io::Result<u64> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name() != USED {
                let metadata = entry.metadata()?;
                parts.push((metadata.modified()?, footprint(metadata.len()), entry.path()));
            }
        }
        parts.sort_unstable();
        let mut used: u64 = parts.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in parts {
            if used > limit {
                fs::remove_file(path)?;
                used -= size;
            }
        }
        Ok(used)
    }
}
