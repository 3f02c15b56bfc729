//! The internal form of a stream, on which every combinator is written once.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;

use crate::error::Result;

/// The next item, the end, or a failure that ends the flow and is no item.
pub(crate) type Polled<T> = Poll<Option<Result<T>>>;

/// How many items move at a time between stages: few enough to stay in the first cache.
pub(crate) const BULK: usize = 64;

/// A stream that tells failure from its end, and that can work while nobody wants an item.
pub(crate) trait Flow {
    type Item;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item>;

    /// Appends up to `most` items, which must be at least 1, and says how the flow then stands.
    /// If it appends all `most`, that is `Ok`.
    ///
    /// Moving an item through a stage alone costs about 10 ns, and far less in a tight loop. A
    /// caller asks only for what it has room for, so no bound changes.
    #[inline]
    fn poll_many(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Vec<Self::Item>,
        _most: usize,
    ) -> Polled<()> {
        self.poll_item(cx).map_ok(|item| out.push(item))
    }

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

    #[inline]
    fn poll_many(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Vec<F::Item>,
        most: usize,
    ) -> Polled<()> {
        (**self).poll_many(cx, out, most)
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

    /// As [`Flow::poll_many`].
    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
        out: &mut Vec<Self::Out>,
        _most: usize,
    ) -> Polled<()> {
        self.poll(input, cx).map_ok(|item| out.push(item))
    }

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

    #[inline]
    fn poll_many(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Vec<O::Out>,
        most: usize,
    ) -> Polled<()> {
        self.operator.poll_many(&mut self.input, cx, out, most)
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.operator.fill(&mut self.input, cx);
        self.input.advance(cx);
    }
}

/// A stream of results whose first error ends it, such as an `async-stream` generator.
pub(crate) struct Generated<S: ?Sized>(pub Pin<Box<S>>);

impl<T, S: Stream<Item = Result<T>> + ?Sized> Flow for Generated<S> {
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

    /// Fills `items` up to `len`, and says whether the input had that many.
    #[inline]
    pub fn gather<F: Flow>(
        &mut self,
        input: &mut F,
        cx: &mut Context<'_>,
        items: &mut Vec<F::Item>,
        len: usize,
    ) -> bool {
        while items.len() < len {
            let most = BULK.min(len - items.len());
            if !self.is_open() || self.sift(input.poll_many(cx, items, most)).is_none() {
                return false;
            }
        }
        true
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
pub(crate) struct CoopBudget(usize);

impl CoopBudget {
    /// A task has 128 units, so it yields at least once in 4,096 polls of a stage.
    const POLLS_PER_UNIT: usize = 32;

    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.0 >= Self::POLLS_PER_UNIT {
            ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
            self.0 -= Self::POLLS_PER_UNIT;
        }
        self.0 += 1;
        Poll::Ready(())
    }

    /// Counts the items of one bulk poll, eight to a poll, since that is about what they cost.
    #[inline]
    pub fn owe(&mut self, items: usize) {
        self.0 += items / 8;
    }
}

/// A size hint with `held` more items.
pub(crate) fn hint_plus(
    (low, high): (usize, Option<usize>),
    held: usize,
) -> (usize, Option<usize>) {
    (low.saturating_add(held), high.and_then(|high| high.checked_add(held)))
}

/// The value in a [`Polled`]. Anything else is returned to the caller.
macro_rules! ready_or_end {
    ($polled:expr) => {
        match std::task::ready!($polled?) {
            Some(value) => value,
            None => return std::task::Poll::Ready(None),
        }
    };
}

pub(crate) use ready_or_end;
