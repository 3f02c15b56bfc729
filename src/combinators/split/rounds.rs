//! Filling rounds of slots from the lanes that one rank runs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::task::{Context, Poll};

use crate::error::Result;
use crate::pipeline::checkpoint::LaneState;
use crate::pipeline::ranks::{Lane, LanesHere};
use crate::pipeline::run::{Mark, Marked, Opener, Start, Writer, read_ahead};
use crate::stream::flow::{BULK, BoxFlow, Ending, Flow};

/// How far a lane has come.
#[derive(Clone)]
pub(super) struct LanePlace {
    index: usize,
    /// The good items that it has given.
    pub taken: u64,
    pub mark: Mark,
}

impl LanePlace {
    /// What a checkpoint holds of these lanes.
    pub fn states<'a>(
        places: impl Iterator<Item = &'a Self>,
        position: &Writer,
    ) -> Result<BTreeMap<usize, LaneState>> {
        let state = |Self { index, taken, mark }: &Self| {
            Ok((*index, LaneState { taken: *taken, position: position.nested(mark)? }))
        };
        places.map(state).collect()
    }
}

pub(super) struct OpenLane<T> {
    flow: BoxFlow<Marked<T>>,
    ending: Ending,
    place: LanePlace,
    /// This rank's among the lane's slots of a round.
    pub own: Range<u64>,
    /// How many of those slots it has filled. A lane that is ahead of the others has filled later rounds too.
    pub filled: u64,
}

impl<T: Send + 'static> OpenLane<T> {
    /// A lane whose `flow` has been opened at `mark`, after it had given `taken` good items.
    pub fn new(index: usize, flow: BoxFlow<Marked<T>>, taken: u64, mark: Mark) -> Self {
        let place = LanePlace { index, taken, mark };
        Self { flow, ending: Ending::default(), place, own: 0..u64::MAX, filled: 0 }
    }

    /// Opens `lane` of the input of the split at `start`, as one of the lanes `here`. If it `reads_ahead`, it gets a task of its own.
    pub fn open(
        start: &Start,
        input: &Opener<T>,
        (lane, here): (Lane, LanesHere),
        saved: Option<LaneState>,
        reads_ahead: bool,
    ) -> Result<Self> {
        let LaneState { taken, position } = saved.unwrap_or_default();
        let mark = Mark::new(position.clone(), 0);
        let mut flow =
            input.open(Start { lane, here, position, ..start.without_position().input(0) })?;
        if reads_ahead {
            flow = read_ahead(flow, &start.handle.input(0), here.count);
        }
        Ok(Self::new(lane.index, flow, taken, mark))
    }

    pub fn index(&self) -> usize {
        self.place.index
    }

    pub fn place(&self) -> LanePlace {
        let place = self.place.clone();
        if self.ending.is_open() { place } else { LanePlace { mark: place.mark.ended(), ..place } }
    }
}

pub(super) struct Rounds<T> {
    pub lanes: Vec<OpenLane<T>>,
    /// The slots that each lane has in a round.
    pub each: u64,
    /// The lanes that had not ended when this round began, and how many of them have done their part.
    open: Vec<usize>,
    done: usize,
    /// What the last poll gave: the items in this rank's slots, and all bad records, which take no slot.
    pub arrivals: Vec<Marked<T>>,
}

impl<T: Send + 'static> Rounds<T> {
    pub fn new(lanes: Vec<OpenLane<T>>, each: u64) -> Self {
        Self { open: Vec::from_iter(0..lanes.len()), lanes, each, done: 0, arrivals: Vec::new() }
    }

    /// Takes some of a lane's items into `arrivals`, which must be empty, or finds its end. Gives that lane's
    /// place in `lanes`, or `None` when the round is over.
    #[inline]
    pub fn poll_lane(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<usize>>> {
        while let Some(&at) = self.open.get(self.done) {
            let lane = &mut self.lanes[at];
            if lane.filled >= self.each || !lane.ending.is_open() {
                self.done += 1;
                let _ = lane.ending.report::<()>()?;
                continue;
            }
            let most = (self.each - lane.filled).min(BULK as u64) as usize;
            let polled = lane.flow.poll_many(cx, &mut self.arrivals, most);
            if polled.is_pending() && self.arrivals.is_empty() {
                return Poll::Pending;
            }
            lane.ending.sift(polled);
            if let Some(last) = self.arrivals.last() {
                lane.place.mark = last.mark.clone();
            }
            let before = lane.filled;
            self.arrivals.retain(|item| {
                let is_own = item.value.is_err() || lane.own.contains(&lane.filled);
                lane.filled += u64::from(item.value.is_ok());
                is_own
            });
            lane.place.taken += lane.filled - before;
            return Poll::Ready(Ok(Some(at)));
        }
        Poll::Ready(Ok(None))
    }

    /// Begins the first round that some lane has not filled, and says whether there is such a lane.
    pub fn begin_next(&mut self) -> bool {
        let Self { lanes, open, .. } = self;
        open.retain(|&at| {
            let lane = &mut lanes[at];
            lane.filled *= u64::from(lane.ending.is_open());
            lane.ending.is_open()
        });
        let least = open.iter().map(|&at| lanes[at].filled).min();
        open.iter().for_each(|&at| lanes[at].filled -= least.unwrap_or(0));
        self.done = 0;
        least.is_some()
    }

    pub fn advance(&mut self, cx: &mut Context<'_>) {
        self.lanes.iter_mut().for_each(|lane| lane.flow.advance(cx));
    }
}
