//! The wrapper around every open stage.

use std::task::{Context, Poll, ready};

use super::handle::StageHandle;
use crate::error::{Error, catch_panic};
use crate::stats::counters::ItemCount;
use crate::stats::gauge::{Levels, Meter};
use crate::stream::flow::{CoopBudget, Flow, Polled};

/// Counts a stage's items, names it in its failures, and drops it as soon as it has ended.
pub(crate) struct Metered<F> {
    flow: Option<F>,
    /// A panic that came while nobody was asking for an item.
    failure: Option<Error>,
    handle: StageHandle,
    count: ItemCount,
    coop: CoopBudget,
    is_awaited: bool,
    meter: Meter,
}

impl<F> Metered<F> {
    pub fn new(flow: F, handle: StageHandle) -> Self {
        let count = handle.counters().items.writer();
        let (coop, meter) = (CoopBudget::default(), Meter::new(handle.counters().clone()));
        Self { flow: Some(flow), failure: None, handle, count, coop, is_awaited: false, meter }
    }

    #[inline]
    fn set_awaited(&mut self, is_awaited: bool) {
        if self.is_awaited != is_awaited {
            self.is_awaited = is_awaited;
            self.meter.set(Levels { awaited: f64::from(is_awaited), ..Levels::default() });
        }
    }

    #[cold]
    fn end<T>(&mut self, failure: Option<Error>) -> Polled<T> {
        self.flow = None;
        self.set_awaited(false);
        Poll::Ready(failure.map(|failure| Err(failure.in_stage(self.handle.name()))))
    }

    /// Polls the stage, unless it has ended or must wait its turn.
    #[inline]
    fn poll<R>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut F, &mut Context<'_>) -> Polled<R>,
    ) -> Polled<R> {
        let Some(flow) = &mut self.flow else {
            let failure = self.failure.take();
            return self.end(failure);
        };
        if self.handle.run.is_closed() {
            return Poll::Pending;
        }
        ready!(self.coop.poll(cx));
        match catch_panic(|| poll(flow, cx)) {
            Ok(Poll::Ready(Some(Ok(item)))) => {
                self.set_awaited(false);
                Poll::Ready(Some(Ok(item)))
            }
            Ok(Poll::Pending) => {
                self.set_awaited(true);
                Poll::Pending
            }
            Ok(Poll::Ready(None)) => self.end(None),
            Ok(Poll::Ready(Some(Err(failure)))) | Err(failure) => self.end(Some(failure)),
        }
    }
}

impl<F: Flow> Flow for Metered<F> {
    type Item = F::Item;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<F::Item> {
        let polled = self.poll(cx, F::poll_item);
        if matches!(polled, Poll::Ready(Some(Ok(_)))) {
            self.count.add(1);
        }
        polled
    }

    fn poll_many(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Vec<F::Item>,
        most: usize,
    ) -> Polled<()> {
        let before = out.len();
        let polled = self.poll(cx, |flow, cx| flow.poll_many(cx, out, most));
        self.count.add(out.len() - before);
        self.coop.owe(out.len() - before);
        polled
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        let Some(flow) = &mut self.flow else { return };
        if let Err(panic) = catch_panic(|| flow.advance(cx)) {
            (self.flow, self.failure) = (None, Some(panic));
            cx.waker().wake_by_ref();
        }
    }
}
