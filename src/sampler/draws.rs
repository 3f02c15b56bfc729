//! What all samplers share: a position that is a plain count.

use std::ops::Range;
use std::task::{Context, Poll};

use crate::error::{Error, Result};
use crate::origin::Trace;
use crate::pipeline::mark::{Mark, Marked};
use crate::pipeline::plan::Stage;
use crate::pipeline::run::Start;
use crate::stream::flow::{BULK, Flow, Polled};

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

/// A range of draws. `draw` is given some of their numbers, in order, twice over. It turns the
/// first copies into indices, and the second into occurrences.
pub(super) struct Draws<F> {
    draw: F,
    epoch: u64,
    /// The numbers still to give.
    numbers: Range<usize>,
    /// The part of the two arrays that is still to give.
    ready: Range<usize>,
    indices: [usize; BULK],
    occurrences: [usize; BULK],
}

impl<F: FnMut(&mut [usize], &mut [usize])> Draws<F> {
    pub fn new(epoch: u64, numbers: Range<usize>, draw: F) -> Self {
        Self { draw, epoch, numbers, ready: 0..0, indices: [0; BULK], occurrences: [0; BULK] }
    }

    /// Gives between 1 and `most` draws, or none at the end.
    #[inline]
    fn take(&mut self, most: usize) -> impl ExactSizeIterator<Item = Marked<usize>> {
        if self.ready.is_empty() {
            self.draw_more();
        }
        let (count, first, epoch) = (most.min(self.ready.len()), self.numbers.start, self.epoch);
        let taken = self.ready.start..self.ready.start + count;
        (self.ready.start, self.numbers.start) = (taken.end, first + count);
        let draws = self.indices[taken.clone()].iter().zip(&self.occurrences[taken]).enumerate();
        draws.map(move |(at, (&index, &occurrence))| drawn(epoch, first + at, (index, occurrence)))
    }

    #[inline(never)]
    fn draw_more(&mut self) {
        let count = BULK.min(self.numbers.len());
        self.indices = std::array::from_fn(|at| self.numbers.start.wrapping_add(at));
        (self.occurrences, self.ready) = (self.indices, 0..count);
        (self.draw)(&mut self.indices[..count], &mut self.occurrences[..count]);
    }
}

impl<F: FnMut(&mut [usize], &mut [usize])> Flow for Draws<F> {
    type Item = Marked<usize>;

    #[inline]
    fn poll_item(&mut self, _cx: &mut Context<'_>) -> Polled<Marked<usize>> {
        Poll::Ready(self.take(1).next().map(Ok))
    }

    #[inline]
    fn poll_many(
        &mut self,
        _cx: &mut Context<'_>,
        out: &mut Vec<Marked<usize>>,
        most: usize,
    ) -> Polled<()> {
        let draws = self.take(most);
        let more = (draws.len() > 0).then_some(Ok(()));
        out.extend(draws);
        Poll::Ready(more)
    }
}
