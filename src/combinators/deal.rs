//! `deal`: whole items to the ranks in turn.

use std::task::{Context, Poll, ready};

use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::State;
use crate::pipeline::plan::{EarlyOrigins, End, Fillers, Split, StageInfo};
use crate::pipeline::ranks::Tail;
use crate::pipeline::run::{Mark, Marked, StageHandle, take_state};
use crate::stream::flow::{Flow, Operator, Polled};

pub(super) fn deal<T: Send + 'static>(input: Pipeline<T>, tail: Tail) -> Pipeline<T> {
    let end = if tail == Tail::Uneven { End::Uneven } else { End::Together };
    let split = Split { lanes: None, batch: None, end };
    let stage = StageInfo::tagged("deal", tail.tag()).splitting(split, input.stages());
    let (stage, origins) = stage.padding::<T>(tail, Fillers::AddsItems, input.stages());
    let before = input.plan.length.clone();
    let dealt = input.then(stage, std::convert::identity, move |start| {
        Ok(Deal {
            replay: take_state!(start, State::Deal { errors } => errors).unwrap_or(0),
            before: start.mark(),
            handle: start.handle.clone(),
            tail,
            origins,
            errors: 0,
            seen: 0,
            held: Vec::new(),
            last: Mark::default(),
        })
    });
    dealt.with_length(move |share| {
        let (rank, world) = (share.replica.rank(), share.replica.world_size() as u64);
        before(share).map(|len| {
            Some(len / world + u64::from(tail.pick((len % world) as usize, rank).is_some()))
        })
    })
}

/// Its place is the start of a round, and the number of bad records given from there on.
struct Deal<T> {
    handle: StageHandle,
    tail: Tail,
    origins: EarlyOrigins,
    before: Mark,
    errors: u64,
    /// Bad records that were delivered before a resume.
    replay: u64,
    /// The good items of this round so far, and the mark of the last.
    seen: usize,
    last: Mark,
    /// This rank's item, after those that could stand in for it.
    held: Vec<Marked<T>>,
}

impl<T: 'static> Deal<T> {
    /// Ends the round with this rank's item, so that all ranks have the same mark.
    fn give(&mut self, mut item: Marked<T>) -> Polled<Marked<T>> {
        // On fewer ranks than before, a round can end before the bad records that were given.
        (self.seen, self.errors, self.replay) = (0, 0, self.replay.saturating_sub(self.errors));
        self.held.clear();
        self.before = std::mem::take(&mut self.last);
        item.mark = self.before.clone().then(State::Deal { errors: self.replay });
        Poll::Ready(Some(Ok(item)))
    }

    fn finish(&mut self) -> Polled<Marked<T>> {
        let left = std::mem::take(&mut self.seen);
        if self.tail == Tail::Drop {
            self.handle.counters().dropped.add(left as u64);
        }
        let Some((at, is_filler)) = self.tail.pick(left, self.handle.run.replica.rank()) else {
            return Poll::Ready(None);
        };
        let mut item = self.held.swap_remove(if is_filler { at } else { self.held.len() - 1 });
        if is_filler {
            self.handle.counters().fillers.add(1);
            item.traces().for_each(|trace| trace.filler = true);
            item.value.iter_mut().for_each(|filler| self.origins.mark_filler(filler));
        }
        self.last = std::mem::take(&mut self.last).ended();
        self.give(item)
    }
}

impl<T: 'static> Operator<Marked<T>> for Deal<T> {
    type Out = Marked<T>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
    ) -> Polled<Marked<T>> {
        let (rank, world) = (self.handle.run.replica.rank(), self.handle.run.replica.world_size());
        while let Some(mut item) = ready!(input.poll_item(cx)?) {
            self.last = std::mem::take(&mut item.mark);
            if item.value.is_err() {
                self.errors += 1;
                if self.errors > self.replay {
                    let own = self.before.clone().then(State::Deal { errors: self.errors });
                    item.mark = own.reaching(self.last.clone());
                    return Poll::Ready(Some(Ok(item)));
                }
                continue;
            }
            if self.seen == rank || (self.seen < rank && self.tail == Tail::Pad) {
                self.held.push(item);
            }
            self.seen += 1;
            if self.seen == world {
                let own = self.held.pop().expect("a whole round has an item for each rank");
                return self.give(own);
            }
        }
        self.finish()
    }
}
