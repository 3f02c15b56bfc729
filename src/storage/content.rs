//! Digests of some of a file's bytes, by which a resume notices other content of the same size.

use std::ops::Range;

use bytes::Bytes;
use futures::future::try_join_all;

use super::file::Listed;
use super::local::BLOCK;
use crate::error::Result;
use crate::random::digest::Digest;
use crate::system::sync::wait;

/// How much is taken from the start, the middle and the end of a larger file.
const PIECE: u64 = 16 << 10;

/// The bytes that stand for a file of this size: all of a small one. Checkpoints depend on them.
pub(crate) fn ranges(size: u64) -> Vec<Range<u64>> {
    match size <= WHOLE {
        true => std::iter::once(0..size).collect(),
        false => [0, size / 2, size - PIECE].map(|start| start..start + PIECE).into(),
    }
}

const WHOLE: u64 = 128 << 10;
// A reader's first block then holds all of such a file.
const _: () = assert!(WHOLE <= BLOCK as u64);

/// The digest of the bytes in some [`ranges`].
pub(crate) fn digest<'a>(pieces: impl IntoIterator<Item = &'a Bytes>) -> u64 {
    pieces.into_iter().fold(Digest::default(), |digest, piece| digest.bytes(piece)).finish()
}

/// How many files' content is in a [`Sample`], wherever they are, and how many more on a disk.
/// Checkpoints depend on both.
const FEW_FILES: usize = 8;
const MORE_FILES: usize = 32;

/// Digests of a few files of a listing.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// Of the first of each file's ranges.
    pub first: Option<u64>,
    /// Of the others, unless a server would send a whole file for them.
    pub later: Option<u64>,
    /// Of more files, if there are more and all are on a disk.
    pub more: Option<u64>,
}

/// Some bytes of each of some files.
type Pieces<'a> = Vec<(&'a Listed, Range<u64>)>;

impl Sample {
    /// Reads it on this thread.
    pub fn of(files: &[Listed]) -> Result<Self> {
        wait(Self::read(files, async |file, bytes| file.read_unpooled(bytes).await))
    }

    /// Reads it through `read`, for all files at once.
    pub async fn read<F>(files: &[Listed], read: impl Fn(Listed, Range<u64>) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Bytes>>,
    {
        let [first, later, more] = Self::wanted(files).map(|wanted| {
            wanted.map(|wanted| {
                Vec::from_iter(wanted.into_iter().map(|(file, bytes)| read(file.clone(), bytes)))
            })
        });
        // In turn, so that a cache has the part that the first read fetched.
        let first = digest_of(first).await?;
        Ok(Self { first, later: digest_of(later).await?, more: digest_of(more).await? })
    }

    /// The bytes behind each of its digests.
    fn wanted(files: &[Listed]) -> [Option<Pieces<'_>>; 3] {
        let of = |count, which: Range<usize>| {
            let each = spread(files, count).flat_map(|file| {
                let ranges = ranges(file.size).into_iter().take(which.end).skip(which.start);
                ranges.map(move |bytes| (file, bytes))
            });
            each.collect()
        };
        let mut objects = spread(files, FEW_FILES).flat_map(|file| &file.remote);
        let can_seek = objects.all(|object| !object.is_sequential());
        let has_more = files.len() > FEW_FILES && files.iter().all(|file| file.remote.is_none());
        [
            Some(of(FEW_FILES, 0..1)),
            can_seek.then(|| of(FEW_FILES, 1..usize::MAX)),
            has_more.then(|| of(MORE_FILES, 0..usize::MAX)),
        ]
    }
}

async fn digest_of(reads: Option<Vec<impl Future<Output = Result<Bytes>>>>) -> Result<Option<u64>> {
    let Some(reads) = reads else { return Ok(None) };
    Ok(Some(digest(&try_join_all(reads).await?)))
}

/// Up to `count` files, evenly from the first to the last.
fn spread(files: &[Listed], count: usize) -> impl Iterator<Item = &Listed> {
    let count = count.min(files.len());
    (0..count).map(move |nth| &files[nth * (files.len() - 1) / (count - 1).max(1)])
}
