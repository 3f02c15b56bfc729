//! The internal form of a stream, on which every combinator is written once.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;

use crate::error::Result;

/// The next item, the end, or a failure that ends the flow and is no item.
pub(crate) type Polled<T> = Poll<Option<Result<T>>>;

/// A stream that tells failure from its end, and that can work while nobody wants an item.
pub(crate) trait Flow {
    type Item;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item>;

    /// Fills whatever buffers have room, here and upstream, without giving an item.
    fn advance(&mut self, _cx: &mut Context<'_>) {}
}

pub(crate) type BoxFlow<T> = Box<dyn Flow<Item = T> + Send>;

impl<F: Flow + ?Sized> Flow for Box<F> {
    type Item = F::Item;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<F::Item> {
        (**self).poll_item(cx)
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        (**self).advance(cx);
    }
}

/// A combinator without its input, so that it serves both a plain stream and a pipeline.
///
/// It is not polled again after its end or a failure, and its input gives `None` after either.
pub(crate) trait Operator<In> {
    type Out;

    fn poll(&mut self, input: &mut impl Flow<Item = In>, cx: &mut Context<'_>)
    -> Polled<Self::Out>;

    /// Takes in what input there is room for, without giving an item.
    fn fill(&mut self, _input: &mut impl Flow<Item = In>, _cx: &mut Context<'_>) {}

    /// Bounds on the outputs still to come, given those on the input.
    fn size_hint(&self, _input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        (0, None)
    }
}

/// An operator together with its input.
pub(crate) struct Applied<F, O> {
    pub input: F,
    pub operator: O,
}

impl<F: Flow, O: Operator<F::Item>> Flow for Applied<F, O> {
    type Item = O::Out;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<O::Out> {
        self.operator.poll(&mut self.input, cx)
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.operator.fill(&mut self.input, cx);
        self.input.advance(cx);
    }
}

/// A stream of results whose first error ends it, such as an `async-stream` generator.
pub(crate) struct Generated<S>(pub Pin<Box<S>>);

impl<T, S: Stream<Item = Result<T>>> Flow for Generated<S> {
    type Item = T;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<T> {
        self.0.as_mut().poll_next(cx)
    }
}

/// How an operator's input stands, for operators that finish their buffers before they end.
#[derive(Default)]
pub(crate) struct Ending(Option<Result<()>>);

impl Ending {
    pub fn is_open(&self) -> bool {
        self.0.is_none()
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.0, Some(Err(_)))
    }

    pub fn set(&mut self, outcome: Result<()>) {
        self.0 = Some(outcome);
    }

    /// The item in `polled`, if there is one. An end or a failure is kept for later.
    #[inline]
    pub fn sift<T>(&mut self, polled: Polled<T>) -> Option<T> {
        match polled {
            Poll::Ready(Some(Ok(item))) => return Some(item),
            Poll::Ready(Some(Err(error))) => self.set(Err(error)),
            Poll::Ready(None) => self.set(Ok(())),
            Poll::Pending => {}
        }
        None
    }

    /// What to return when no output is left: `Pending` while the input is open.
    pub fn report<T>(&mut self) -> Polled<T> {
        match &mut self.0 {
            Some(outcome) => Poll::Ready(std::mem::replace(outcome, Ok(())).err().map(Err)),
            None => Poll::Pending,
        }
    }
}

/// Spends tokio's cooperative budget, so that an input that is always ready cannot hold a thread.
#[derive(Default)]
pub(crate) struct Courtesy(u32);

impl Courtesy {
    /// A task has 128 units, so it yields at least once in 4,096 polls of a stage.
    const POLLS_PER_UNIT: u32 = 32;

    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.0 == Self::POLLS_PER_UNIT {
            ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
            self.0 = 0;
        }
        self.0 += 1;
        Poll::Ready(())
    }
}

/// A size hint with `held` more items.
pub(crate) fn hint_plus(
    (low, high): (usize, Option<usize>),
    held: usize,
) -> (usize, Option<usize>) {
    (low.saturating_add(held), high.and_then(|high| high.checked_add(held)))
}
