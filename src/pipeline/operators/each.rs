//! The operator for stages that handle one item at a time, on the polling task.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::error::Result;
use crate::pipeline::run::handle::Start;
use crate::pipeline::run::mark::Marked;
use crate::pipeline::run::shared::Run;
use crate::stream::flow::{Flow, Operator, Polled};

/// Whether a stage may take many such inputs at once. Its caller has room for as many outputs, but
/// inputs that own memory may be far larger.
pub(crate) const fn is_light<T>() -> bool {
    !std::mem::needs_drop::<T>() && size_of::<T>() <= 1024
}

/// Turns each input into one output, or into none.
pub(crate) struct Each<T, F> {
    f: F,
    run: Arc<Run>,
    /// Empty between polls.
    arrivals: Vec<Marked<T>>,
}

impl<T, U, F: FnMut(Marked<T>) -> Result<Option<U>>> Each<T, F> {
    pub fn new(start: &Start, f: F) -> Self {
        Self { f, run: start.handle.run.clone(), arrivals: Vec::new() }
    }
}

impl<T, U, F: FnMut(Marked<T>) -> Result<Option<U>>> Operator<Marked<T>> for Each<T, F> {
    type Out = U;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = Marked<T>>, cx: &mut Context<'_>) -> Polled<U> {
        while let Some(item) = ready!(input.poll_item(cx)?) {
            if let Some(output) = (self.f)(item)? {
                return Poll::Ready(Some(Ok(output)));
            }
        }
        Poll::Ready(None)
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
        out: &mut Vec<U>,
        most: usize,
    ) -> Polled<()> {
        if !is_light::<T>() {
            return self.poll(input, cx).map_ok(|item| out.push(item));
        }
        let polled = input.poll_many(cx, &mut self.arrivals, most);
        for item in self.arrivals.drain(..) {
            if self.run.is_closed() {
                return Poll::Pending;
            }
            if let Some(output) = (self.f)(item)? {
                out.push(output);
            }
        }
        polled
    }
}
