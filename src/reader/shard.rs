//! One file, from any place in it, as blocks of records; and a source of many such files.

use std::sync::{Arc, OnceLock};

use async_stream::try_stream;
use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};

use super::decode::{Block, Decoding, Restart, compression};
use super::files::{Files, Shards};
use super::interleave::Interleave;
use super::split::{Lines, Split};
use crate::error::{Error, Result};
use crate::format::cut::Cutter;
use crate::format::options::Options;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Description, Length, Listing};
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::watch::Subject;
use crate::random::rng::Key;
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
    /// It is there if the files are shuffled.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub key: Option<Key>,
    /// A digest of some of the file's bytes: the checkpoint's, or else known before the first block.
    pub content: Arc<OnceLock<u32>>,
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
}

/// The source of the records that `open` finds in each file.
#[cfg(any(feature = "arrow", feature = "npy", feature = "tfrecord", feature = "webdataset"))]
pub(super) fn read_files<R: Send + 'static>(
    kind: Kind,
    files: Files,
    open: impl Fn(Shard, &Arc<Options>) -> Blocks<R> + Send + Sync + 'static,
) -> Pipeline<R> {
    source(kind, files, move |shard, options| {
        let blocks = open(shard.clone(), options);
        Box::pin(try_stream! {
            shard.check_content(&Bytes::new()).await?;
            for await block in blocks {
                yield block?;
            }
        })
    })
}

/// `read_files`, where `open` checks each file's content itself, as [`Shard::cut`] does.
pub(super) fn source<R: Send + 'static>(
    Kind { name, unit, tag, lines }: Kind,
    files: Files,
    open: impl Fn(Shard, &Arc<Options>) -> Blocks<R> + Send + Sync + 'static,
) -> Pipeline<R> {
    let stage = Description::tagged(name, tag).drawing("files").checked(files.check());
    let (options, files) = (Arc::new(files.options.clone()), Arc::new(files));
    let list = move |handle, saved| list(files.clone(), handle, lines, saved).boxed();
    let open: Arc<OpenShard<R>> = Arc::new(move |shard| match shard.handle.is_watched() {
        true => watched(
            shard.handle.clone(),
            shard.split.file.path.to_string_lossy().into(),
            open(shard, &options),
        ),
        false => open(shard, &options),
    });
    let stage = Description { unit, list: Some(Arc::new(list)), ..stage };
    Pipeline::source(stage, Length::Unknown, move |start| Interleave::open(start, open.clone()))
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
fn watched<R: Send + 'static>(
    handle: StageHandle,
    file: Arc<str>,
    mut blocks: Blocks<R>,
) -> Blocks<R> {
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
pub(super) fn cut_files<C: Cutter>(
    kind: Kind,
    files: Files,
    cutter: fn(&Listed, &Arc<Options>) -> C,
) -> Pipeline<C::Record> {
    source(kind, files, move |shard, options| {
        let cutter = cutter(&shard.split.file, options);
        shard.cut(cutter)
    })
}

/// `blocks`, with a change to each good record.
pub(super) fn amended<R: Send + 'static>(
    blocks: Blocks<R>,
    amend: impl Fn(&mut R) + Send + 'static,
) -> Blocks<R> {
    Box::pin(blocks.map_ok(move |mut block| {
        block.records.iter_mut().flat_map(|cut| &mut cut.value).for_each(&amend);
        block
    }))
}

impl Shard {
    pub fn cut<C: Cutter>(self, cutter: C) -> Blocks<C::Record> {
        Box::pin(try_stream! {
            let Self { split: Split { file, bytes, .. }, handle, .. } = &self;
            let from = Restart { seek: self.from.seek.max(bytes.start), ..self.from };
            // With few files open, each must give more on a trip to keep the workers busy.
            let among = handle.listed::<Shards>().interleave * handle.lanes();
            let trip = BLOCK * (4 / among).max(1);
            let read = |offset| file.blocks(offset..bytes.end, trip, among, &handle.run.io);

            let mut input = match (from.is_top(), cutter.knows_header()) {
                (true, _) => read(0),
                (false, true) => file.steps(0..HEAD.min(file.size), BLOCK, &handle.run.io),
                (false, false) => file.steps(0..file.size, BLOCK, &handle.run.io),
            };
            let head = input.try_next().await?.unwrap_or_default();
            self.check_content(&head).await?;
            let compression = compression::<C>(file, &head)?;
            let mut decoding = Box::new(Decoding::new(cutter, compression, Restart::default())?);
            (decoding.input, decoding.wants_input) = (Some(head), false);
            if !from.is_top() {
                while !decoding.cutter.knows_header() {
                    if decoding.ended {
                        Err(file.locate(Error::fatal("the file has changed: its header cannot be read again")))?;
                    } else if decoding.wants_input {
                        decoding.input = input.try_next().await?;
                    }
                    decoding = handle.run.cpu.run(move || Ok((decoding.cut(0), decoding).1)).await?;
                }
                (*decoding, input) = (Decoding::new(decoding.cutter, compression, from)?, read(from.seek));
            }

            let this = Arc::new(self.clone());
            while !decoding.ended {
                if decoding.wants_input {
                    decoding.input = input.try_next().await?;
                }
                let (shard, is_quick, block);
                (shard, is_quick) = (this.clone(), decoding.is_quick());
                let cut = move || -> Result<_> { Ok((shard.own_block(&mut decoding, trip), decoding)) };
                (block, decoding) = if is_quick { cut()? } else { handle.run.cpu.run(cut).await? };
                if !block.records.is_empty() {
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
        let digest = if ranges.len() == 1 && head.len() as u64 == file.size {
            content::digest([head])
        } else if let Some(object) = &file.remote {
            // An object's ETag stands in for a digest. Only a large file that has moved from a disk
            // has one and no ETag from the checkpoint, so only that is worth further requests.
            if ranges.len() == 1 || self.content.get().is_none() || object.is_sequential() {
                return Ok(());
            }
            let pieces = ranges.into_iter().map(|bytes| file.read_object(object, bytes));
            content::digest(&try_join_all(pieces).await?)
        } else {
            let file = file.clone();
            let read = move || read_each(ranges.into_iter().map(|bytes| (&file, bytes)));
            content::digest(&self.handle.run.io.run(read).await?)
        };
        match *self.content.get_or_init(|| digest as u32) == digest as u32 {
            true => Ok(()),
            false => Err(file.locate(Error::checkpoint(
                "the data has changed: this file has other bytes than at the checkpoint; restore it, or start afresh",
            ))),
        }
    }

    /// The next block, without what is another lane's, was given before, or is dropped.
    fn own_block<C: Cutter>(&self, decoding: &mut Decoding<C>, size: usize) -> Block<C::Record> {
        let counters = self.handle.counters();
        let mut block = counters.work(|| decoding.cut(size));
        let (Split { first, stride, .. }, mut dropped) = (&self.split, 0);
        block.records.retain(|record| {
            let is_dropped = decoding.is_dropped(record);
            let is_own = *stride == 1 || decoding.turn_of(record, is_dropped) % stride == *first;
            let is_wanted = is_own && record.number > self.after;
            dropped += u64::from(is_wanted && is_dropped);
            (is_wanted && !is_dropped) || record.value.as_ref().is_err_and(Error::is_fatal)
        });
        counters.dropped.add(dropped);
        block
    }
}
