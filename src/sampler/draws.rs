//! What all samplers share: a position that is a plain count.

use std::iter::StepBy;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::error::{Error, Result, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::State;
use crate::pipeline::plan::{Length, StageInfo};
use crate::pipeline::run::{Mark, Marked, Start, take_state};
use crate::random::rng::SeededRng;
use crate::stream::flow::{BULK, Flow, Polled};

pub(super) fn stage(name: &'static str, arguments: impl std::fmt::Display) -> StageInfo {
    StageInfo::tagged(name, arguments).drawing(name).with(|it| it.report.unit = Some("index"))
}

/// A sampler whose draws each take the same number of random `words`, so that any can be sought.
pub(super) fn independent(
    stage: StageInfo,
    length: Length,
    words: u128,
    draw: impl Fn(&mut SeededRng) -> usize + Send + Sync + 'static,
) -> Pipeline<usize> {
    let len = if let Length::Exactly(len) = length { len as usize } else { usize::MAX };
    let draw = Arc::new(draw);
    Pipeline::source(stage, length, move |mut start| {
        let (draw, mut rng, mut next) = (draw.clone(), start.shared_key().rng(0), 0);
        Ok(Draws::new(start.epoch, numbers(&mut start, len)?, move |numbers, _| {
            for number in numbers {
                if *number != next {
                    rng.seek(*number as u128 * words);
                }
                (next, *number) = (*number + 1, draw(&mut rng));
            }
        }))
    })
}

/// The numbers from 0 on, for a source that computes each item from its origin.
pub(crate) fn counting(stage: StageInfo) -> Pipeline<usize> {
    Pipeline::source(stage, Length::Endless, |mut start| {
        Ok(Draws::new(start.epoch, numbers(&mut start, usize::MAX)?, |_, _| {}))
    })
}

/// The numbers of the draws that this lane has still to make.
pub(super) fn numbers(start: &mut Start, len: usize) -> Result<StepBy<Range<usize>>> {
    let first = match take_state!(start, State::Sampler(made) => made as usize) {
        Some(made) if made > len => {
            return Err(Error::checkpoint(format!(
                "the checkpoint is at draw {made} of only {len}"
            )));
        }
        Some(made) => made.saturating_add(start.lane.count - 1),
        None => start.lane.first_of(len, start.epoch),
    };
    Ok((first..len).step_by(start.lane.count))
}

/// Draw number `number`, which is `index`. `occurrence` tells repeats of one index apart.
#[inline]
pub(super) fn drawn(
    epoch: u64,
    number: usize,
    (index, occurrence): (usize, usize),
) -> Marked<usize> {
    let trace = Trace { occurrence: occurrence as u32, ..Trace::new(epoch, index as u64) };
    Marked::new(Ok(index), Mark { anchor: None, offset: number as u64 + 1 }, trace)
}

/// A range of draws. `draw` is given some of their numbers, in order, twice over. It turns the
/// first copies into indices, and the second into occurrences.
pub(super) struct Draws<F> {
    draw: F,
    epoch: u64,
    /// The numbers still to draw.
    later: StepBy<Range<usize>>,
    /// The part of `draws` that is still to give.
    ready: Range<usize>,
    /// Each one's number, index and occurrence. Side by side, they take one line of cache.
    draws: [[usize; 3]; BULK],
}

impl<F: FnMut(&mut [usize], &mut [usize])> Draws<F> {
    pub fn new(epoch: u64, later: StepBy<Range<usize>>, draw: F) -> Self {
        Self { draw, epoch, later, ready: 0..0, draws: [[0; 3]; BULK] }
    }

    /// Gives between 1 and `most` draws, or none at the end.
    #[inline]
    fn take(&mut self, most: usize) -> impl ExactSizeIterator<Item = Marked<usize>> {
        if self.ready.is_empty() {
            self.draw_more();
        }
        let (taken, epoch) =
            (self.ready.start..self.ready.end.min(self.ready.start + most), self.epoch);
        self.ready.start = taken.end;
        let draws = self.draws[taken].iter();
        draws.map(move |&[number, index, occurrence]| drawn(epoch, number, (index, occurrence)))
    }

    #[inline(never)]
    fn draw_more(&mut self) {
        let (count, mut numbers) = (BULK.min(self.later.len()), [0; BULK]);
        numbers.iter_mut().zip(&mut self.later).for_each(|(slot, number)| *slot = number);
        let (mut indices, mut occurrences) = (numbers, numbers);
        (self.draw)(&mut indices[..count], &mut occurrences[..count]);
        self.draws = std::array::from_fn(|at| [numbers[at], indices[at], occurrences[at]]);
        self.ready = 0..count;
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
