//! `prefetch`: a task that reads ahead into a bounded queue.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures::stream::FusedStream;
use futures::{Stream, StreamExt};
use tokio::task::AbortHandle;

use super::adapter::{Plain, or_panic};
use super::concurrency::PrefetchDepth;
use super::flow::{BoxFlow, Courtesy, Ending, Flow, Polled};
use super::gaps::Gaps;
use super::limits::{Depth, default_limit};
use super::pool::runtime_gone;
use crate::error::{Result, catch_panic, positive};
use crate::hint::announce;
use crate::stats::counters::Counters;
use crate::stats::gauge::{Levels, Meter};
use crate::stats::recording::Place;
use crate::sync::lock;

/// Items that are ready together are handed over together, for about this long.
const BURST: Duration = Duration::from_micros(400);
/// How long the task may hold a runtime thread before it lets other tasks run.
const TURN: Duration = Duration::from_millis(2);

/// `Auto` holds at least the items of this much time, which outlasts another thread's turn on a core.
const AUTO_HORIZON: Duration = Duration::from_millis(8);
/// Lanes are taken in strict turn, so each must also outlast the pauses of the others.
const AMONG_LANES: u32 = 4;

/// The stream of [`prefetch`](super::BatchStreamExt::prefetch) and its other forms.
#[must_use = "streams do nothing unless polled"]
pub struct Prefetch<T> {
    /// Starts the task, at the first poll.
    start: Option<Box<dyn FnOnce() -> Queue<T> + Send>>,
    queue: Option<Queue<T>>,
    /// The input's size hint, less the items given since.
    hint: (usize, Option<usize>),
    courtesy: Courtesy,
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
            let input = Plain { stream: Box::pin(input.fuse()), courtesy: Courtesy::default() };
            Queue::spawn(Box::new(input), depth::<T>(limit, 1), None, move |item| Ok(weigh(item)))
        };
        Self { start: Some(Box::new(start)), queue: None, hint, courtesy: Courtesy::default() }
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
        std::task::ready!(self.courtesy.poll(cx));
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

struct Shared<T> {
    /// Items with their weights.
    items: VecDeque<(T, usize)>,
    /// The weight of what has been read and not yet given out, as far as the task has been told.
    held: u128,
    limit: usize,
    input: Ending,
    consumer: Option<Waker>,
    producer: Option<Waker>,
    /// Whether it has been full since it last ran dry.
    was_full: bool,
    meter: Option<Meter>,
}

impl<T> Shared<T> {
    fn measure(&mut self) {
        let fill = (self.held as f64 / self.limit as f64).min(1.0);
        self.was_full |= fill == 1.0;
        if let Some(meter) = &mut self.meter {
            meter.set(Levels { fill, full: f64::from(fill == 1.0), ..Levels::default() });
        }
    }
}

/// The consumer's end. It takes all that is queued under one lock, and frees room in portions.
pub(crate) struct Queue<T> {
    shared: Arc<Mutex<Shared<T>>>,
    items: VecDeque<(T, usize)>,
    freed: u128,
    depth: Depth,
    gaps: Gaps,
    task: AbortHandle,
    dropped: Arc<AtomicBool>,
}

impl<T: Send + 'static> Queue<T> {
    /// Starts reading `input` on the current runtime, while the weight held is below `depth`.
    pub fn spawn(
        input: BoxFlow<T>,
        depth: Depth,
        counters: Option<&Arc<Counters>>,
        weigh: impl Fn(&T) -> Result<usize> + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Mutex::new(Shared {
            items: VecDeque::new(),
            held: 0,
            limit: depth.get(),
            input: Ending::default(),
            consumer: None,
            producer: None,
            was_full: false,
            meter: counters.cloned().map(Meter::new),
        }));
        let dropped = Arc::<AtomicBool>::default();
        let mut reader = Reader {
            input,
            weigh,
            shared: shared.clone(),
            dropped: dropped.clone(),
            burst: 1,
            read: VecDeque::new(),
        };
        let recorded = counters.filter(|counters| counters.recording.is_some()).cloned();
        let poll = move |cx: &mut Context<'_>| {
            let began = recorded.as_ref().map(|counters| (counters, Instant::now()));
            let polled = reader.poll(cx);
            if let Some((counters, began)) = began.filter(|(_, began)| began.elapsed() > BURST / 8)
            {
                counters.record(Place::here, began, began.elapsed());
            }
            polled
        };
        let task = tokio::spawn(std::future::poll_fn(poll)).abort_handle();
        Self {
            shared,
            items: VecDeque::new(),
            freed: 0,
            depth,
            gaps: Gaps::default(),
            task,
            dropped,
        }
    }
}

impl<T> Queue<T> {
    /// Tells the task of the room that was freed.
    fn release(&mut self) {
        let mut shared = lock(&self.shared);
        shared.held -= std::mem::take(&mut self.freed);
        shared.limit = self.depth.get();
        shared.measure();
        let has_room = shared.held < shared.limit as u128;
        let producer = shared.producer.take_if(|_| has_room);
        drop(shared);
        if let Some(producer) = producer {
            producer.wake();
        }
    }
}

impl<T> Flow for Queue<T> {
    type Item = T;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<T> {
        if self.items.is_empty() {
            let mut shared = lock(&self.shared);
            std::mem::swap(&mut shared.items, &mut self.items);
            if self.items.is_empty() {
                shared.consumer = Some(cx.waker().clone());
                if self.depth.is_learnt() {
                    self.gaps.ran_dry(std::mem::take(&mut shared.was_full));
                }
                return shared.input.report();
            }
            if self.depth.is_learnt() {
                self.gaps.came(self.items.len(), &mut self.depth);
            }
        }
        self.freed += self.items[0].1 as u128;
        self.depth.tick(1);
        if self.items.len() == 1 || self.freed >= self.depth.get() as u128 / 8 {
            self.release();
        }
        // Another core wrote it, and among many lanes the processor cannot guess which comes next.
        self.items.get(1).map(announce);
        Poll::Ready(self.items.pop_front().map(|(item, _)| Ok(item)))
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        self.dropped.store(true, Relaxed);
        self.task.abort();
    }
}

/// The task's end.
struct Reader<T, W> {
    input: BoxFlow<T>,
    weigh: W,
    shared: Arc<Mutex<Shared<T>>>,
    /// Whether the consumer has gone. An abort alone would not interrupt a burst.
    dropped: Arc<AtomicBool>,
    /// How many items to read before handing them over.
    burst: usize,
    read: VecDeque<(T, usize)>,
}

impl<T, W: Fn(&T) -> Result<usize>> Reader<T, W> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let woken = Instant::now();
        let mut began = woken;
        loop {
            let mut shared = lock(&self.shared);
            let room = (shared.limit as u128).saturating_sub(shared.held);
            if room == 0 {
                shared.producer = Some(cx.waker().clone());
                drop(shared);
                break;
            }
            // Half at a time, so that the consumer has one half while the other is read.
            let room = room.min(shared.limit.div_ceil(2) as u128);
            drop(shared);
            let mut weight = 0;
            let state = catch_panic(|| self.read(room, &mut weight, cx));
            let full_burst = self.read.len() == self.burst;
            match state.unwrap_or_else(|panic| Poll::Ready(Some(Err(panic)))) {
                Poll::Ready(Some(Ok(()))) => self.hand_over(weight, None),
                Poll::Ready(end) => {
                    self.hand_over(weight, Some(end.unwrap_or(Ok(()))));
                    return Poll::Ready(());
                }
                Poll::Pending => {
                    self.hand_over(weight, None);
                    break;
                }
            }
            let now = Instant::now();
            if now - began > BURST * 2 {
                self.burst = self.burst.div_ceil(4);
            } else if full_burst && now - began < BURST {
                self.burst *= 2;
            }
            if now - woken > TURN {
                return yield_now(cx);
            }
            began = now;
        }
        self.input.advance(cx);
        Poll::Pending
    }

    /// Reads one burst, or until `weight` has reached `room`.
    fn read(&mut self, room: u128, weight: &mut u128, cx: &mut Context<'_>) -> Polled<()> {
        while *weight < room && self.read.len() < self.burst {
            if self.dropped.load(Relaxed) {
                return Poll::Ready(None);
            }
            let Some(item) = std::task::ready!(self.input.poll_item(cx)?) else {
                return Poll::Ready(None);
            };
            let own = (self.weigh)(&item)?;
            *weight += own as u128;
            self.read.push_back((item, own));
        }
        Poll::Ready(Some(Ok(())))
    }
}

impl<T, W> Reader<T, W> {
    fn hand_over(&mut self, weight: u128, end: Option<Result<()>>) {
        if self.read.is_empty() && end.is_none() {
            return;
        }
        let mut shared = lock(&self.shared);
        shared.held += weight;
        shared.measure();
        // A swap, or growth from an odd size, would leave buffers of several times the limit.
        let queued = shared.items.len();
        shared.items.reserve_exact((queued + self.read.len()).next_power_of_two() - queued);
        shared.items.append(&mut self.read);
        if let Some(end) = end.filter(|_| shared.input.is_open()) {
            shared.input.set(end);
        }
        let consumer = shared.consumer.take();
        if let Some(meter) = shared.meter.as_ref().filter(|_| consumer.is_some()) {
            *lock(&meter.counters.served) = Some(tokio::time::Instant::now());
        }
        drop(shared);
        if let Some(consumer) = consumer {
            consumer.wake();
        }
    }
}

// A task that is dropped before its input ends must not look like the end of the data.
impl<T, W> Drop for Reader<T, W> {
    fn drop(&mut self) {
        self.hand_over(0, Some(Err(runtime_gone())));
    }
}

/// Goes to the back of tokio's queue, behind timers and I/O, which waking oneself would not do.
fn yield_now(cx: &mut Context<'_>) -> Poll<()> {
    std::pin::pin!(tokio::task::yield_now()).poll(cx)
}
