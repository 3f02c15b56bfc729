//! The wrapper around every open stage.

use std::task::{Context, Poll, ready};

use super::run::Site;
use crate::counters::ItemCount;
use crate::error::{Error, catch_panic};
use crate::stream::flow::{Courtesy, Flow, Polled};

/// Counts a stage's items, names it in its failures, and drops it as soon as it has ended.
pub(crate) struct Metered<F> {
    flow: Option<F>,
    /// A panic that came while nobody was asking for an item.
    failure: Option<Error>,
    site: Site,
    count: ItemCount,
    courtesy: Courtesy,
}

impl<F> Metered<F> {
    pub fn new(flow: F, site: Site) -> Self {
        let count = ItemCount::new(site.counters().clone());
        Self { flow: Some(flow), failure: None, site, count, courtesy: Courtesy::default() }
    }

    #[cold]
    fn end<T>(&mut self, failure: Option<Error>) -> Polled<T> {
        self.flow = None;
        Poll::Ready(failure.map(|failure| Err(failure.in_stage(self.site.name()))))
    }
}

impl<F: Flow> Flow for Metered<F> {
    type Item = F::Item;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<F::Item> {
        let Some(flow) = &mut self.flow else {
            let failure = self.failure.take();
            return self.end(failure);
        };
        // The pipeline was dropped, and this task is about to be.
        if self.site.run.cpu.is_closed() {
            return Poll::Pending;
        }
        ready!(self.courtesy.poll(cx));
        match catch_panic(|| flow.poll_item(cx)) {
            Ok(Poll::Ready(Some(Ok(item)))) => {
                self.count.add_one();
                Poll::Ready(Some(Ok(item)))
            }
            Ok(Poll::Pending) => Poll::Pending,
            Ok(Poll::Ready(None)) => self.end(None),
            Ok(Poll::Ready(Some(Err(failure)))) | Err(failure) => self.end(Some(failure)),
        }
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        let Some(flow) = &mut self.flow else { return };
        if let Err(panic) = catch_panic(|| flow.advance(cx)) {
            (self.flow, self.failure) = (None, Some(panic));
            cx.waker().wake_by_ref();
        }
    }
}
