//! One pass over a file that several lanes share: who has got where, and what waits for each.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures::StreamExt;

use crate::error::{Error, Result, catch_panic};
use crate::format::cut::Cut;
use crate::reader::decode::{Block, Dealing, Restart};
use crate::reader::shard::{Blocks, Content, OpenShard, Shard};
use crate::stream::buffer::{Backlog, Backlogs, Waiting};
use crate::stream::bytes::Weight;
use crate::system::sync::lock;

/// A lane with no more blocks than this waiting is not behind, however large they are.
const FEW_BLOCKS: usize = 8;
/// A reading that has dealt fewer bytes starts again for a lane that resumes a little earlier.
const YOUNG: usize = 16 << 20;

/// The records after number `after`, which do not come before `from`.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub from: Restart,
    pub after: u64,
}

impl Place {
    pub fn of(shard: &Shard) -> Self {
        Self { from: shard.from, after: shard.after }
    }

    /// Whether little is lost by reading from one to the other. With no frame in between, the way to
    /// the later leads past the earlier anyway.
    fn is_near(self, other: Self) -> bool {
        self.from.seek.abs_diff(other.from.seek) <= 32 << 20
    }
}

/// What a lane gets when it asks.
pub(super) enum Taken<R> {
    Block(Block<R>),
    /// A block has been dealt, and it must ask again.
    Nothing,
    /// The lanes have separate parts of this file, and its own starts here.
    Apart(Place),
    End(Result<()>),
}

pub(super) struct SharedFile<R> {
    state: Mutex<State<R>>,
    _weight: Weight,
}

struct State<R> {
    /// For each of the file's parts.
    lanes: Vec<Lane<R>>,
    /// There is more than one if lanes have drifted apart.
    readings: Vec<Reading<R>>,
    is_apart: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// It runs in this process, and has yet to open the file.
    Expected,
    Open,
    /// It is done with the file, or reads it elsewhere.
    Away,
}

struct Lane<R> {
    status: Status,
    /// After the last block that it has taken.
    place: Place,
    /// The one that deals to it.
    reading: Option<usize>,
    /// Each shares the weight of the whole block that it is from, which its records keep alive.
    waiting: VecDeque<(Block<R>, Arc<Weight>)>,
    dropped: u64,
    waker: Option<Waker>,
}

/// One decoding of the file, from some place on.
struct Reading<R> {
    /// It is gone after its end, or once no open lane takes from it.
    blocks: Option<Blocks<R>>,
    end: Option<Result<(), Arc<Error>>>,
    content: Arc<Content>,
    first: Place,
    latest: Place,
    dealt_bytes: usize,
}

impl<R> Lane<R> {
    /// Drops what waits for it. It then needs a new reading.
    fn detach(&mut self) {
        (self.reading, self.waiting, self.dropped) = (None, VecDeque::new(), 0);
        self.wake();
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl<R: Send + 'static> SharedFile<R> {
    /// `are_here` says of each part whether its lane will read along.
    pub fn new(are_here: impl Iterator<Item = bool>, backlogs: &Backlogs) -> Self {
        let lanes = Vec::from_iter(are_here.map(|is_here| Lane {
            status: if is_here { Status::Expected } else { Status::Away },
            place: Place::default(),
            reading: None,
            waiting: VecDeque::new(),
            dropped: 0,
            waker: None,
        }));
        let _weight = backlogs.weight(size_of_val(&lanes[..]));
        Self { state: State { lanes, readings: Vec::new(), is_apart: false }.into(), _weight }
    }

    /// Notes that a lane has opened the file at `place`. It is false if that lane has been here before.
    pub fn join(&self, part: usize, place: Place) -> bool {
        let state = &mut *lock(&self.state);
        let lane = &mut state.lanes[part];
        if lane.status != Status::Expected {
            return false;
        }
        (lane.status, lane.place) = (Status::Open, place);
        let Some(number) = lane.reading else { return true };
        let Reading { first, latest, dealt_bytes, .. } = state.readings[number];
        if first.after <= place.after && (place.after <= latest.after || place.is_near(latest)) {
            lane.waiting.retain_mut(|(block, _)| {
                block.records.retain(|cut| cut.number > place.after || cut.is_fatal());
                !block.records.is_empty()
            });
        } else if dealt_bytes < YOUNG && place.is_near(first) {
            state.of_reading(number).for_each(Lane::detach);
        } else {
            lane.detach();
        }
        state.close_unused();
        true
    }

    /// Notes that a lane wants no more, and says whether it was the last.
    pub fn leave(&self, part: usize) -> bool {
        let state = &mut *lock(&self.state);
        state.lanes[part].status = Status::Away;
        state.detach(part);
        state.close_unused();
        state.lanes.iter().all(|lane| lane.status == Status::Away)
    }

    /// A lane's next block. If none waits, it works towards one for all.
    pub fn poll(
        &self,
        part: usize,
        shard: &Shard,
        open: &OpenShard<R>,
        cx: &mut Context<'_>,
    ) -> Poll<Taken<R>> {
        let state = &mut *lock(&self.state);
        if state.is_apart {
            return Poll::Ready(Taken::Apart(state.lanes[part].place));
        }
        let number = state.lanes[part].reading.unwrap_or_else(|| state.start(part, shard, open));
        let (lane, reading) = (&mut state.lanes[part], &mut state.readings[number]);
        if let Err(changed) = shard.learn(&reading.content) {
            return Poll::Ready(Taken::End(Err(changed)));
        }
        shard.count_dropped(std::mem::take(&mut lane.dropped));
        if let Some((block, _)) = lane.waiting.pop_front() {
            let after = block.records.last().map_or(0, |last| last.number);
            lane.place = Place { from: block.restart, after };
            return Poll::Ready(Taken::Block(block));
        }
        let Some(blocks) = &mut reading.blocks else {
            let end = reading.end.clone().expect("a reading that is closed early has no lanes");
            return Poll::Ready(Taken::End(end.map_err(|failure| Error::copy_of(&failure))));
        };
        // The stream wakes only the last lane that has polled it, and that one then wakes the others.
        let polled = catch_panic(|| blocks.poll_next_unpin(cx));
        let Poll::Ready(next) = polled.unwrap_or_else(|panic| Poll::Ready(Some(Err(panic)))) else {
            lane.waker = Some(cx.waker().clone());
            return Poll::Pending;
        };
        lane.waker = None;
        match next.transpose() {
            Ok(Some(Block { restart, records, dealing: Some(dealing) })) => {
                let bytes = dealing.bytes + size_of_val(&records[..]);
                state.deal(
                    number,
                    restart,
                    records,
                    dealing,
                    shard.handle.run.backlogs.weight(bytes),
                );
            }
            Ok(Some(_)) => state.is_apart = true,
            end => (reading.blocks, reading.end) = (None, Some(end.map(drop).map_err(Arc::new))),
        }
        state.of_reading(number).for_each(Lane::wake);
        Poll::Ready(Taken::Nothing)
    }
}

impl<R: Send + 'static> State<R> {
    fn of_reading(&mut self, number: usize) -> impl Iterator<Item = &mut Lane<R>> {
        self.lanes.iter_mut().filter(move |lane| lane.reading == Some(number))
    }

    /// Takes a lane off its reading, whose stream may have been about to wake only that one.
    fn detach(&mut self, part: usize) {
        if let Some(number) = self.lanes[part].reading {
            self.lanes[part].detach();
            self.of_reading(number).for_each(Lane::wake);
        }
    }

    /// Starts a reading for a lane, and for those near it that have none.
    fn start(&mut self, part: usize, shard: &Shard, open: &OpenShard<R>) -> usize {
        let (number, own) = (self.readings.len(), self.lanes[part].place);
        let mut first = own;
        for lane in self.lanes.iter_mut().filter(|lane| lane.reading.is_none()) {
            match lane.status {
                Status::Open if lane.place.is_near(own) => {
                    first.after = first.after.min(lane.place.after);
                    first.from = std::cmp::min_by_key(first.from, lane.place.from, |it| it.lines);
                }
                Status::Expected => {}
                _ => continue,
            }
            lane.reading = Some(number);
        }
        let Place { from, after } = first;
        self.readings.push(Reading {
            blocks: Some(open(Shard { from, after, deals: true, ..shard.clone() })),
            end: None,
            content: shard.content.clone(),
            first,
            latest: first,
            dealt_bytes: 0,
        });
        number
    }

    /// Gives each of a reading's lanes its records of one block, and all of them a failure among those.
    fn deal(
        &mut self,
        number: usize,
        restart: Restart,
        records: Vec<Cut<R>>,
        Dealing { owners, dropped, .. }: Dealing,
        weight: Weight,
    ) {
        let reading = &mut self.readings[number];
        let after = records.last().map_or(reading.latest.after, |last| last.number);
        reading.latest = Place { from: restart, after };
        reading.dealt_bytes += weight.bytes();

        let each = records.len().div_ceil(self.lanes.len());
        let room = |lane: &Lane<R>| if lane.reading == Some(number) { each } else { 0 };
        let mut shares = Vec::from_iter(self.lanes.iter().map(room).map(Vec::with_capacity));
        for (cut, owner) in records.into_iter().zip(owners) {
            let lane = &self.lanes[owner as usize];
            match cut.value {
                Err(failure) if failure.is_fatal() => {
                    let failure = Arc::new(failure);
                    let copy = || Cut { value: Err(Error::copy_of(&failure)), ..cut };
                    shares.iter_mut().for_each(|share| share.push(copy()));
                }
                _ if lane.reading != Some(number) || cut.number <= lane.place.after => {}
                _ => shares[owner as usize].push(cut),
            }
        }
        for (owner, count) in dropped {
            let lane = &mut self.lanes[owner as usize];
            lane.dropped += if lane.reading == Some(number) { count } else { 0 };
        }
        let weight = Arc::new(weight);
        for (lane, records) in self.lanes.iter_mut().zip(shares) {
            if lane.reading == Some(number) && !records.is_empty() {
                lane.waiting.push_back((Block::new(restart, records), weight.clone()));
            }
        }
    }

    /// Stops the readings that no open lane drives. A stream holds the run, which holds this file.
    fn close_unused(&mut self) {
        for number in 0..self.readings.len() {
            let is_running = self.readings[number].blocks.is_some();
            if is_running && !self.of_reading(number).any(|lane| lane.status == Status::Open) {
                self.readings[number].blocks = None;
                self.of_reading(number).for_each(Lane::detach);
            }
        }
    }
}

impl<R: Send + 'static> Backlog for SharedFile<R> {
    fn state(&self) -> Waiting {
        let lanes = &lock(&self.state).lanes;
        let bytes = |lane: &Lane<R>| lane.waiting.iter().map(|(_, it)| it.bytes() as u64).sum();
        Waiting {
            bytes: lanes.iter().map(bytes).max().unwrap_or(0),
            is_open: lanes.iter().any(|lane| lane.status == Status::Open),
        }
    }

    fn trim(&self) {
        let state = &mut *lock(&self.state);
        let longest = state.lanes.iter().map(|lane| lane.waiting.len()).max().unwrap_or(0);
        let is_behind = |lane: &&mut Lane<R>| lane.waiting.len() > FEW_BLOCKS.max(longest / 2);
        state.lanes.iter_mut().filter(is_behind).for_each(Lane::detach);
        state.close_unused();
    }
}
