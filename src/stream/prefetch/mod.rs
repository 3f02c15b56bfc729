//! `prefetch`: a task that reads ahead into a bounded queue.

mod queue;

use std::cell::LazyCell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::stream::FusedStream;
use futures::{Stream, StreamExt};

pub(crate) use self::queue::Queue;
use super::adapter::{Plain, or_panic};
use super::buffer::Controller;
use super::concurrency::PrefetchDepth;
use super::flow::{CoopBudget, Flow};
use crate::error::{Result, positive};

/// The stream of [`prefetch`](super::BatchStreamExt::prefetch) and its other forms.
#[derive(derive_more::Debug)]
#[debug("Prefetch {{ .. }}")]
#[must_use = "streams do nothing unless polled"]
pub struct Prefetch<T> {
    /// It starts its task at the first poll, and is `None` after the end.
    queue: Option<LazyCell<Queue<T>, Start<T>>>,
    /// The input's size hint, less the items given since.
    hint: (usize, Option<usize>),
    coop: CoopBudget,
}

type Start<T> = Box<dyn FnOnce() -> Queue<T> + Send>;

impl<T: Send + 'static> Prefetch<T> {
    #[track_caller]
    pub(super) fn new(
        input: impl Stream<Item = T> + Send + 'static,
        limit: PrefetchDepth,
        buffer: Controller,
        size_of: impl Fn(&T) -> usize + Send + 'static,
    ) -> Self {
        or_panic(check(limit));
        let hint = input.size_hint();
        let start = move || {
            let input = Plain { stream: Box::pin(input.fuse()), coop: CoopBudget::default() };
            Queue::spawn(Box::new(input), buffer, None, size_of)
        };
        Self { queue: Some(LazyCell::new(Box::new(start))), hint, coop: CoopBudget::default() }
    }
}

pub(crate) fn check(PrefetchDepth(limit): PrefetchDepth) -> Result<()> {
    positive("the prefetch limit", limit.unwrap_or(1))
}

/// What an item of `bytes` counts for: never nothing, so that empty items are bounded too.
pub(crate) fn weight<T>(bytes: usize) -> usize {
    bytes.max(size_of::<(T, u64)>())
}

impl<T> Unpin for Prefetch<T> {}

impl<T> Stream for Prefetch<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        ready!(self.coop.poll(cx));
        let Some(queue) = &mut self.queue else { return Poll::Ready(None) };
        let item = ready!(queue.poll_item(cx));
        if matches!(item, Some(Ok(_))) {
            let (low, high) = self.hint;
            self.hint = (low.saturating_sub(1), high.map(|high| high.saturating_sub(1)));
        } else {
            (self.queue, self.hint) = (None, (0, Some(0)));
        }
        Poll::Ready(item.map(or_panic))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.hint
    }
}

impl<T> FusedStream for Prefetch<T> {
    fn is_terminated(&self) -> bool {
        self.queue.is_none()
    }
}
