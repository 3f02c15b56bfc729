//! Stages that count the items that pass.

use std::convert::identity;
use std::task::{Context, Poll, ready};

use crate::error::{Error, ErrorKind};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{Drops, FEW, each};
use crate::pipeline::checkpoint::State;
use crate::pipeline::plan::{Length, Pace, StageInfo};
use crate::pipeline::run::{Layer, Marked, Opening, Start, take_state};
use crate::stream::flow::{Flow, Operator, Polled};

pub(super) fn take<T: Send + 'static>(input: Pipeline<T>, n: u64) -> Pipeline<T> {
    let length = move |length: Length| length.min(Length::Exactly(n));
    input.then(StageInfo::ordered("take", "").paced(Pace::Even), length, move |start| {
        let taken = take_state!(start, State::Count(taken) => taken).unwrap_or(0);
        Ok(Take {
            limit: n,
            taken,
            counts_bad: start.handle.counts_bad(),
            layer: Layer::new(State::Count),
        })
    })
}

pub(super) fn skip<T: Send + 'static>(input: Pipeline<T>, n: u64) -> Pipeline<T> {
    let length = move |length: Length| length.map(|len| Some(len.saturating_sub(n)));
    input.then(StageInfo::ordered("skip", n).paced(Pace::Even), length, move |start| {
        // Any position but the start is that of an item that came after the first `n`.
        let is_start = start.position.is_empty() && start.opening == Opening::Data;
        let (mut left, counts_bad) = (if is_start { n } else { 0 }, start.handle.counts_bad());
        Ok(each(start, move |item: Marked<T>, Start { handle, .. }| {
            let Some(after) = left.checked_sub(1) else { return Ok(Some(item)) };
            if counts_bad || item.value.is_ok() {
                left = after;
            }
            handle.counters().dropped.add(1);
            Ok(None)
        }))
    })
}

pub(super) fn enumerate<T: Send + 'static>(input: Pipeline<T>) -> Pipeline<(u64, T)> {
    input.then(StageInfo::ordered("enumerate", "").paced(Pace::Even), identity, |start| {
        let first = if let Opening::Fillers { steps, .. } = start.opening { steps } else { 0 };
        let mut next = take_state!(start, State::Count(next) => next).unwrap_or(first);
        let (mut layer, counts_bad) = (Layer::new(State::Count), start.handle.counts_bad());
        Ok(each(start, move |Marked { value, mut mark, trace, extra }: Marked<T>, _| {
            let value = value.map(|value| (next, value));
            next += u64::from(counts_bad || value.is_ok());
            layer.counting(&mut mark, next);
            Ok(Some(Marked { value, mark, trace, extra }))
        }))
    })
}

pub(super) fn skip_errors<T: Send + 'static>(input: Pipeline<T>, budget: u64) -> Pipeline<T> {
    input.then(StageInfo::tagged("skip_errors", "").paced(Pace::Skips), identity, move |start| {
        let mut skipped = take_state!(start, State::Skipped(skipped) => skipped).unwrap_or(0);
        let (mut layer, mut drops) = (Layer::new(State::Skipped), Drops::new(start, FEW));
        start.handle.counters().skipped.add(skipped);
        Ok(each(start, move |mut item: Marked<T>, Start { handle, .. }| match item.value {
            Ok(_) => {
                drops.reset();
                layer.steady(&mut item.mark, skipped);
                Ok(Some(item))
            }
            Err(bad) if skipped < budget => {
                if let Err(nothing) = drops.add(&item.trace, handle) {
                    return Err(Error::setup(bad).context(format_args!("{nothing}; the last")));
                }
                skipped += 1;
                handle.counters().skipped.add(1);
                Ok(None)
            }
            Err(last) => Err(Error::new(ErrorKind::TooManyErrors, last)
                .context(format_args!("more bad records than the budget of {budget}; the last"))),
        }))
    })
}

struct Take {
    limit: u64,
    taken: u64,
    counts_bad: bool,
    layer: Layer,
}

impl<T> Operator<Marked<T>> for Take {
    type Out = Marked<T>;

    #[inline]
    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
    ) -> Polled<Marked<T>> {
        if self.taken >= self.limit {
            return Poll::Ready(None);
        }
        Poll::Ready(ready!(input.poll_item(cx)?).map(|mut item| {
            self.taken += u64::from(self.counts_bad || item.value.is_ok());
            self.layer.counting(&mut item.mark, self.taken);
            Ok(item)
        }))
    }
}
