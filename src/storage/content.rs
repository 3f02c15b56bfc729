//! Digests of some of a file's bytes, by which a resume notices other content of the same size.

use std::ops::Range;

use bytes::Bytes;
use futures::TryFutureExt;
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
    pub first: u64,
    /// Of the others, unless a server would send a whole file for them.
    pub later: Option<u64>,
    /// Of more files, if there are more and all are on a disk.
    pub more: Option<u64>,
}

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
        // The digest of these of the ranges of `count` files.
        let of = |count, which: Range<usize>| {
            let mut reads = Vec::new();
            for file in spread(files, count) {
                let ranges = ranges(file.size).into_iter().take(which.end).skip(which.start);
                reads.extend(ranges.map(|bytes| read(file.clone(), bytes)));
            }
            try_join_all(reads).map_ok(|pieces| digest(&pieces))
        };
        let can_seek = spread(files, FEW_FILES)
            .all(|file| file.remote.iter().all(|remote| !remote.object.is_sequential));
        let has_more = files.len() > FEW_FILES && files.iter().all(|file| file.remote.is_none());
        // In turn, so that a cache has the part that the first read fetched.
        Ok(Self {
            first: of(FEW_FILES, 0..1).await?,
            later: if can_seek { Some(of(FEW_FILES, 1..usize::MAX).await?) } else { None },
            more: if has_more { Some(of(MORE_FILES, 0..usize::MAX).await?) } else { None },
        })
    }
}

/// Up to `count` files, evenly from the first to the last.
fn spread(files: &[Listed], count: usize) -> impl Iterator<Item = &Listed> {
    let count = count.min(files.len());
    (0..count).map(move |nth| &files[nth * (files.len() - 1) / (count - 1).max(1)])
}
