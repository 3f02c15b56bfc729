//! What all samplers share: a position that is a plain count.

use std::task::{Context, Poll};

use crate::error::{Error, Result};
use crate::origin::Trace;
use crate::pipeline::mark::{Mark, Marked};
use crate::pipeline::plan::Stage;
use crate::pipeline::run::Start;
use crate::stream::flow::{Flow, Polled};

/// Draws are worked out this many at a time, so that the processor can overlap them.
const BLOCK: usize = 64;

pub(super) fn stage(name: &'static str, arguments: impl std::fmt::Display) -> Stage {
    Stage { unit: "index", ..Stage::tagged(name, arguments).drawing(name) }
}

/// The number of the first draw to make.
pub(super) fn first_draw(start: &mut Start, len: usize) -> Result<usize> {
    let first = start.take_state::<usize>()?.unwrap_or(0);
    if first > len {
        return Err(Error::checkpoint(format!("the checkpoint is at draw {first} of only {len}")));
    }
    Ok(first)
}

/// Draw number `number`, which is `index`. `occurrence` tells repeats of one index apart.
#[inline]
pub(super) fn drawn(
    epoch: u64,
    number: usize,
    (index, occurrence): (usize, usize),
) -> Marked<usize> {
    Marked {
        value: Ok(index),
        mark: Mark { anchor: None, offset: number as u64 + 1 },
        trace: Trace { occurrence: occurrence as u32, ..Trace::new(epoch, index as u64) },
    }
}

/// Calls `draw` for each number in a range, in order, for an index and its occurrence.
pub(super) struct Draws<F> {
    draw: F,
    epoch: u64,
    first: usize,
    next: usize,
    len: usize,
    block: [(usize, usize); BLOCK],
}

impl<F: FnMut(usize) -> (usize, usize)> Draws<F> {
    pub fn new(epoch: u64, first: usize, len: usize, draw: F) -> Self {
        Self { draw, epoch, first, next: first, len, block: [(0, 0); BLOCK] }
    }

    #[inline(never)]
    fn draw_block(&mut self) {
        for (slot, number) in self.block.iter_mut().zip(self.next..self.len) {
            *slot = (self.draw)(number);
        }
    }
}

impl<F: FnMut(usize) -> (usize, usize)> Flow for Draws<F> {
    type Item = Marked<usize>;

    #[inline]
    fn poll_item(&mut self, _cx: &mut Context<'_>) -> Polled<Marked<usize>> {
        if self.next == self.len {
            return Poll::Ready(None);
        }
        let (number, slot) = (self.next, (self.next - self.first) % BLOCK);
        if slot == 0 {
            self.draw_block();
        }
        self.next += 1;
        Poll::Ready(Some(Ok(drawn(self.epoch, number, self.block[slot]))))
    }
}
