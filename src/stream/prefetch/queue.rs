//! The queue between a task that reads ahead and its consumer.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use crate::error::{Result, catch_panic};
use crate::stats::counters::Counters;
use crate::stats::gauge::{Levels, Meter};
use crate::stats::recording::Place;
use crate::stream::buffer::{Amount, Controller, Gaps, Limit};
use crate::stream::bytes::counted;
use crate::stream::flow::{BoxFlow, Ending, Flow, Polled, ready_or_end};
use crate::stream::pool::runtime_gone;
use crate::stream::timed::observe;
use crate::system::processor::prefetch_line;
use crate::system::sync::lock;

/// Items that are ready together are handed over together, for about this long.
const BURST: Duration = Duration::from_micros(400);
/// How long the task may hold a runtime thread before it lets other tasks run.
const TURN: Duration = Duration::from_millis(2);
/// The task is told of freed room once that is an eighth of the limit, or this many bytes.
const FREED_BYTES: u64 = 1 << 20;

struct Shared<T> {
    /// Items with their sizes.
    items: VecDeque<(T, u64)>,
    /// What has been read and not yet given out, as far as the task has been told.
    held: Amount,
    limit: Limit,
    input: Ending,
    consumer: Option<Waker>,
    /// It is there while the task waits for room, or for the consumer to ask for an item.
    producer: Option<Waker>,
    /// Whether it has held its whole depth since it last ran dry.
    was_full: bool,
    meter: Option<Meter>,
}

impl<T> Shared<T> {
    fn measure(&mut self) {
        self.was_full |= self.held.items >= self.limit.items;
        if let Some(meter) = &mut self.meter {
            let fill = if self.producer.is_some() { 1.0 } else { self.limit.fill(self.held) };
            meter.set(Levels { fill, full: f64::from(fill == 1.0), ..Levels::default() });
        }
    }
}

/// The consumer's end. It takes all that is queued under one lock, and frees room in portions.
pub(crate) struct Queue<T> {
    shared: Arc<Mutex<Shared<T>>>,
    items: VecDeque<(T, u64)>,
    freed: Amount,
    buffer: Controller,
    gaps: Gaps,
    task: AbortHandle,
    dropped: Arc<AtomicBool>,
}

impl<T: Send + 'static> Queue<T> {
    /// Starts reading `input` on the current runtime, for as long as `buffer` has room.
    pub fn spawn(
        input: BoxFlow<T>,
        buffer: Controller,
        counters: Option<&Arc<Counters>>,
        size_of: impl Fn(&T) -> usize + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Mutex::new(Shared {
            items: VecDeque::new(),
            held: Amount::default(),
            limit: buffer.limit.clone(),
            input: Ending::default(),
            consumer: None,
            producer: None,
            was_full: false,
            meter: counters.cloned().map(Meter::new),
        }));
        let dropped = Arc::<AtomicBool>::default();
        let mut reader = Reader {
            input,
            size_of,
            limit: buffer.limit.clone(),
            defers_to_batcher: buffer.defers_to_batcher,
            is_on_demand: false,
            shared: shared.clone(),
            dropped: dropped.clone(),
            burst: 1,
            read: VecDeque::new(),
            read_bytes: 0,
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
        let (items, freed, gaps) = Default::default();
        Self { shared, items, freed, buffer, gaps, task, dropped }
    }
}

impl<T> Queue<T> {
    /// Tells the task of the room that was freed.
    fn release(&mut self) {
        let (mut shared, freed) = (lock(&self.shared), std::mem::take(&mut self.freed));
        shared.held.items -= freed.items;
        shared.held.bytes -= freed.bytes;
        (shared.limit.items, shared.limit.least) = (self.buffer.depth(), self.buffer.limit.least);
        let has_room = shared.limit.admits(shared.held);
        let producer = shared.producer.take_if(|_| has_room);
        shared.measure();
        drop(shared);
        producer.into_iter().for_each(Waker::wake);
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
                if self.buffer.can_deepen() {
                    self.gaps.ran_dry(std::mem::take(&mut shared.was_full));
                }
                let (producer, polled) = (shared.producer.take(), shared.input.report());
                shared.measure();
                drop(shared);
                producer.into_iter().for_each(Waker::wake);
                return polled;
            }
            if self.buffer.can_deepen() {
                self.gaps.received(self.items.len(), &mut self.buffer);
            }
        }
        self.freed.items += 1;
        self.freed.bytes += self.items[0].1;
        self.buffer.tick(1);
        if self.items.len() == 1
            || self.freed.items >= self.buffer.depth() / 8
            || self.freed.bytes >= FREED_BYTES.min(self.buffer.limit.bytes / 8)
        {
            self.release();
        }
        // Another core wrote it, and among many lanes the processor cannot guess which comes next.
        self.items.get(1).map(prefetch_line);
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
struct Reader<T, S> {
    input: BoxFlow<T>,
    size_of: S,
    /// A copy of the shared one, for use without the lock.
    limit: Limit,
    defers_to_batcher: bool,
    /// Whether it reads only while the consumer waits.
    is_on_demand: bool,
    shared: Arc<Mutex<Shared<T>>>,
    /// Whether the consumer has gone. An abort alone would not interrupt a burst.
    dropped: Arc<AtomicBool>,
    /// How many items to read before handing them over.
    burst: usize,
    read: VecDeque<(T, u64)>,
    read_bytes: u64,
}

impl<T, S: Fn(&T) -> usize> Reader<T, S> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let woken = Instant::now();
        let mut began = woken;
        while let Some(held) = self.room_or_wait(cx) {
            let (state, is_gathering) = observe(|| catch_panic(|| self.read(held, cx)));
            self.is_on_demand = is_gathering && self.defers_to_batcher;
            let full_burst = self.read.len() == self.burst;
            match state.unwrap_or_else(|panic| Poll::Ready(Some(Err(panic)))) {
                Poll::Ready(Some(Ok(()))) => self.hand_over(None),
                Poll::Ready(end) => {
                    self.hand_over(Some(end.unwrap_or(Ok(()))));
                    return Poll::Ready(());
                }
                Poll::Pending => {
                    self.hand_over(None);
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
        if !self.is_on_demand {
            self.input.advance(cx);
        }
        Poll::Pending
    }

    /// What the queue holds, if the task may read more. Otherwise the consumer will wake it.
    fn room_or_wait(&mut self, cx: &Context<'_>) -> Option<Amount> {
        let mut shared = lock(&self.shared);
        (self.limit.items, self.limit.least) = (shared.limit.items, shared.limit.least);
        let may_read =
            self.limit.admits(shared.held) && (!self.is_on_demand || shared.consumer.is_some());
        let waker = (!may_read).then(|| cx.waker().clone());
        if std::mem::replace(&mut shared.producer, waker).is_some() == may_read {
            shared.measure();
        }
        may_read.then_some(shared.held)
    }

    /// Reads one burst into a queue that holds `before`.
    fn read(&mut self, before: Amount, cx: &mut Context<'_>) -> Polled<()> {
        // Half at a time, so that the consumer has one half while the other is read.
        let half = if self.is_on_demand { 1 } else { self.limit.items.div_ceil(2) };
        while self.read.len() < half.min(self.burst) && self.read_bytes <= self.limit.bytes / 2 {
            if self.dropped.load(Relaxed) {
                return Poll::Ready(None);
            }
            let item = ready_or_end!(self.input.poll_item(cx));
            let size = if self.limit.counts_bytes() { counted((self.size_of)(&item)) } else { 0 };
            self.read.push_back((item, size));
            self.read_bytes += size;
            let (items, bytes) = (before.items + self.read.len(), before.bytes + self.read_bytes);
            if !self.limit.admits(Amount { items, bytes }) {
                break;
            }
        }
        Poll::Ready(Some(Ok(())))
    }
}

impl<T, S> Reader<T, S> {
    fn hand_over(&mut self, end: Option<Result<()>>) {
        if self.read.is_empty() && end.is_none() {
            return;
        }
        let mut shared = lock(&self.shared);
        shared.held.items += self.read.len();
        shared.held.bytes += std::mem::take(&mut self.read_bytes);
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
        consumer.into_iter().for_each(Waker::wake);
    }
}

// A task that is dropped before its input ends must not look like the end of the data.
impl<T, S> Drop for Reader<T, S> {
    fn drop(&mut self) {
        self.hand_over(Some(Err(runtime_gone())));
    }
}

/// Goes to the back of tokio's queue, behind timers and I/O, which waking oneself would not do.
fn yield_now(cx: &mut Context<'_>) -> Poll<()> {
    std::pin::pin!(tokio::task::yield_now()).poll(cx)
}
