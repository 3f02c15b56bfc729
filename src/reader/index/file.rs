//! The index of one file, and where it is kept.
//!
//! All numbers are little-endian.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 8 | `BLINDEX`, and the format's version |
//! | 24 for each record | the offset of its end, its line or number, and its length, each a `u64` |
//! | any | a [`Summary`] as JSON |
//! | 4 | the size of that JSON |
//! | 4 | a CRC-32 of all before it |

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use flate2::{Crc, CrcWriter};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::random::digest::Digest;
use crate::storage::file::Listed;
use crate::storage::map::map;
use crate::system::fork::PerProcess;
use crate::system::replace;

const MARK: &[u8; 8] = b"BLINDEX\x01";
const ENTRY: usize = 24;
/// A smaller index is read, since a process can have only so many maps.
const MAPPED_FROM: u64 = 1 << 20;
const EXTENSION: &str = ".batchline-index";
/// An index in the user's cache is removed when it has not been used for this long.
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// All that must be as it was for an index to be right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub format: String,
    pub size: u64,
    pub stamp: String,
    /// Without it, they are all 0.
    pub lengths: Option<Lengths>,
}

/// What the lengths measure, and the limits that decide which records are bad and have none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Lengths {
    pub name: String,
    pub max_record_bytes: usize,
    pub max_depth: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub end: u64,
    pub number: u64,
    pub length: u64,
}

pub(super) struct Index {
    entries: Bytes,
    pub summary: Summary,
    /// Where it is kept, if anywhere.
    pub path: Option<PathBuf>,
}

impl Index {
    /// The index at `path`, unless it is missing, damaged or of another version.
    pub fn load(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        if is_in_users_cache(path) {
            let _read_only = file.set_modified(SystemTime::now());
        }
        Some(Self { path: Some(path.into()), ..Self::of(&file).ok()?? })
    }

    fn of(mut file: &File) -> io::Result<Option<Self>> {
        let len = file.metadata()?.len();
        if len >= MAPPED_FROM
            && let Ok(bytes) = map_copy(file)
        {
            return Ok(Self::parse(bytes));
        }
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes).map(|_| Self::parse(bytes.into()))
    }

    fn parse(bytes: Bytes) -> Option<Self> {
        let ((checked, sum), mut crc) = (bytes.split_last_chunk()?, Crc::new());
        crc.update(checked);
        let rest = checked.strip_prefix(MARK).filter(|_| crc.sum().to_le_bytes() == *sum)?;
        let (rest, len) = rest.split_last_chunk()?;
        let (entries, json) =
            rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?);
        let summary = serde_json::from_slice(json).ok()?;
        let index = Self { entries: bytes.slice_ref(entries), summary, path: None };
        let ends = (0..index.len()).map(|at| index.entry(at).end).chain([index.summary.size]);
        ends.is_sorted().then_some(index)
    }

    /// Writes the entries that `fill` gives at the first of `places` that can be written, or else
    /// into a temporary file.
    pub fn build(
        places: &[PathBuf],
        summary: &Summary,
        fill: impl FnOnce(&mut dyn FnMut(Entry) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let failed = |error| Error::fatal(error).context("cannot write an index");
        let mut places = places.iter().filter_map(|path| {
            fs::create_dir_all(path.parent()?).ok()?;
            if is_in_users_cache(path) {
                static REMOVED: PerProcess<()> = PerProcess::new();
                REMOVED.get_or_init(remove_unused);
            }
            Some((replace::begin(path).ok()?, path.clone()))
        });
        let (file, path) = places.next().unzip();
        let file = file.map_or_else(tempfile::NamedTempFile::new, Ok).map_err(failed)?;
        let mut out = BufWriter::new(CrcWriter::new(file));
        out.write_all(MARK).map_err(failed)?;
        fill(&mut |Entry { end, number, length }| {
            out.write_all([end, number, length].map(u64::to_le_bytes).as_flattened())
                .map_err(failed)
        })?;
        let finish = || {
            let json = serde_json::to_vec(summary)?;
            out.write_all(&[&json[..], &(json.len() as u32).to_le_bytes()].concat())?;
            let out = out.into_inner()?;
            let (sum, mut file) = (out.crc().sum(), out.into_inner());
            file.write_all(&sum.to_le_bytes())?;
            let mut written = file.as_file().try_clone()?;
            let index =
                Self::of(&written)?.ok_or_else(|| io::Error::other("it does not read back"))?;
            // The name can be too long, or taken by a file that only its owner may replace.
            let kept = path.filter(|path| replace::finish(file, path).is_ok()).or_else(|| {
                places.find_map(|(mut copy, path)| {
                    written.rewind().ok()?;
                    io::copy(&mut written, &mut copy).ok()?;
                    replace::finish(copy, &path).ok().map(|_| path)
                })
            });
            Ok(Self { path: kept, ..index })
        };
        finish().map_err(failed)
    }

    pub fn len(&self) -> usize {
        self.entries.len() / ENTRY
    }

    pub fn entry(&self, at: usize) -> Entry {
        let (words, _) = self.entries[at * ENTRY..].as_chunks();
        let [end, number, length] = [0, 1, 2].map(|word| u64::from_le_bytes(words[word]));
        Entry { end, number, length }
    }
}

/// Maps a copy in a temporary file with no name, which the kernel can drop from memory as it needs.
///
/// A map of the index itself would end in SIGBUS once another machine had replaced it, since NFS
/// keeps a removed file only for the machine that removed it.
fn map_copy(mut file: &File) -> io::Result<Bytes> {
    let mut copy = tempfile::tempfile()?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    map(&copy)
}

/// Where a file's index may be, the best first: hidden beside it, and then in the user's cache.
pub(super) fn places(file: &Listed, folder: Option<&Path>) -> Vec<PathBuf> {
    let digest = |text: &str| Digest::default().bytes(text.as_bytes()).finish();
    let (beside, digests) = match &file.remote {
        Some(remote) if remote.object.hides_changes => return Vec::new(),
        // The index of a new version replaces the last. Stored ones can be named after their version.
        Some(object) => (None, vec![object.url_id, digest(&object.id)]),
        None => {
            let whole = std::path::absolute(&file.path).unwrap_or_default();
            let beside = file.path.with_file_name(format!(".{}{EXTENSION}", file.name()));
            (Some(beside).filter(|_| folder.is_none()), vec![digest(&whole.to_string_lossy())])
        }
    };
    let folder = folder.map(PathBuf::from).or_else(users_cache);
    let apart = |digest| Some(folder.as_ref()?.join(format!("{digest:016x}{EXTENSION}")));
    beside.into_iter().chain(digests.into_iter().filter_map(apart)).collect()
}

fn users_cache() -> Option<PathBuf> {
    let cache =
        std::env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    Some(cache.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("batchline/indexes"))
}

fn is_in_users_cache(path: &Path) -> bool {
    path.parent() == users_cache().as_deref()
}

/// Clears the user's cache of the indexes that no run needs any more, and of what kills have left.
fn remove_unused() {
    let entries = users_cache().and_then(|folder| fs::read_dir(folder).ok());
    for entry in entries.into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_unused = || {
            let metadata = entry.metadata().ok()?;
            let used = metadata.modified().ok().max(metadata.accessed().ok())?;
            Some(used.elapsed().ok()? > KEPT_UNUSED)
        };
        let is_ours = name.ends_with(EXTENSION) || name.starts_with(replace::HIDDEN);
        if is_ours && is_unused() == Some(true) {
            let _another_process = fs::remove_file(entry.path());
        }
    }
}
