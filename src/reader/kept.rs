//! The records of a small source, kept from one pass to the next.
//!
//! On many lanes, each has a few records of it in a pass, or none. To open the files for those would
//! take hundreds of times as long as the records do.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use async_stream::try_stream;
use bytes::Bytes;

use super::decode::Block;
use super::shard::{Blocks, Content, Shard};
use super::split::Split;
use crate::format::csv::Row;
use crate::format::cut::Cut;
use crate::format::guard::Measured;
use crate::system::sync::lock;

/// The size of a source's files up to which it is kept.
const SMALL: u64 = 1 << 20;
/// How many times its stored size a file may take in memory.
const GROWTH: u64 = 64;

/// A record as a reader cuts it.
pub(super) trait Keep: Sized + Send + 'static {
    /// A copy to keep, and about how many bytes it holds, if records of this type are kept.
    fn copy(&self) -> Option<(Self, usize)> {
        None
    }
}

impl Keep for Bytes {
    fn copy(&self) -> Option<(Self, usize)> {
        Some((self.clone(), self.len()))
    }
}

impl Keep for Row {
    fn copy(&self) -> Option<(Self, usize)> {
        Some((self.clone(), crate::pipeline::build::Raw::bytes(self)))
    }
}

impl<R: Send + 'static> Keep for Measured<R> {}

/// What is known of each split of a small source, once a lane has read it through.
pub(super) struct Kept(Arc<[OnceLock<Whole>]>);

struct Whole {
    /// A `Mutex<Vec<Block<R>>>`, since records need not be `Sync`.
    blocks: Box<dyn Any + Send + Sync>,
    digest: Option<u32>,
    dropped: u64,
    is_empty: bool,
}

impl Kept {
    /// For a source that lanes share, if it is small.
    pub fn of(splits: &[Split]) -> Option<Self> {
        let files = splits.iter().filter(|split| split.portion.part == 0);
        let size: u64 = files.map(|split| split.bytes.end - split.bytes.start).sum();
        (size <= SMALL).then(|| Self(splits.iter().map(|_| OnceLock::new()).collect()))
    }

    /// Whether a split is known to hold nothing, not even a record that is dropped.
    #[inline]
    pub fn is_empty(&self, split: u32) -> bool {
        self.0[split as usize].get().is_some_and(|whole| whole.is_empty)
    }

    /// All the blocks of a split if it is kept, and how many records it drops. `content` learns its digest.
    pub fn blocks<R: Keep>(&self, split: u32, content: &Content) -> Option<(Vec<Block<R>>, u64)> {
        let Whole { blocks, digest, dropped, .. } = self.0[split as usize].get()?;
        let blocks = lock(blocks.downcast_ref::<Mutex<Vec<Block<R>>>>()?);
        let copies = blocks.iter().map(|block| copy(block, &mut 0)).collect::<Option<_>>()?;
        digest.inspect(|&digest| _ = content.digest.get_or_init(|| digest));
        Some((copies, *dropped))
    }

    /// The `blocks` of all of `shard`, which is `split`. They are kept if they are few and all good.
    pub fn keeping<R: Keep>(&self, split: u32, shard: &Shard, blocks: Blocks<R>) -> Blocks<R> {
        let (all, content, Split { bytes, portion, .. }) =
            (self.0.clone(), shard.content.clone(), &shard.split);
        // The records of one part keep those of all parts alive. Any part may hold one whole record.
        let stored = (bytes.end - bytes.start).max(GROWTH);
        let room = (GROWTH * stored / portion.parts).max(stored.min(4 << 10) + 2 * GROWTH);
        Box::pin(try_stream! {
            let (mut copies, mut bytes) = (Some(Vec::new()), 0);
            for await block in blocks {
                let block = block?;
                copies = copies.and_then(|mut copies| {
                    copies.push(copy(&block, &mut bytes)?);
                    (bytes <= room).then_some(copies)
                });
                yield block;
            }
            if let Some(copies) = copies.filter(|_| content.is_alike_in_each_pass()) {
                let (digest, dropped) = (content.digest.get().copied(), content.dropped.get());
                let is_empty = copies.is_empty() && dropped == 0;
                let blocks = Box::new(Mutex::new(copies));
                all[split as usize].get_or_init(|| Whole { blocks, digest, dropped, is_empty });
            }
        })
    }
}

/// A copy of a block that has only good records. Its size is added to `bytes`.
fn copy<R: Keep>(block: &Block<R>, bytes: &mut u64) -> Option<Block<R>> {
    let mut records = Vec::with_capacity(block.records.len());
    for &Cut { number, origin, end, ref value } in &block.records {
        let (value, size) = value.as_ref().ok()?.copy()?;
        *bytes += (size + size_of::<Cut<R>>()) as u64;
        records.push(Cut { number, origin, end, value: Ok(value) });
    }
    Some(Block::new(block.restart, records))
}
