//! `prefetch`: a task that reads ahead into a bounded queue.

mod queue;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::stream::FusedStream;
use futures::{Stream, StreamExt};

pub(crate) use self::queue::{Bounds, Queue};
use super::adapter::{Plain, or_panic};
use super::bytes::{ByteLimit, known_bytes};
use super::concurrency::PrefetchDepth;
use super::flow::{CoopBudget, Flow};
use super::limits::{Depth, default_limit};
use crate::error::{Result, positive};

/// `Auto` holds at least the items of this much time, which outlasts another thread's turn on a core.
const AUTO_HORIZON: Duration = Duration::from_millis(8);
/// Lanes are taken in strict turn, so each must also outlast the pauses of the others.
const AMONG_LANES: u32 = 4;
/// A queue that is deep only because its items were quick holds this many bytes, if it knows their sizes.
pub(crate) const USUAL_BYTES: u64 = 16 << 20;
/// What `Auto` may hold to bridge gaps, when there is no budget.
pub(crate) const AUTO_BYTES: u64 = 1 << 30;

/// The stream of [`prefetch`](super::BatchStreamExt::prefetch) and its other forms.
#[must_use = "streams do nothing unless polled"]
pub struct Prefetch<T> {
    /// Starts the task, at the first poll.
    start: Option<Box<dyn FnOnce() -> Queue<T> + Send>>,
    queue: Option<Queue<T>>,
    /// The input's size hint, less the items given since.
    hint: (usize, Option<usize>),
    coop: CoopBudget,
}

impl<T: Send + 'static> Prefetch<T> {
    #[track_caller]
    pub(super) fn new(
        input: impl Stream<Item = T> + Send + 'static,
        limit: PrefetchDepth,
        weigh: impl Fn(&T) -> usize + Send + 'static,
    ) -> Self {
        or_panic(check(limit));
        let hint = input.size_hint();
        let start = move || {
            let input = Plain { stream: Box::pin(input.fuse()), coop: CoopBudget::default() };
            let (input, depth) = (Box::new(input), depth::<T>(limit, 1));
            if limit.0.is_some() {
                return Queue::spawn(input, depth, None, move |item| Ok(weigh(item)));
            }
            let most = ByteLimit::of(AUTO_BYTES);
            let bounds = Bounds { usual: USUAL_BYTES, most, defers_to_batcher: false };
            Queue::bounded(input, depth, bounds, None, known_bytes)
        };
        Self { start: Some(Box::new(start)), queue: None, hint, coop: CoopBudget::default() }
    }
}

pub(crate) fn check(PrefetchDepth(limit): PrefetchDepth) -> Result<()> {
    positive("the prefetch limit", limit.unwrap_or(1))
}

pub(crate) fn depth<T>(PrefetchDepth(limit): PrefetchDepth, lanes: usize) -> Depth {
    let most = default_limit::<T>().max(2);
    let horizon = if lanes > 1 { AUTO_HORIZON * AMONG_LANES } else { AUTO_HORIZON };
    limit.map_or_else(|| Depth::between(2, most, horizon).deepening_to(most), Depth::fixed)
}

/// What an item of `bytes` counts for: never nothing, so that empty items are bounded too.
pub(crate) fn weight<T>(bytes: usize) -> usize {
    bytes.max(size_of::<(T, usize)>())
}

impl<T> Unpin for Prefetch<T> {}

impl<T> Stream for Prefetch<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if let Some(start) = self.start.take() {
            self.queue = Some(start());
        }
        std::task::ready!(self.coop.poll(cx));
        let Some(queue) = &mut self.queue else { return Poll::Ready(None) };
        let item = std::task::ready!(queue.poll_item(cx));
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
        self.start.is_none() && self.queue.is_none()
    }
}

impl<T> std::fmt::Debug for Prefetch<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prefetch").finish_non_exhaustive()
    }
}
