//! `deal`: whole items to the ranks in turn.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use super::again::mark_filler;
use super::rounds::{OpenLane, Rounds};
use super::slots::Turns;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::State;
use crate::pipeline::plan::{EarlyOrigins, End, Fillers, Split, StageInfo};
use crate::pipeline::ranks::Tail;
use crate::pipeline::run::{Mark, Marked, StageHandle, take_state};
use crate::stream::flow::{Flow, Polled};

pub(crate) fn deal<T: Send + 'static>(input: Pipeline<T>, tail: Tail) -> Pipeline<T> {
    let end = if tail == Tail::Uneven { End::Uneven } else { End::Together };
    let split = Split { lanes: None, batch: None, end };
    let stage = StageInfo::tagged("deal", tail.tag()).splitting(split, input.stages());
    let (stage, origins) = stage.padding::<T>(tail, Fillers::AddsItems, input.stages());
    let before = input.plan.length.clone();
    let dealt = input.wrap(stage, std::convert::identity, move |mut start, input| {
        let replay = take_state!(start, State::Deal { errors } => errors).unwrap_or(0);
        let (before, replica) = (start.mark(), start.handle.run.replica);
        let mut lane = OpenLane::new(0, input.open(start.input(0))?, 0, before.clone());
        // In the last round, any item before the rank's own can be its filler.
        let rank = replica.rank() as u64;
        lane.own = if tail == Tail::Pad { 0 } else { rank }..rank + 1;
        Ok(Deal {
            rounds: Rounds::new(vec![lane], replica.world_size() as u64),
            handle: start.handle,
            tail,
            origins,
            before,
            errors: 0,
            replay,
            held: Vec::new(),
            bad: VecDeque::new(),
        })
    });
    dealt.with_length(move |share| {
        let world = share.replica.world_size() as u64;
        before(share).map(|len| {
            let last = Turns::new(share.replica, (len % world) as usize, tail).last;
            Some(len / world + u64::from(last.is_some()))
        })
    })
}

/// Its place is the start of a round, and the number of bad records given from there on.
struct Deal<T> {
    rounds: Rounds<T>,
    handle: StageHandle,
    tail: Tail,
    origins: EarlyOrigins,
    before: Mark,
    errors: u64,
    /// Bad records that were delivered before a resume.
    replay: u64,
    /// This rank's item, after those that could stand in for it.
    held: Vec<Marked<T>>,
    bad: VecDeque<Marked<T>>,
}

impl<T: Send + 'static> Deal<T> {
    fn sort_arrivals(&mut self) {
        for mut item in self.rounds.arrivals.drain(..) {
            if item.value.is_ok() {
                self.held.push(item);
                continue;
            }
            self.errors += 1;
            if self.errors > self.replay {
                let own = self.before.clone().then(State::Deal { errors: self.errors });
                item.mark = own.reaching(item.mark);
                self.bad.push_back(item);
            }
        }
    }

    /// This rank's item of the round that is over. All ranks give it the same mark.
    fn end_round(&mut self) -> Option<Marked<T>> {
        let lane = &self.rounds.lanes[0];
        let turns = Turns::new(self.handle.run.replica, lane.filled as usize, self.tail);
        if turns.dropped > 0 {
            self.handle.counters().dropped.add(turns.dropped as u64);
            return None;
        }
        self.before = lane.place().mark;
        self.held.truncate(turns.last.filter(|_| turns.is_padded).map_or(usize::MAX, |at| at + 1));
        let mut item = self.held.pop()?;
        if turns.is_padded {
            self.handle.counters().fillers.add(1);
            mark_filler(&mut item, self.origins);
        }
        self.held.clear();
        self.rounds.begin_next();
        // On fewer ranks than before, a round can end before the bad records that were given.
        (self.errors, self.replay) = (0, self.replay.saturating_sub(self.errors));
        item.mark = self.before.clone().then(State::Deal { errors: self.replay });
        Some(item)
    }
}

impl<T: Send + 'static> Flow for Deal<T> {
    type Item = Marked<T>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        while self.bad.is_empty() {
            match ready!(self.rounds.poll_lane(cx))? {
                Some(_) => self.sort_arrivals(),
                None => return Poll::Ready(self.end_round().map(Ok)),
            }
        }
        Poll::Ready(self.bad.pop_front().map(Ok))
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.rounds.advance(cx);
    }
}
