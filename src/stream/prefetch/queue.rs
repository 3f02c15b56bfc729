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
use crate::stream::bytes::{ByteLimit, counted};
use crate::stream::flow::{BoxFlow, Ending, Flow, Polled};
use crate::stream::gaps::Gaps;
use crate::stream::limits::Depth;
use crate::stream::pool::runtime_gone;
use crate::stream::timed::observe;
use crate::system::processor::announce;
use crate::system::sync::lock;

/// Items that are ready together are handed over together, for about this long.
const BURST: Duration = Duration::from_micros(400);
/// How long the task may hold a runtime thread before it lets other tasks run.
const TURN: Duration = Duration::from_millis(2);

/// The task is told of freed bytes once there are this many.
const FREED_BYTES: u64 = 1 << 20;

/// The limits in bytes on a queue whose depth follows the pace of the stream.
pub(crate) struct Bounds {
    /// The bytes up to which it holds more items than the least of its depth.
    pub usual: u64,
    pub most: ByteLimit,
    /// Whether it only reads on demand while a batcher upstream is still gathering.
    pub defers_to_batcher: bool,
}

/// What a queue has read and not yet given out, as far as the task has been told.
#[derive(Clone, Copy)]
struct Held {
    /// In the unit of its depth: items, or bytes for `prefetch_bytes`.
    weight: u128,
    bytes: u64,
    /// The least of its depth.
    least: usize,
}

impl Bounds {
    #[inline]
    fn admits(&self, Held { weight: items, bytes, least }: Held) -> bool {
        let is_usual = bytes < self.usual || items < least as u128;
        (is_usual && self.most.room(bytes).is_some()) || items == 0
    }
}

struct Shared<T> {
    /// Items with their weights.
    items: VecDeque<(T, usize)>,
    held: Held,
    limit: usize,
    /// Whether the task has stopped at a limit in bytes, or until the consumer asks for an item.
    is_held_back: bool,
    input: Ending,
    consumer: Option<Waker>,
    producer: Option<Waker>,
    /// Whether it has been full since it last ran dry.
    was_full: bool,
    meter: Option<Meter>,
}

impl<T> Shared<T> {
    fn measure(&mut self) {
        let fill = (self.held.weight as f64 / self.limit as f64).min(1.0);
        self.was_full |= fill == 1.0;
        if let Some(meter) = &mut self.meter {
            let fill = if self.is_held_back { 1.0 } else { fill };
            meter.set(Levels { fill, full: f64::from(fill == 1.0), ..Levels::default() });
        }
    }
}

/// The consumer's end. It takes all that is queued under one lock, and frees room in portions.
pub(crate) struct Queue<T> {
    shared: Arc<Mutex<Shared<T>>>,
    items: VecDeque<(T, usize)>,
    freed: u128,
    /// It is there if the depth counts items, and their weights are their bytes.
    freed_bytes: Option<u64>,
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
        Self::start(input, depth, None, counters, weigh)
    }

    /// Starts reading `input`, while fewer items than `depth` are held and their `bytes` are within `bounds`.
    pub fn bounded(
        input: BoxFlow<T>,
        depth: Depth,
        bounds: Bounds,
        counters: Option<&Arc<Counters>>,
        bytes: impl Fn(&T) -> usize + Send + 'static,
    ) -> Self {
        Self::start(input, depth, Some(bounds), counters, move |item| Ok(bytes(item)))
    }

    fn start(
        input: BoxFlow<T>,
        depth: Depth,
        bounds: Option<Bounds>,
        counters: Option<&Arc<Counters>>,
        weigh: impl Fn(&T) -> Result<usize> + Send + 'static,
    ) -> Self {
        let freed_bytes = bounds.as_ref().map(|_| 0);
        let shared = Arc::new(Mutex::new(Shared {
            items: VecDeque::new(),
            held: Held { weight: 0, bytes: 0, least: depth.least() },
            limit: depth.get(),
            is_held_back: false,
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
            bounds,
            is_on_demand: false,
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
            freed_bytes,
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
        shared.held.weight -= std::mem::take(&mut self.freed);
        shared.held.bytes -= self.freed_bytes.as_mut().map_or(0, std::mem::take);
        (shared.limit, shared.held.least) = (self.depth.get(), self.depth.least());
        shared.measure();
        let has_room = shared.held.weight < shared.limit as u128;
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
                let is_held_back = shared.is_held_back;
                let (producer, polled) =
                    (shared.producer.take_if(|_| is_held_back), shared.input.report());
                drop(shared);
                producer.into_iter().for_each(Waker::wake);
                return polled;
            }
            if self.depth.is_learnt() {
                self.gaps.came(self.items.len(), &mut self.depth);
            }
        }
        match &mut self.freed_bytes {
            Some(bytes) => {
                (self.freed, *bytes) = (self.freed + 1, *bytes + counted(self.items[0].1))
            }
            None => self.freed += self.items[0].1 as u128,
        }
        self.depth.tick(1);
        if self.items.len() == 1
            || self.freed >= self.depth.get() as u128 / 8
            || self.freed_bytes >= Some(FREED_BYTES)
        {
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
    bounds: Option<Bounds>,
    /// Whether it reads only while the consumer waits.
    is_on_demand: bool,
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
            let before = shared.held;
            let room = (shared.limit as u128).saturating_sub(before.weight);
            let is_held_back = self.bounds.as_ref().is_some_and(|bounds| !bounds.admits(before))
                || (self.is_on_demand && shared.consumer.is_none());
            if std::mem::replace(&mut shared.is_held_back, is_held_back) != is_held_back {
                shared.measure();
            }
            if room == 0 || is_held_back {
                shared.producer = Some(cx.waker().clone());
                drop(shared);
                break;
            }
            // Half at a time, so that the consumer has one half while the other is read.
            let half = if self.is_on_demand { 1 } else { shared.limit.div_ceil(2) };
            drop(shared);
            let (mut held, most) = (before, before.weight + room.min(half as u128));
            let (state, is_gathering) = observe(|| catch_panic(|| self.read(most, &mut held, cx)));
            self.is_on_demand =
                is_gathering && self.bounds.as_ref().is_some_and(|bounds| bounds.defers_to_batcher);
            let full_burst = self.read.len() == self.burst;
            let added = (held.weight - before.weight, held.bytes - before.bytes);
            match state.unwrap_or_else(|panic| Poll::Ready(Some(Err(panic)))) {
                Poll::Ready(Some(Ok(()))) => self.hand_over(added, None),
                Poll::Ready(end) => {
                    self.hand_over(added, Some(end.unwrap_or(Ok(()))));
                    return Poll::Ready(());
                }
                Poll::Pending => {
                    self.hand_over(added, None);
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

    /// Reads one burst, or until the weight that is `held` has reached `most`.
    fn read(&mut self, most: u128, held: &mut Held, cx: &mut Context<'_>) -> Polled<()> {
        while held.weight < most && self.read.len() < self.burst {
            if self.dropped.load(Relaxed) {
                return Poll::Ready(None);
            }
            let Some(item) = std::task::ready!(self.input.poll_item(cx)?) else {
                return Poll::Ready(None);
            };
            let own = (self.weigh)(&item)?;
            self.read.push_back((item, own));
            let Some(bounds) = &self.bounds else {
                held.weight += own as u128;
                continue;
            };
            (held.weight, held.bytes) = (held.weight + 1, held.bytes + counted(own));
            if !bounds.admits(*held) {
                break;
            }
        }
        Poll::Ready(Some(Ok(())))
    }
}

impl<T, W> Reader<T, W> {
    fn hand_over(&mut self, (weight, bytes): (u128, u64), end: Option<Result<()>>) {
        if self.read.is_empty() && end.is_none() {
            return;
        }
        let mut shared = lock(&self.shared);
        shared.held.weight += weight;
        shared.held.bytes += bytes;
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
        self.hand_over((0, 0), Some(Err(runtime_gone())));
    }
}

/// Goes to the back of tokio's queue, behind timers and I/O, which waking oneself would not do.
fn yield_now(cx: &mut Context<'_>) -> Poll<()> {
    std::pin::pin!(tokio::task::yield_now()).poll(cx)
}
