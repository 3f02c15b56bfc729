//! What `par_map` and `map_async` share: feeding workers, and collecting their results in order.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::board::{Board, Chunk};
use super::flow::{Ending, Flow, Operator, Polled, hint_plus};
use super::limits::Depth;
use crate::error::Error;

/// The workers of a stage.
pub(crate) trait Crew: Send {
    /// How many items to hand over at a time, when `depth` may be in flight.
    fn chunk_size(&self, depth: usize) -> usize;

    /// Starts a worker, which takes chunks from the board until there are none.
    fn hire(&mut self);
}

pub(crate) struct Parallel<T, U> {
    board: Arc<Board<T, U>>,
    crew: Box<dyn Crew>,
    depth: Depth,
    chunk_size: usize,
    /// Items taken from the input, and items put out.
    taken: u64,
    given: u64,
    input: Ending,
    /// The input had nothing when last asked, so asking again for each output would be wasted.
    starved: bool,
    outputs: std::vec::IntoIter<U>,
    /// What follows `outputs`.
    failure: Option<Error>,
}

impl<T, U> Parallel<T, U> {
    pub fn new(board: Arc<Board<T, U>>, crew: impl Crew + 'static, depth: Depth) -> Self {
        Self {
            board,
            chunk_size: crew.chunk_size(depth.get()),
            crew: Box::new(crew),
            depth,
            taken: 0,
            given: 0,
            input: Ending::default(),
            starved: false,
            outputs: Vec::new().into_iter(),
            failure: None,
        }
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

impl<T, U> Operator<T> for Parallel<T, U> {
    type Out = U;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) -> Polled<U> {
        while self.outputs.len() == 0 {
            if let Some(failure) = self.failure.take() {
                return Poll::Ready(Some(Err(failure)));
            }
            self.fill(input, cx);
            if self.in_flight() == 0 {
                return self.input.report();
            }
            let done = ready!(self.board.poll_done(self.given, cx));
            (self.outputs, self.failure) = (done.items.into_iter(), done.failure);
        }
        self.given += 1;
        self.depth.tick();
        if !self.starved && self.has_room() {
            self.fill(input, cx);
        }
        Poll::Ready(self.outputs.next().map(Ok))
    }

    #[inline(never)]
    fn fill(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) {
        self.chunk_size = self.crew.chunk_size(self.depth.get());
        self.starved = !self.input.is_open();
        while !self.starved && self.has_room() {
            let mut items = Vec::new();
            while items.len() < self.chunk_size {
                let Some(item) = self.input.sift(input.poll_item(cx)) else {
                    self.starved = true;
                    break;
                };
                if items.is_empty() {
                    items.reserve_exact(self.chunk_size.min(1024));
                }
                items.push(item);
            }
            if items.is_empty() {
                break;
            }
            let first = self.taken;
            self.taken += items.len() as u64;
            if self.board.post(Chunk { first, items: items.into() }, self.chunk_size) {
                self.crew.hire();
            }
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
