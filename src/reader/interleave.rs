//! Taking records from several files in turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use serde::{Deserialize, Serialize};

use super::decode::{Block, Restart};
use super::files::Shards;
use super::kept::Keep;
use super::leave_out::Leaving;
use super::shard::{Content, OpenShard, Shard, Sharers};
use crate::error::{Error, Result, Trace};
use crate::format::cut::Cut;
use crate::pipeline::checkpoint::{self, from_value, rising};
use crate::pipeline::ranks::{Lane, LanesHere};
use crate::pipeline::run::{Anchor, Mark, Marked, StageHandle, Start, Writer, take_state};
use crate::random::rng::Key;
use crate::stream::buffer::{Ahead, Controller};
use crate::stream::flow::{BoxFlow, Flow, Generated, Polled};
use crate::stream::prefetch::Queue;

/// How far one file has been read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Cursor {
    file: u32,
    #[serde(flatten)]
    restart: Restart,
    /// The number of the last record taken.
    after: u64,
    /// A digest of some of the file's bytes, once it has given a block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content: Option<u32>,
}

/// The reader's state at one moment, and the number of records taken since.
#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    /// Starting with the one whose turn it is.
    open: Vec<Cursor>,
    /// How many files have had a place in the round.
    started: usize,
    #[serde(deserialize_with = "rising")]
    since: u64,
    /// All the records so far. The rest depends on where a reader last resumed, so a merge compares only this.
    #[serde(skip)]
    taken: u64,
}

impl Anchor for State {
    fn write(&self, since: u64, position: &mut Writer) -> Result<()> {
        let reader = serde_json::json!(Self { since, ..self.clone() });
        position.push(checkpoint::State::Files { records: self.taken.wrapping_add(since), reader });
        Ok(())
    }
}

struct Open<R> {
    cursor: Cursor,
    records: std::vec::IntoIter<Cut<R>>,
    blocks: BoxFlow<Block<R>>,
    content: Arc<Content>,
}

/// Takes one record from each open file in turn. The next file takes the place of one that ends.
pub(super) struct Interleave<R> {
    handle: StageHandle,
    open_shard: Arc<OpenShard<R>>,
    /// What orders the files and their parts, if they are shuffled.
    key: Option<Key>,
    epoch: u64,
    lane: Lane,
    here: LanesHere,
    ahead: Ahead,
    order: Vec<u32>,
    started: usize,
    open: Vec<Open<R>>,
    turn: usize,
    upcoming: VecDeque<Open<R>>,
    /// Shared by the records that follow, until a file moves on to another block.
    anchor: Option<Arc<dyn Anchor>>,
    since: u64,
    /// The records before the anchor.
    taken: u64,
    /// Records that were delivered before a resume.
    replay: u64,
    leaving: Option<Leaving>,
}

impl<R: Keep> Interleave<R> {
    pub fn open(mut start: Start, open_shard: Arc<OpenShard<R>>) -> Result<Self> {
        let saved = take_state!(start, checkpoint::State::Files { records, reader } => State { taken: records, ..from_value(&reader)? });
        let shards @ Shards { splits, stretches, shuffled, interleave, .. } = start.handle.listed();
        let (key, lane) = (shuffled.then(|| start.shared_key()), start.lane);
        let in_order = |mut order: Vec<u32>, subject: usize| {
            key.filter(|_| order.len() > 1)
                .inspect(|key| key.rng(subject as u64).shuffle(&mut order));
            order
        };
        let order = match stretches {
            Some(stretches) => {
                let own = lane.stretch(start.epoch);
                in_order(stretches[own].clone(), own)
            }
            None => {
                let all = in_order((0..splits.len() as u32).collect(), 0).into_iter();
                all.skip(lane.first_of(splits.len(), start.epoch)).step_by(lane.count).collect()
            }
        };
        let interleave = order.len().min(*interleave);
        let state = saved.unwrap_or_else(|| {
            let open = order[..interleave].iter().map(|&file| Cursor { file, ..Cursor::default() });
            State { open: open.collect(), started: interleave, ..State::default() }
        });
        if state.started > order.len()
            || state.open.iter().any(|cursor| cursor.file as usize >= splits.len())
        {
            return Err(Error::checkpoint("the checkpoint names more files than there are"));
        }
        let mut reader = Self {
            leaving: Leaving::open(&start),
            ahead: shards.ahead(&start.handle, 1, 1),
            lane,
            here: start.here,
            handle: start.handle,
            open_shard,
            key,
            epoch: start.epoch,
            order,
            started: state.started,
            open: Vec::new(),
            turn: 0,
            upcoming: VecDeque::new(),
            anchor: None,
            since: 0,
            taken: state.taken.wrapping_sub(state.since),
            replay: state.since,
        };
        reader.open = state.open.into_iter().map(|cursor| reader.open_file(cursor)).collect();
        reader.open_upcoming();
        Ok(reader)
    }

    fn open_file(&self, cursor: Cursor) -> Open<R> {
        let content = Arc::new(Content::saved(cursor.content));
        let blocks = self.blocks(cursor, &content);
        Open { cursor, records: Vec::new().into_iter(), blocks, content }
    }

    /// A file's blocks from `cursor` on: those that were kept, or else from a task that reads them.
    fn blocks(&self, cursor: Cursor, content: &Arc<Content>) -> BoxFlow<Block<R>> {
        let Shards { splits, stretches, kept, options, .. } = self.handle.listed();
        let kept = kept.as_ref().filter(|_| cursor.after == 0 && cursor.content.is_none());
        if let Some((blocks, dropped)) = kept.and_then(|kept| kept.blocks(cursor.file, content)) {
            if dropped > 0 {
                self.handle.counters().dropped.add(dropped);
            }
            let blocks = futures::stream::iter(blocks.into_iter().map(Ok));
            return Box::new(Generated(Box::pin(blocks)));
        }
        let (split, &Self { epoch, lane, here, .. }) = (splits[cursor.file as usize].clone(), self);
        let first_split = cursor.file - split.portion.part as u32;
        // A checkpoint can name any split, and only a lane's own tells which lanes have the others.
        let is_own = |all: &Vec<Vec<u32>>| all[lane.stretch(epoch)].contains(&cursor.file);
        let may_share =
            split.portion.parts > 1 && here.count > 1 && stretches.as_ref().is_some_and(is_own);
        let shard = Shard {
            options: options.clone(),
            split,
            from: cursor.restart,
            after: cursor.after,
            handle: self.handle.clone(),
            key: self.key,
            content: content.clone(),
            sharers: may_share.then_some(Sharers { first_split, epoch, lane, here }),
            deals: false,
        };
        let blocks = match kept {
            Some(kept) => kept.keeping(cursor.file, &shard, (self.open_shard)(shard.clone())),
            None => (self.open_shard)(shard),
        };
        let buffer = Controller::fixed(self.ahead.blocks);
        Box::new(Queue::spawn(Box::new(Generated(blocks)), buffer, None, |_| 0))
    }

    fn open_upcoming(&mut self) {
        let ahead = self.ahead.files;
        for &file in self.order[self.started..].iter().take(ahead).skip(self.upcoming.len()) {
            let open = self.open_file(Cursor { file, ..Cursor::default() });
            self.upcoming.push_back(open);
        }
    }

    /// Gets the next block of the file whose turn it is, or replaces that file.
    #[inline(never)]
    fn poll_block(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let current = &mut self.open[self.turn];
        if let Some(block) = ready!(current.blocks.poll_item(cx)?) {
            (current.cursor.restart, current.records) = (block.restart, block.records.into_iter());
            current.cursor.content = current.content.digest.get().copied();
            self.anchor = None;
        } else {
            self.replace_file();
        }
        Poll::Ready(Ok(()))
    }

    /// Gives the place of the file whose turn it is to the next, if there is one.
    fn replace_file(&mut self) {
        if let Some(&file) = self.order.get(self.started) {
            let next = self.upcoming.pop_front();
            self.open[self.turn] =
                next.unwrap_or_else(|| self.open_file(Cursor { file, ..Cursor::default() }));
            self.started += 1;
            self.open_upcoming();
        } else {
            self.open.remove(self.turn);
            self.turn = self.turn.checked_rem(self.open.len()).unwrap_or(0);
        }
        self.anchor = None;
    }

    fn snapshot(&self) -> Arc<dyn Anchor> {
        let (before, from_turn) = self.open.split_at(self.turn);
        let open = from_turn.iter().chain(before).map(|open| open.cursor).collect();
        Arc::new(State { open, started: self.started, since: 0, taken: self.taken })
    }
}

impl<R: Keep> Flow for Interleave<R> {
    type Item = Marked<R>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<R>> {
        while let Some(current) = self.open.get_mut(self.turn) {
            let (file, taken) = (current.cursor.file, self.taken.wrapping_add(self.since));
            if self.leaving.as_ref().is_some_and(|leaving| leaving.has(file, None, taken)) {
                self.replace_file();
                continue;
            }
            let Some(record) = current.records.next() else {
                ready!(self.poll_block(cx))?;
                continue;
            };
            if self.anchor.is_none() {
                self.taken = self.taken.wrapping_add(self.since);
                (self.anchor, self.since) = (Some(self.snapshot()), 0);
            }
            let cursor = &mut self.open[self.turn].cursor;
            cursor.after = record.number;
            let trace = Trace { shard: cursor.file, ..Trace::new(self.epoch, record.origin) };
            self.turn = if self.turn + 1 < self.open.len() { self.turn + 1 } else { 0 };
            self.since += 1;
            if self.replay > 0 && !record.is_fatal() {
                self.replay -= 1;
                continue;
            }
            if self
                .leaving
                .as_ref()
                .is_some_and(|leaving| leaving.has(file, Some(record.origin), taken))
                && !record.is_fatal()
            {
                self.handle.counters().dropped.add(1);
                continue;
            }
            let value = match record.value.map_err(|error| self.handle.locate(error, &trace)) {
                Err(failure) if failure.is_fatal() => return Poll::Ready(Some(Err(failure))),
                value => value,
            };
            let mark = Mark { anchor: self.anchor.clone(), offset: self.since };
            return Poll::Ready(Some(Ok(Marked::new(value, mark, trace))));
        }
        let early = || {
            Error::checkpoint("the files end before the checkpoint's position: they have changed")
        };
        Poll::Ready((std::mem::take(&mut self.replay) > 0).then(|| Err(early())))
    }
}
