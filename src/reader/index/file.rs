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
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use flate2::{Crc, CrcWriter};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::replace;
use crate::storage::file::Listed;
use crate::storage::map::map;

const MARK: &[u8; 8] = b"BLINDEX\x01";
const ENTRY: usize = 24;
/// A smaller index is read, since a process can have only so many maps.
const MAPPED_FROM: u64 = 1 << 20;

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
}

impl Index {
    /// The index at `path`, unless it is missing, damaged or of another version.
    pub fn load(path: &Path) -> Option<Self> {
        Self::of(&File::open(path).ok()?).ok()?
    }

    fn of(mut file: &File) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        if file.metadata()?.len() >= MAPPED_FROM {
            return map(file).map(Self::parse);
        }
        io::Seek::rewind(&mut file)?;
        io::Read::read_to_end(&mut file, &mut bytes).map(|_| Self::parse(bytes.into()))
    }

    fn parse(bytes: Bytes) -> Option<Self> {
        let ((checked, sum), mut crc) = (bytes.split_last_chunk()?, Crc::new());
        crc.update(checked);
        let (rest, len) = checked
            .strip_prefix(MARK)
            .filter(|_| crc.sum().to_le_bytes() == *sum)?
            .split_last_chunk()?;
        let (entries, summary) =
            rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?);
        let index = Self {
            entries: bytes.slice_ref(entries),
            summary: serde_json::from_slice(summary).ok()?,
        };
        let ends = (0..index.len()).map(|at| index.entry(at).end).chain([index.summary.size]);
        ends.is_sorted().then_some(index)
    }

    /// Writes the entries that `fill` gives at the first of `places` that can be written, or else
    /// into a temporary file.
    pub fn build(
        places: &[PathBuf],
        summary: &Summary,
        fill: impl FnOnce(&mut dyn FnMut(Entry) -> Result<()>) -> Result<()>,
    ) -> Result<(Self, Option<PathBuf>)> {
        let failed = |error| Error::fatal(error).context("cannot write an index");
        let mut places = places.iter().filter_map(|path| {
            fs::create_dir_all(path.parent()?).ok()?;
            Some((replace::begin(path).ok()?, path.clone()))
        });
        let (file, path) = match places.next() {
            Some((file, path)) => (file, Some(path)),
            None => (tempfile::NamedTempFile::new().map_err(failed)?, None),
        };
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
                    io::Seek::rewind(&mut written).ok()?;
                    io::copy(&mut written, &mut copy).ok()?;
                    replace::finish(copy, &path).ok().map(|_| path)
                })
            });
            Ok((index, kept))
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

/// Where a file's index may be, the best first: hidden beside it, and then in the user's cache.
pub(super) fn places(file: &Listed, folder: Option<&Path>) -> Vec<PathBuf> {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let whole = std::path::absolute(&file.path).ok().filter(|_| file.remote.is_none());
    let whole = file.remote.as_ref().map_or_else(
        || whole.unwrap_or_default().to_string_lossy().into_owned(),
        |object| object.id.clone(),
    );
    let apart =
        format!("{:016x}.batchline-index", Digest::default().bytes(whole.as_bytes()).finish());
    if let Some(folder) = folder {
        return vec![folder.join(apart)];
    }
    let beside =
        file.remote.is_none().then(|| file.path.with_file_name(format!(".{name}.batchline-index")));
    let cache =
        std::env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    beside
        .into_iter()
        .chain(cache.map(|cache| cache.join("batchline/indexes").join(apart)))
        .collect()
}
