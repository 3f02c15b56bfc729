//! One file, from any place in it, as blocks of records; and a source of many such files.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use async_stream::try_stream;
use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};

use super::decode::{Block, Decoding, Restart, Wanted, compression};
use super::files::{Files, Shards};
use super::interleave::Interleave;
use super::kept::Keep;
use super::sharing::shared;
use super::split::{Lines, Split};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::format::options::Options;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::What;
use crate::pipeline::plan::{Length, Runs, StageInfo};
use crate::pipeline::ranks::{Lane, LanesHere};
use crate::pipeline::run::{Listing, StageHandle, Subject};
use crate::random::rng::Key;
use crate::stats::counters::Total;
use crate::storage::content::{self, Sample};
use crate::storage::file::{HEAD, Listed, read_each};
use crate::storage::local::BLOCK;

/// A split, of which the records after number `after` are wanted. They do not come before `from`.
#[derive(Clone)]
pub(super) struct Shard {
    pub split: Split,
    pub from: Restart,
    pub after: u64,
    pub handle: StageHandle,
    pub options: Arc<Options>,
    /// It is there if the files are shuffled.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub key: Option<Key>,
    pub content: Arc<Content>,
    /// It is there if other lanes of the process may have parts of the file.
    pub sharers: Option<Sharers>,
    /// Whether the records of all parts are wanted, in blocks that say whose they are. A block that
    /// does not say so tells that the parts lie in separate places, and are better read apart.
    pub deals: bool,
}

/// The lanes that share a file in one pass. Consecutive lanes have consecutive parts.
#[derive(Clone, Copy)]
pub(super) struct Sharers {
    pub first_split: u32,
    pub epoch: u64,
    pub lane: Lane,
    pub here: LanesHere,
}

/// What one opening of a split finds out about it.
#[derive(Default)]
pub(super) struct Content {
    /// Of some of the file's bytes: the checkpoint's, or else known before the first block.
    pub digest: OnceLock<u32>,
    /// Set once the file has been found to have it, since a reader may open a file several times.
    is_checked: AtomicBool,
    pub dropped: Total,
    /// Set if its records come in an order that depends on the epoch.
    pub is_shuffled: AtomicBool,
}

impl Content {
    pub fn saved(digest: Option<u32>) -> Self {
        Self { digest: digest.map_or_else(OnceLock::new, OnceLock::from), ..Self::default() }
    }

    pub fn is_alike_in_each_pass(&self) -> bool {
        !self.is_shuffled.load(Relaxed)
    }
}

pub(super) type Blocks<R> = BoxStream<'static, Result<Block<R>>>;
pub(super) type OpenShard<R> = dyn Fn(Shard) -> Blocks<R> + Send + Sync;

/// What a reader is called, and what it calls its records.
pub(super) struct Kind {
    pub name: &'static str,
    pub unit: &'static str,
    /// The options that change its positions.
    pub tag: String,
    /// What its lines hold, if a file can be split by bytes.
    pub lines: Option<Lines>,
}

impl Kind {
    pub fn new(name: &'static str, unit: &'static str) -> Self {
        Self { name, unit, tag: String::new(), lines: None }
    }

    pub fn of<F: Format>() -> Self {
        Self::new(F::NAME, F::UNIT)
    }
}

/// The source of the records that `open` finds in each file.
#[cfg(any(feature = "arrow", feature = "npy", feature = "webdataset"))]
pub(super) fn read_files<R: Keep>(
    kind: Kind,
    files: Files,
    open: impl Fn(Shard) -> Blocks<R> + Send + Sync + 'static,
) -> Pipeline<R> {
    source(kind, files, move |shard| {
        let blocks = open(shard.clone());
        let checked = async move { shard.check_content(&Bytes::new()).await.map(|()| blocks) };
        Box::pin(futures::stream::once(checked).try_flatten())
    })
}

/// `read_files`, where `open` checks each file's content itself, as [`Shard::cut`] does.
fn source<R: Keep>(
    Kind { name, unit, tag, lines }: Kind,
    mut files: Files,
    open: impl Fn(Shard) -> Blocks<R> + Send + Sync + 'static,
) -> Pipeline<R> {
    let stage = StageInfo::tagged(name, tag).drawing("files").checked(files.check());
    let stage = stage.runs(Runs::Reader { shuffles: files.shuffle });
    let stage = stage.changing([What::LeaveOut(std::mem::take(&mut files.leave_out))]);
    let files = Arc::new(files);
    let list = move |handle, saved| list(files.clone(), handle, lines, saved).boxed();
    let open = Arc::new(open);
    let open: Arc<OpenShard<R>> = Arc::new(move |shard| match shard.handle.is_watched() {
        true => watched(shared(shard.clone(), open.clone()), shard),
        false => shared(shard, open.clone()),
    });
    let stage = stage.with(|it| it.report.unit = Some(unit));
    Pipeline::source(stage, Length::Unknown, move |start| Interleave::open(start, open.clone()))
        .listed_by(list)
}

async fn list(
    files: Arc<Files>,
    handle: StageHandle,
    lines: Option<Lines>,
    saved: Option<String>,
) -> Result<Listing> {
    let (io, listing) =
        (handle.run.io.clone(), || handle.at(|| Subject::File("the listing of its data".into())));
    let (call, to_find) = (listing(), files.clone());
    let mut found = io.run(move || to_find.find()).await?;
    drop(call);
    if found.sample.is_none() {
        // Here a stall names its file, and dropping the pipeline stops the reads.
        let read = |file: Listed, bytes| {
            let (handle, io) = (handle.clone(), io.clone());
            async move {
                let _call = handle.at(|| Subject::File(file.path.to_string_lossy().into()));
                file.read(bytes, &io).await
            }
        };
        found.sample = Some(Sample::read(&found.files, read).await?);
    }
    let (_call, handle) = (listing(), handle.clone());
    io.run(move || files.list(found, &handle, lines, saved.as_deref())).await
}

/// Tells the watchdog which file is being waited for.
fn watched<R: Send + 'static>(mut blocks: Blocks<R>, shard: Shard) -> Blocks<R> {
    let (handle, file) = (shard.handle, Arc::<str>::from(shard.split.file.path.to_string_lossy()));
    Box::pin(try_stream! {
        loop {
            let listed = handle.at(|| Subject::File(file.clone()));
            let Some(block) = blocks.try_next().await? else { break };
            drop(listed);
            yield block;
        }
    })
}

/// [`source`] for a format that is read from the top.
pub(super) fn cut_files<F: Format<Record: Keep>>(
    kind: Kind,
    files: Files,
    format: impl Fn(&Listed, &Arc<Options>) -> F + Send + Sync + 'static,
) -> Pipeline<F::Record> {
    source(kind, files, move |shard| shard.cut(&format))
}

impl Shard {
    /// All the records of `file`, from its top, for a reader that looks beyond its own share.
    #[cfg(any(feature = "arrow", feature = "npy", feature = "webdataset"))]
    pub fn all_of(&self, file: &Listed) -> Self {
        let split = Split {
            file: file.clone(),
            bytes: 0..file.size,
            portion: super::portion::Portion::WHOLE,
        };
        Self {
            split,
            from: Restart::default(),
            after: 0,
            sharers: None,
            deals: false,
            ..self.clone()
        }
    }

    /// The portions whose records are wanted.
    #[cfg(feature = "arrow")]
    pub fn portions(&self) -> impl Iterator<Item = super::portion::Portion> {
        let splits = match self.sharers.filter(|_| self.deals) {
            Some(Sharers { first_split, .. }) => {
                &self.handle.listed::<Shards>().splits[first_split as usize..]
                    [..self.split.portion.parts as usize]
            }
            None => std::slice::from_ref(&self.split),
        };
        splits.iter().map(|split| split.portion)
    }

    pub fn count_dropped(&self, count: u64) {
        if count > 0 {
            self.handle.counters().dropped.add(count);
            self.content.dropped.add(count);
        }
    }

    /// How many requests it may have under way at a server, for each of so many `streams` of the file.
    pub fn requests(&self, streams: usize) -> usize {
        // One reading stands for all the lanes that it deals to.
        let lanes = if self.deals { self.split.portion.parts as usize } else { 1 };
        self.handle.listed::<Shards>().ahead(&self.handle, streams, lanes).requests
    }

    /// Runs `step` on a worker, and gives `state` back with its result.
    pub async fn work<S: Send + 'static, T: Send + 'static>(
        &self,
        mut state: S,
        step: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<(T, S)> {
        let counters = self.handle.counters().clone();
        self.handle.run.cpu.run(move || Ok((counters.work(|| step(&mut state)), state))).await
    }

    pub fn cut<F: Format>(self, format: impl Fn(&Listed, &Arc<Options>) -> F) -> Blocks<F::Record> {
        let (format, encoding) =
            (format(&self.split.file, &self.options), self.options.text.encoding());
        Box::pin(try_stream! {
            let Self { split: Split { file, bytes, portion }, handle, after, .. } = &self;
            let wanted = Wanted { portion: *portion, after: *after, deals: self.deals };
            let from = Restart { seek: self.from.seek.max(bytes.start), ..self.from };
            // With few files open, each must give more on a trip to keep the workers busy.
            let among = handle.listed::<Shards>().interleave * handle.lanes();
            let trip = BLOCK * (4 / among).max(1);
            let read = |offset| file.blocks(offset..bytes.end, trip, self.requests(1), &handle.run.io);
            // A lane keeps only its part of each block of records.
            let trip = (trip * portion.parts as usize).min(4 * BLOCK);

            let mut input = match (from.is_top(), F::HAS_HEADER) {
                (true, _) => read(0),
                (false, false) => file.steps(0..HEAD.min(file.size), BLOCK, &handle.run.io),
                (false, true) => file.steps(0..file.size, BLOCK, &handle.run.io),
            };
            let head = input.try_next().await?.unwrap_or_default();
            self.check_content(&head).await?;
            let compression = compression::<F>(file, &head)?;
            let mut decoding = Box::new(Decoding::new(format, compression, encoding, Restart::default())?);
            (decoding.input, decoding.wants_input) = (Some(head), false);
            if !from.is_top() {
                let mut knows_header = Some(!F::HAS_HEADER);
                while knows_header == Some(false) && !decoding.ended {
                    if decoding.wants_input {
                        decoding.input = input.try_next().await?;
                    }
                    (knows_header, decoding) = self.work(decoding, |decoding| decoding.cut_header().ok()).await?;
                }
                if knows_header != Some(true) {
                    Err(file.locate(Error::fatal("the file has changed: its header cannot be read again")))?;
                }
                (*decoding, input) = (Decoding::new(decoding.cutter.format, compression, encoding, from)?, read(from.seek));
            }

            while !decoding.ended {
                if decoding.wants_input {
                    decoding.input = input.try_next().await?;
                }
                let block;
                (block, decoding) = match decoding.is_quick() {
                    true => (handle.counters().work(|| decoding.cut(trip, wanted)), decoding),
                    false => self.work(decoding, move |decoding| decoding.cut(trip, wanted)).await?,
                };
                self.count_dropped(std::mem::take(&mut decoding.dropped));
                if !block.records.is_empty() || block.dealing.as_ref().is_some_and(|it| !it.dropped.is_empty()) {
                    yield block;
                }
            }
        })
    }

    /// Notes the digest of the file's content, and refuses one that is not the checkpoint's. `head`
    /// is what has been read from the top.
    async fn check_content(&self, head: &Bytes) -> Result<()> {
        let file = &self.split.file;
        let ranges = content::ranges(file.size);
        let digest = if self.content.is_checked.load(Relaxed) {
            return Ok(());
        } else if ranges.len() == 1 && head.len() as u64 == file.size {
            content::digest([head])
        } else if let Some(remote) = &file.remote {
            // An object's ETag stands in for a digest. Only a large file that has moved from a disk
            // has one and no ETag from the checkpoint, so only that is worth further requests.
            if ranges.len() == 1
                || self.content.digest.get().is_none()
                || remote.object.is_sequential
            {
                return Ok(());
            }
            let pieces = ranges.into_iter().map(|bytes| file.read_unpooled(bytes));
            content::digest(&try_join_all(pieces).await?)
        } else {
            let file = file.clone();
            let read = move || read_each(ranges.into_iter().map(|bytes| (&file, bytes)));
            content::digest(&self.handle.run.io.run(read).await?)
        };
        self.check_digest(digest as u32)
    }

    /// Takes over what another lane has found out about the file, while it reads that for both.
    pub fn learn(&self, other: &Content) -> Result<()> {
        self.content.is_shuffled.fetch_or(other.is_shuffled.load(Relaxed), Relaxed);
        let digest = other.digest.get().filter(|_| other.is_checked.load(Relaxed));
        digest.map_or(Ok(()), |&digest| self.check_digest(digest))
    }

    /// Notes the digest that the file has been found to have, and refuses one that is not the checkpoint's.
    fn check_digest(&self, digest: u32) -> Result<()> {
        let is_same = *self.content.digest.get_or_init(|| digest) == digest;
        self.content.is_checked.store(is_same, Relaxed);
        match is_same {
            true => Ok(()),
            false => Err(self.split.file.locate(Error::checkpoint(
                "the data has changed: this file has other bytes than at the checkpoint; restore it, or start afresh",
            ))),
        }
    }
}
