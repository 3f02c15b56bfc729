//! Decoding a file once for all the lanes of a process that share it.
//!
//! Whichever lane has run out of records decodes the next block, and deals its records to all. So no
//! lane waits for another to ask. One that falls too far behind loses its records and opens the file
//! again, as a resume would, together with the others that have done so.

mod file;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::ready;
use futures::{Stream, StreamExt, stream};

use self::file::{Place, SharedFile, Taken};
use super::decode::Block;
use super::files::Shards;
use super::shard::{Blocks, OpenShard, Shard, Sharers};
use crate::error::Result;
use crate::pipeline::ranks::Lane;
use crate::stream::buffer::FileId;

/// The blocks that `open` gives of `shard`, which are decoded together with those of other lanes if any share the file.
pub(super) fn shared<R: Send + 'static>(shard: Shard, open: Arc<OpenShard<R>>) -> Blocks<R> {
    let (part, parts) = (shard.split.portion.part as usize, shard.split.portion.parts as usize);
    let Some(sharers) = shard.sharers else { return open(shard) };
    let shares = |other| reads_along(&shard, sharers, other);
    if !shares(part) || !(0..parts).any(|other| other != part && shares(other)) {
        return open(shard);
    }
    let (backlogs, place) = (&shard.handle.run.backlogs, Place::of(&shard));
    let id = (shard.handle.node, sharers.first_split, sharers.epoch);
    let new = || {
        let file = SharedFile::new((0..parts).map(shares), backlogs);
        file.join(part, place);
        file
    };
    let file = backlogs.get(id, |file| file.join(part, place), new);
    Box::pin(Sharer { file, id, part, shard, open, alone: None })
}

/// Whether the lane of another `part` of the shard's file runs in this process, and opens that at the
/// start of its pass. For one that comes to it after other files, records would wait in vain.
fn reads_along(shard: &Shard, Sharers { lane, epoch, here, .. }: Sharers, part: usize) -> bool {
    let Shards { stretches, shuffled, interleave, .. } = shard.handle.listed();
    let index = (lane.index + lane.count + part - shard.split.portion.part as usize) % lane.count;
    let splits =
        stretches.as_ref().map_or(0, |all| all[Lane { index, ..lane }.stretch(epoch)].len());
    // A stretch starts with any part but the first.
    here.has(index) && (splits <= *interleave || (part > 0 && !shuffled))
}

/// One lane's hold on a shared file.
struct Sharer<R: Send + 'static> {
    file: Arc<SharedFile<R>>,
    id: FileId,
    part: usize,
    shard: Shard,
    open: Arc<OpenShard<R>>,
    /// The rest of its blocks, once it takes no more from the shared file.
    alone: Option<Blocks<R>>,
}

impl<R: Send + 'static> Sharer<R> {
    fn leave(&mut self, rest: Blocks<R>) {
        if self.alone.replace(rest).is_none() && self.file.leave(self.part) {
            self.shard.handle.run.backlogs.remove(self.id, &self.file);
        }
    }
}

impl<R: Send + 'static> Stream for Sharer<R> {
    type Item = Result<Block<R>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            let Self { file, part, shard, open, alone, .. } = &mut *self;
            if let Some(blocks) = alone {
                return blocks.poll_next_unpin(cx);
            }
            let rest = match std::task::ready!(file.poll(*part, shard, &**open, cx)) {
                Taken::Block(block) => return Poll::Ready(Some(Ok(block))),
                Taken::Nothing => {
                    shard.handle.run.backlogs.enforce();
                    continue;
                }
                Taken::Apart(Place { from, after }) => open(Shard { from, after, ..shard.clone() }),
                Taken::End(Ok(())) => stream::empty().boxed(),
                Taken::End(Err(failure)) => stream::once(ready(Err(failure))).boxed(),
            };
            self.leave(rest);
        }
    }
}

impl<R: Send + 'static> Drop for Sharer<R> {
    fn drop(&mut self) {
        self.leave(stream::empty().boxed());
    }
}
