//! What `par_map` and `map_async` share: feeding workers, and collecting their results in order.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::board::{Board, Chunk, Supply};
use super::flow::{Ending, Flow, Operator, Polled, hint_plus, ready_or_end};
use super::limits::Depth;
use crate::error::Error;

/// Records that are large and yet quick to parse would otherwise fill a deep buffer.
const BYTES_A_WORKER: usize = 1 << 20;

/// The workers of a stage.
pub(crate) trait Crew: Send {
    /// How many items to hand over at a time, when `depth` may be in flight.
    fn chunk_size(&self, depth: usize) -> usize;

    /// The most items that it is worth holding.
    fn most(&self) -> usize {
        usize::MAX
    }

    /// Starts a worker, which takes chunks from the board until there are none.
    fn hire(&mut self);

    /// The stage is awaited. Takes on more workers if that would help, and says how deep it should
    /// be, or 0.
    fn hurry(&mut self, depth: usize, is_full: bool) -> usize;
}

pub(crate) struct Parallel<T, U> {
    board: Arc<Board<T, U>>,
    crew: Box<dyn Crew>,
    depth: Depth,
    /// The size of an input, where that is known.
    weigh: Option<fn(&T) -> usize>,
    chunk_size: usize,
    /// Items taken from the input, and items put out.
    taken: u64,
    given: u64,
    input: Ending,
    /// The input had nothing when last asked, so asking again for each output would be wasted.
    starved: bool,
    /// What the board was last told, if it has a meter.
    is_measured: bool,
    noted: Option<Supply>,
    outputs: std::vec::IntoIter<U>,
    /// What follows `outputs`.
    failure: Option<Error>,
}

impl<T, U> Parallel<T, U> {
    pub fn new(board: Arc<Board<T, U>>, crew: impl Crew + 'static, depth: Depth) -> Self {
        Self {
            is_measured: board.is_measured(),
            noted: None,
            board,
            chunk_size: crew.chunk_size(depth.get()),
            crew: Box::new(crew),
            depth,
            weigh: None,
            taken: 0,
            given: 0,
            input: Ending::default(),
            starved: false,
            outputs: Vec::new().into_iter(),
            failure: None,
        }
    }

    /// Keeps the depth to about [`BYTES_A_WORKER`], unless the user has set it.
    pub fn weighing(mut self, weigh: Option<fn(&T) -> usize>) -> Self {
        self.weigh = weigh;
        self
    }

    #[inline]
    fn in_flight(&self) -> usize {
        (self.taken - self.given) as usize
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.in_flight().saturating_add(self.chunk_size) <= self.depth.get()
    }
}

impl<T, U> Parallel<T, U> {
    /// Waits until `outputs` has some.
    #[inline]
    fn poll_outputs(
        &mut self,
        input: &mut impl Flow<Item = T>,
        cx: &mut Context<'_>,
    ) -> Polled<()> {
        while self.outputs.len() == 0 {
            if let Some(failure) = self.failure.take() {
                return Poll::Ready(Some(Err(failure)));
            }
            self.fill(input, cx);
            if self.in_flight() == 0 {
                return self.input.report();
            }
            let Poll::Ready(done) = self.board.poll_done(self.given, cx) else {
                let wanted = self.crew.hurry(self.depth.get(), !self.starved);
                if self.depth.deepen(wanted) {
                    continue;
                }
                return Poll::Pending;
            };
            (self.outputs, self.failure) = (done.items.into_iter(), done.failure);
        }
        Poll::Ready(Some(Ok(())))
    }

    /// Takes in new input for the room that `count` outputs leave.
    #[inline]
    fn release(&mut self, count: usize, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) {
        self.given += count as u64;
        self.depth.tick(count);
        if !self.starved && self.has_room() {
            self.fill(input, cx);
        }
    }
}

impl<T, U> Operator<T> for Parallel<T, U> {
    type Out = U;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) -> Polled<U> {
        ready_or_end!(self.poll_outputs(input, cx));
        self.release(1, input, cx);
        Poll::Ready(self.outputs.next().map(Ok))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = T>,
        cx: &mut Context<'_>,
        out: &mut Vec<U>,
        most: usize,
    ) -> Polled<()> {
        ready_or_end!(self.poll_outputs(input, cx));
        let count = most.min(self.outputs.len());
        out.extend(self.outputs.by_ref().take(count));
        self.release(count, input, cx);
        Poll::Ready(Some(Ok(())))
    }

    #[inline(never)]
    fn fill(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) {
        self.depth.hold_to(self.crew.most());
        self.chunk_size = self.crew.chunk_size(self.depth.get());
        self.starved = !self.input.is_open();
        let before = self.taken;
        while !self.starved && self.has_room() {
            // Room for a whole chunk is only made once there is an item for it.
            let mut items = Vec::new();
            self.starved = !self.input.gather(input, cx, &mut items, 1);
            if !self.starved {
                items.reserve_exact(self.chunk_size.min(1024) - 1);
                self.starved = !self.input.gather(input, cx, &mut items, self.chunk_size);
            }
            if items.is_empty() {
                break;
            }
            if let Some(weigh) = self.weigh {
                let usual = items.iter().map(weigh).sum::<usize>() / items.len();
                self.depth
                    .hold_to(BYTES_A_WORKER.saturating_mul(self.board.workers()) / usual.max(1));
                self.chunk_size = self.crew.chunk_size(self.depth.get());
            }
            let first = self.taken;
            self.taken += items.len() as u64;
            if self.board.post(Chunk { first, items: items.into() }, self.chunk_size) {
                self.crew.hire();
            }
        }
        let fill = self.in_flight() as f64 / self.depth.get() as f64;
        let supply = Supply { is_starved: self.starved && self.input.is_open(), fill };
        if self.is_measured && (self.noted != Some(supply) || self.taken > before) {
            self.board.note(supply);
            self.noted = Some(supply);
        }
    }

    fn size_hint(&self, input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        hint_plus(input, self.in_flight())
    }
}

impl<T, U> Drop for Parallel<T, U> {
    fn drop(&mut self) {
        self.board.cancel();
    }
}
