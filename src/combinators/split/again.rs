//! The items of all lanes once more, to be used as fillers.

use std::ops::Range;
use std::task::{Context, Poll, ready};

use crate::pipeline::plan::EarlyOrigins;
use crate::pipeline::ranks::Lane;
use crate::pipeline::run::{Marked, Opener, Opening, Start};
use crate::stream::flow::{BoxFlow, Flow, Polled};

/// The good items of one lane after another, each from its start, after `change`.
pub(super) struct Again<T, F> {
    start: Start,
    input: Opener<T>,
    /// The lanes that are left. Their numbers wrap around.
    lanes: Range<usize>,
    count: usize,
    current: Option<BoxFlow<Marked<T>>>,
    change: F,
}

impl<T: Send + 'static, F> Again<T, F> {
    /// For the input of the split at `start`, from lane `first` of `count` on.
    pub fn new(start: &Start, input: &Opener<T>, first: usize, count: usize, change: F) -> Self {
        let start =
            Start { opening: Opening::Data, is_for_fillers: true, ..start.without_position() };
        let (input, lanes) = (input.clone(), first..first + count);
        Self { start, input, lanes, count, current: None, change }
    }
}

impl<T: Send + 'static, U, F: FnMut(Marked<T>) -> U> Flow for Again<T, F> {
    type Item = U;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<U> {
        loop {
            let Some(current) = &mut self.current else {
                let Some(index) = self.lanes.next() else { return Poll::Ready(None) };
                let lane = Lane { index: index % self.count, count: self.count };
                self.current = Some(self.input.open(Start { lane, ..self.start.input(0) })?);
                continue;
            };
            match ready!(current.poll_item(cx)?) {
                Some(item) if item.value.is_ok() => {
                    return Poll::Ready(Some(Ok((self.change)(item))));
                }
                Some(_reported_before) => {}
                None => self.current = None,
            }
        }
    }
}

/// Says in every origin of `item` that it is a repeat.
pub(super) fn mark_filler<T: 'static>(item: &mut Marked<T>, origins: EarlyOrigins) {
    item.traces().for_each(|trace| trace.filler = true);
    item.value.iter_mut().for_each(|filler| origins.mark_filler(filler));
}
