//! `lanes`: several openings of a stream, which any divisor of their number of ranks can share.

use std::convert::identity;
use std::task::{Context, Poll, ready};

use super::again::{Again, mark_filler};
use super::rounds::{LanePlace, OpenLane, Rounds};
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{LanesState, State};
use crate::pipeline::plan::{EarlyOrigins, End, Length, Share, Split, StageInfo};
use crate::pipeline::ranks::{Lane, LanesHere, check_lanes};
use crate::pipeline::run::{InputMarks, Marked, Opener, Opening, Start, take_state};
use crate::stream::flow::{BoxFlow, Flow, Polled};

/// A number of [`lanes`](Pipeline::lanes), and how they end. A plain number serves in its place
/// when the lanes never end, or there is one rank.
///
/// ```
/// use batchline::prelude::*;
///
/// let mine = sampler::sequential(5).lanes(Lanes::uneven(2)).replica(Replica::new(1, 2)?);
/// assert_eq!(mine.blocking().collect::<Result<Vec<_>, _>>()?, [1, 3]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Lanes {
    count: usize,
    end: End,
}

impl Lanes {
    /// Each rank ends when its own lanes have, so every record is seen, in unequal numbers of
    /// steps. That suits evaluation, and any loop with no collective in it.
    pub fn uneven(count: usize) -> Self {
        Self { count, end: End::Uneven }
    }

    /// All ranks go on until the last has no item, which they learn through
    /// [`next_voted`](Pipeline::next_voted) or [`next_by_vote`](Pipeline::next_by_vote). A rank whose lanes have ended
    /// gets items again, as [fillers](crate::Origin::is_filler).
    pub fn voted(count: usize) -> Self {
        Self { count, end: End::Vote }
    }
}

impl From<usize> for Lanes {
    fn from(count: usize) -> Self {
        Self { count, end: End::Unplanned }
    }
}

pub(crate) fn lanes<T: Send + 'static>(input: Pipeline<T>, lanes: Lanes) -> Pipeline<T> {
    let (Lanes { count, end }, before) = (lanes, input.plan.length.clone());
    let end = if before(Share::WHOLE) == Length::Endless { End::Together } else { end };
    let stage = StageInfo::tagged("lanes", count)
        .checked(check_lanes(count))
        .splitting(Split { lanes: Some(count), batch: None, end }, input.stages());
    let origins = EarlyOrigins::find::<T>(input.stages());
    let as_filler = move |mut item: Marked<T>| {
        mark_filler(&mut item, origins);
        item
    };
    let merged = input.wrap(stage, identity, move |start, input| {
        let rank = start.handle.run.replica.rank();
        Ok::<BoxFlow<_>, _>(match start.opening {
            Opening::Data => Box::new(Items::open(start, input, count)?),
            _ => Box::new(Again::new(&start, input, rank, count, as_filler)),
        })
    });
    merged.with_length(move |share| {
        let own = (count / share.replica.world_size()) as u64;
        before(Share { lanes: count, ..share })
            .map(|len| len.checked_mul(own).filter(|_| end != End::Vote))
    })
}

/// One rank's lanes. Item `k` of lane `i` has place `k * count + i` in the global order, and the
/// item with the lowest place is next.
struct Items<T> {
    rounds: Rounds<T>,
    marks: InputMarks<LanePlace>,
}

impl<T: Send + 'static> Items<T> {
    fn open(mut start: Start, input: &Opener<T>, count: usize) -> Result<Self> {
        let mut state = take_state!(start, State::Lanes(state) => state).unwrap_or_default();
        let (rank, world) =
            (start.handle.run.replica.rank(), start.handle.run.replica.world_size());
        let taken = |lane: &usize| state.lanes.get(lane).map_or(0, |saved| saved.taken);
        // The first rank takes the first item that nobody has had, even in the middle of a round.
        let first = || (0..count).min_by_key(taken).unwrap_or(0);
        let shift = if state.world == world { state.shift } else { first() } % world;
        let here = LanesHere { first: (shift + rank) % world, step: world, count: count / world };

        let (mut lanes, mut others) = (Vec::new(), state.step);
        for index in (here.first..count).step_by(world) {
            let saved = state.lanes.remove(&index);
            let mut lane =
                OpenLane::open(&start, input, (Lane { index, count }, here), saved, true)?;
            lane.filled = lane.place().taken;
            others = others.wrapping_sub(lane.filled);
            lanes.push(lane);
        }
        let places = lanes.iter().map(OpenLane::place).collect();
        let marks = InputMarks::new(places, move |places, position| {
            let step = places.iter().fold(others, |step, place| step.wrapping_add(place.taken));
            let lanes = LanePlace::states(places.iter().copied(), position)?;
            Ok(State::Lanes(LanesState { lanes, step, world, shift }))
        });
        let mut rounds = Rounds::new(lanes, 1);
        rounds.begin_next();
        Ok(Self { rounds, marks })
    }
}

impl<T: Send + 'static> Flow for Items<T> {
    type Item = Marked<T>;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        loop {
            if let Some(at) = ready!(self.rounds.poll_lane(cx))? {
                let mark = self.marks.set(at, self.rounds.lanes[at].place());
                if let Some(item) = self.rounds.arrivals.pop() {
                    return Poll::Ready(Some(Ok(Marked { mark, ..item })));
                }
            } else if !self.rounds.begin_next() {
                return Poll::Ready(None);
            }
        }
    }
}
