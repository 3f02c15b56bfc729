//! `lanes`: several openings of a stream, which any divisor of their number of ranks can share.

use std::collections::VecDeque;
use std::convert::identity;
use std::task::{Context, Poll, ready};

use crate::combinators::again::Again;
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{LaneState, LanesState, State};
use crate::pipeline::plan::{EarlyOrigins, End, Length, Share, Split, StageInfo};
use crate::pipeline::ranks::{Lane, LanesHere, check_lanes};
use crate::pipeline::run::{
    InputMarks, Mark, Marked, Opener, Opening, Start, read_ahead, take_state,
};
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

pub(super) fn lanes<T: Send + 'static>(input: Pipeline<T>, lanes: Lanes) -> Pipeline<T> {
    let (Lanes { count, end }, before) = (lanes, input.plan.length.clone());
    let end = if before(Share::WHOLE) == Length::Endless { End::Together } else { end };
    let stage = StageInfo::tagged("lanes", count)
        .checked(check_lanes(count))
        .splitting(Split { lanes: Some(count), batch: None, end }, input.stages());
    let origins = EarlyOrigins::find::<T>(input.stages().iter().filter_map(|it| it.ranks.origins));
    let as_filler = move |mut item: Marked<T>| {
        item.traces().for_each(|trace| trace.filler = true);
        item.value.iter_mut().for_each(|filler| origins.mark_filler(filler));
        item
    };
    let merged = input.wrap(stage, identity, move |start, input| {
        let rank = start.handle.run.replica.rank();
        Ok::<BoxFlow<_>, _>(match start.opening {
            Opening::Data => Box::new(Turns::open(start, input, count)?),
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
struct Turns<T> {
    flows: Vec<BoxFlow<Marked<T>>>,
    /// The items taken from each lane that has not ended, and its place in `flows`, in order.
    order: VecDeque<(u64, usize)>,
    marks: InputMarks<(u64, Mark)>,
}

impl<T: Send + 'static> Turns<T> {
    fn open(mut start: Start, input: &Opener<T>, count: usize) -> Result<Self> {
        let mut state = take_state!(start, State::Lanes(state) => state).unwrap_or_default();
        let (rank, world) =
            (start.handle.run.replica.rank(), start.handle.run.replica.world_size());
        let taken = |lane: &usize| state.lanes.get(lane).map_or(0, |saved| saved.taken);
        // The first rank takes the first item that nobody has had, even in the middle of a round.
        let first = || (0..count).min_by_key(taken).unwrap_or(0);
        let shift = if state.world == world { state.shift } else { first() } % world;
        let own: Vec<usize> = ((shift + rank) % world..count).step_by(world).collect();

        let here = LanesHere { first: (shift + rank) % world, step: world, count: own.len() };
        let (mut flows, mut marks) = (Vec::new(), Vec::new());
        for &index in &own {
            let LaneState { taken, position } = state.lanes.remove(&index).unwrap_or_default();
            marks.push((taken, Mark::new(position.clone(), 0)));
            let start = Start { lane: Lane { index, count }, here, position, ..start.input(0) };
            let handle = start.handle.clone();
            flows.push(read_ahead(input.open(start)?, &handle, own.len()));
        }
        let mut order: VecDeque<_> = marks.iter().map(|(taken, _)| *taken).zip(0..).collect();
        order.make_contiguous().sort_unstable();
        let others = marks.iter().fold(state.step, |step, (taken, _)| step.wrapping_sub(*taken));
        let marks = InputMarks::new(marks, move |marks, position| {
            let step = marks.iter().fold(others, |step, (taken, _)| step.wrapping_add(*taken));
            let saved = |(&lane, (taken, mark)): (_, &&(u64, Mark))| {
                Ok((lane, LaneState { taken: *taken, position: position.nested(mark)? }))
            };
            let lanes = own.iter().zip(marks).map(saved).collect::<Result<_>>()?;
            Ok(State::Lanes(LanesState { lanes, step, world, shift }))
        });
        Ok(Self { flows, order, marks })
    }
}

impl<T> Flow for Turns<T> {
    type Item = Marked<T>;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        while let Some(&(taken, at)) = self.order.front() {
            let item = ready!(self.flows[at].poll_item(cx)?);
            self.order.pop_front();
            let Some(mut item) = item else {
                self.marks.set(at, (taken, self.marks.get(at).1.ended()));
                continue;
            };
            let turn = (taken + u64::from(item.value.is_ok()), at);
            match self.order.back() {
                Some(&last) if last > turn => {
                    self.order.insert(self.order.partition_point(|&other| other < turn), turn)
                }
                _ => self.order.push_back(turn),
            }
            item.mark = self.marks.set(at, (turn.0, std::mem::take(&mut item.mark)));
            return Poll::Ready(Some(Ok(item)));
        }
        Poll::Ready(None)
    }
}
