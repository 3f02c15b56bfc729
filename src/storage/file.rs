//! One file, wherever it is.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::local::{BLOCK, Inode, permit_to_keep_open, read_block};
use super::partition::PartitionColumn;
use super::pointer;
use super::remote::RemoteFile;
use crate::error::{Error, Result};
use crate::stream::buffer::REQUESTS;
use crate::stream::pool::Pool;
use crate::system::sync::wait;

/// How much of a file's top shows its compression.
pub(crate) const HEAD: u64 = 512;

type Blocks = BoxStream<'static, Result<Bytes>>;

/// A file as it was when listed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listed {
    /// For a URL, without what may be secret.
    pub path: PathBuf,
    pub size: u64,
    /// Changes when the content does: a time on disk, or an ETag.
    pub stamp: String,
    pub remote: Option<Arc<RemoteFile>>,
    pub inode: Inode,
    /// How many names at the end of the path came from a wildcard or a folder, and not from the user.
    pub unnamed: usize,
    /// The columns that its folders give it. All files of a listing have the same, in one order.
    pub partition: Arc<[PartitionColumn]>,
}

impl Listed {
    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The innermost of its folders that the user has spelled out.
    pub fn named_folder(&self) -> &Path {
        self.path.ancestors().nth(self.unnamed.max(1)).unwrap_or(Path::new(""))
    }

    /// Some bytes, in blocks that end at multiples of `size`, which is one of [`BLOCK`].
    ///
    /// Decoders therefore see the same pieces after a resume, and find damage at the same place.
    /// A server is asked for `ahead` parts at once.
    pub fn blocks(&self, bytes: Range<u64>, size: usize, ahead: usize, pool: &Arc<Pool>) -> Blocks {
        match &self.remote {
            Some(file) if !self.may_be_pointer() => file.clone().blocks(bytes, size, ahead).boxed(),
            _ => self.steps(bytes, size, pool),
        }
    }

    /// [`blocks`](Self::blocks) with nothing read ahead, for a reader that will soon stop.
    pub fn steps(&self, bytes: Range<u64>, size: usize, pool: &Arc<Pool>) -> Blocks {
        let (file, pool) = (Arc::new(self.clone()), pool.clone());
        Box::pin(async_stream::try_stream! {
            let (permit, mut open) = (permit_to_keep_open(), None);
            // Only a read notices that an empty file has grown since it was listed.
            let empty = (bytes.is_empty() && file.remote.is_none()).then_some(bytes.start..bytes.start);
            for block in aligned(bytes.clone(), size as u64).chain(empty) {
                if file.remote.is_some() {
                    yield file.read_unpooled(block).await?;
                    continue;
                }
                let (file, keep) = (file.clone(), permit.is_some() && block.end < bytes.end);
                let read = move || Ok((file.read_here(block, &mut open)?, open.filter(|_| keep)));
                let (block, kept) = pool.run(read).await?;
                open = kept;
                yield block;
            }
        })
    }

    /// Some bytes in one piece. They must lie inside the file.
    pub async fn read(&self, bytes: Range<u64>, pool: &Arc<Pool>) -> Result<Bytes> {
        if self.remote.is_some() {
            return self.read_unpooled(bytes).await;
        }
        let file = self.clone();
        pool.run(move || file.read_here(bytes, &mut None)).await
    }

    /// [`read`](Self::read) on this thread. `open` keeps a local file open for the next call.
    pub fn read_here(&self, bytes: Range<u64>, open: &mut Option<File>) -> Result<Bytes> {
        if self.remote.is_some() {
            return wait(self.read_unpooled(bytes));
        }
        let Range { start, end } = self.widened(&bytes);
        let read = read_block(self, open.take(), start, end - start);
        let (block, file) = read.map_err(|error| self.locate(Error::fatal(error)))?;
        *open = Some(file);
        self.narrowed(block, bytes)
    }

    /// [`read_here`](Self::read_here) for many reads, between which a local file stays open if few others are.
    #[cfg(feature = "arrow")]
    pub fn reader(&self) -> impl Fn(Range<u64>) -> Result<Bytes> + Send + Sync + use<> {
        let (file, kept) = (self.clone(), std::sync::Mutex::new((None, None)));
        move |bytes| {
            let (permit, open) = &mut *crate::system::sync::lock(&kept);
            *permit = permit.take().or_else(permit_to_keep_open);
            let read = file.read_here(bytes, open);
            open.take_if(|_| permit.is_none());
            read
        }
    }

    /// [`read`](Self::read) with no pool, so a local file blocks this thread.
    pub async fn read_unpooled(&self, bytes: Range<u64>) -> Result<Bytes> {
        match &self.remote {
            Some(object) => self.narrowed(object.read(self.widened(&bytes)).await?, bytes),
            None => self.read_here(bytes, &mut None),
        }
    }

    fn may_be_pointer(&self) -> bool {
        pointer::SIZES.contains(&self.size)
    }

    /// What to read for `bytes`. A small file is read whole, so that no format takes a pointer for data.
    fn widened(&self, bytes: &Range<u64>) -> Range<u64> {
        if self.may_be_pointer() { 0..self.size.max(bytes.end) } else { bytes.clone() }
    }

    /// `bytes`, out of what was read for them.
    fn narrowed(&self, read: Bytes, bytes: Range<u64>) -> Result<Bytes> {
        if !self.may_be_pointer() {
            return Ok(read);
        }
        pointer::check(&read).map_err(|error| self.locate(error))?;
        Ok(read.slice(bytes.start as usize..bytes.end as usize))
    }

    /// The bytes that show its compression, read on this thread.
    pub fn head(&self) -> Result<Bytes> {
        self.read_here(0..HEAD.min(self.size), &mut None)
    }

    /// [`blocks`](Self::blocks) from `start` to the end, on this thread.
    pub fn blocks_here(&self, start: u64) -> Box<dyn Iterator<Item = Result<Bytes>> + '_> {
        if let Some(object) = self.remote.as_ref().filter(|_| !self.may_be_pointer()) {
            let mut blocks = object.clone().blocks(start..self.size, BLOCK, REQUESTS).boxed();
            return Box::new(std::iter::from_fn(move || wait(blocks.next())));
        }
        let mut open = None;
        let blocks = aligned(start..self.size, BLOCK as u64);
        Box::new(blocks.map(move |bytes| self.read_here(bytes, &mut open)))
    }

    /// Puts the file's name before an error.
    pub fn locate(&self, error: Error) -> Error {
        error.context(self.path.display())
    }
}

/// Some bytes of each of several files. This thread waits, while stores are asked for many at once.
pub(crate) fn read_each<'a>(
    wanted: impl IntoIterator<Item = (&'a Listed, Range<u64>)>,
) -> Result<Vec<Bytes>> {
    let reads = stream::iter(wanted).map(|(file, bytes)| file.read_unpooled(bytes));
    wait(reads.buffered(64).try_collect())
}

/// `bytes`, cut at the multiples of `size`.
pub(super) fn aligned(bytes: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let end_of = move |start: u64| (start - start % size).saturating_add(size).min(bytes.end);
    let starts = std::iter::successors(Some(bytes.start), move |&start| Some(end_of(start)));
    starts.take_while(move |&start| start < bytes.end).map(move |start| start..end_of(start))
}
