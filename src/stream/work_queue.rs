//! The inputs and outputs of one parallel stage, shared between the stage and its workers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::buffer::{Amount, Limit};
use super::bytes::Weight;
use super::pool::runtime_gone;
use crate::error::Error;
use crate::stats::gauge::{Levels, Meter};
use crate::system::sync::lock;

/// Consecutive inputs, the first of which is item number `first` of the stream.
pub(crate) struct Chunk<T> {
    pub first: u64,
    pub items: VecDeque<T>,
}

/// Consecutive outputs, and the failure that cut them short.
pub(crate) struct Done<U> {
    pub items: Vec<U>,
    pub failure: Option<Error>,
}

impl<U> Done<U> {
    pub fn failed(error: Error) -> Self {
        Self { items: Vec::new(), failure: Some(error) }
    }
}

pub(crate) struct WorkQueue<T, U> {
    workers: AtomicUsize,
    ordered: bool,
    pub has_meter: bool,
    cancelled: AtomicBool,
    state: Mutex<State<T, U>>,
}

struct State<T, U> {
    /// Oldest first.
    queued: VecDeque<Chunk<T>>,
    /// By the place of their first item in the output, with their size.
    done: BTreeMap<u64, (Done<U>, u64)>,
    /// The items that workers have taken, those that they have finished, and those that the stage has given.
    started: u64,
    published: u64,
    given: u64,
    /// The limit on outputs. Workers that reach it stop, and leave their input queued.
    limit: Limit,
    /// Whether one has stopped so.
    is_paused: bool,
    /// The size of the outputs in `done` or about to be given, and of a recent one.
    bytes: u64,
    recent_size: u64,
    running: usize,
    /// Why some outputs may never come.
    failure: Option<fn() -> Error>,
    waiting: Option<(u64, Waker)>,
    input: InputState,
    meter: Option<Meter>,
}

/// How a stage stood when it last took input.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct InputState {
    /// Whether it had room, and the input had nothing yet.
    pub is_starved: bool,
    pub fill: f64,
}

impl<T, U> WorkQueue<T, U> {
    pub fn new(workers: usize, ordered: bool, limit: Limit, meter: Option<Meter>) -> Arc<Self> {
        meter.iter().for_each(|meter| meter.counters.workers.store(workers, Relaxed));
        let (has_meter, cancelled) = (meter.is_some(), false.into());
        let state = Mutex::new(State {
            queued: VecDeque::new(),
            done: BTreeMap::new(),
            started: 0,
            published: 0,
            given: 0,
            limit,
            is_paused: false,
            bytes: 0,
            recent_size: 0,
            running: 0,
            failure: None,
            waiting: None,
            input: InputState::default(),
            meter,
        });
        Arc::new(Self { workers: workers.into(), ordered, has_meter, cancelled, state })
    }

    /// How many may run at once.
    pub fn workers(&self) -> usize {
        self.workers.load(Relaxed)
    }

    fn measure(&self, state: &mut State<T, U>) {
        let Some(meter) = &mut state.meter else { return };
        let (working, full) =
            (state.running as f64 / self.workers() as f64, f64::from(!state.input.is_starved));
        let (starved, blocked) = ((1.0 - working) * (1.0 - full), (1.0 - working) * full);
        meter.set(Levels { awaited: 0.0, full, fill: state.input.fill, working, starved, blocked });
    }

    /// Counts up to `wanted` more workers as running, and says how many the caller must start.
    fn add_workers(&self, state: &mut State<T, U>, wanted: usize) -> usize {
        let added = wanted.min(self.workers() - state.running);
        state.running += added;
        self.measure(state);
        added
    }

    /// Allows twice as many workers, up to `most`, if input is waiting for one, and says how many the caller must start.
    #[must_use]
    pub fn double_workers(&self, most: usize) -> usize {
        let mut state = lock(&self.state);
        let (workers, waiting) = (most.min(2 * self.workers()), state.queued.len());
        if waiting > 0 {
            self.workers.store(workers, Relaxed);
            state.meter.iter().for_each(|meter| meter.counters.workers.store(workers, Relaxed));
            state.limit.double();
        }
        self.add_workers(&mut state, waiting)
    }

    pub fn report(&self, input: InputState) {
        let mut state = lock(&self.state);
        state.input = input;
        self.measure(&mut state);
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
        lock(&self.state).meter = None;
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Makes the stage give this error in place of the first output that is not finished.
    pub fn fail(&self, failure: fn() -> Error) {
        let mut state = lock(&self.state);
        state.failure.get_or_insert(failure);
        let waiting = state.waiting.take();
        drop(state);
        waiting.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Queues new input, and says whether the caller must start a worker.
    ///
    /// Input that trickles in while the workers are busy is joined, up to `size` items.
    #[must_use]
    pub fn push(&self, mut chunk: Chunk<T>, size: usize) -> bool {
        let mut state = lock(&self.state);
        let starts_worker = state.running < self.workers();
        state.running += usize::from(starts_worker);
        match state.queued.back_mut() {
            Some(last)
                if !starts_worker
                    && last.first + last.items.len() as u64 == chunk.first
                    && last.items.len() + chunk.items.len() <= size =>
            {
                last.items.append(&mut chunk.items);
            }
            _ => state.queued.push_back(chunk),
        }
        starts_worker
    }

    /// Returns the untouched rest of a chunk, and says how many workers the caller must start.
    #[must_use]
    pub fn give_back(&self, chunk: Chunk<T>) -> usize {
        let (mut state, count) = (lock(&self.state), chunk.items.len());
        state.started -= count as u64;
        let place = state.queued.partition_point(|queued| queued.first < chunk.first);
        state.queued.insert(place, chunk);
        self.add_workers(&mut state, count)
    }

    /// What may be made of the oldest input, if there is any and its output has room.
    fn room(&self, state: &State<T, U>) -> Option<Amount> {
        let first = state.queued.front()?.first;
        if !state.limit.counts_bytes() {
            return Some(Amount { items: usize::MAX, bytes: u64::MAX });
        }
        // The item that the stage gives next has none ahead of it, so it is made whatever is held.
        let ahead = if self.ordered { first } else { state.started } - state.given;
        let held = Amount { items: ahead as usize, bytes: state.bytes };
        let unmade = state.started.saturating_sub(state.published);
        Some(state.limit.room(held, unmade, state.recent_size)).filter(|room| room.items > 0)
    }

    /// Notes that the stage has given `given` items in all, which has freed `bytes`, and says how
    /// many workers the caller must start.
    #[must_use]
    pub fn release(&self, given: u64, bytes: u64) -> usize {
        let mut state = lock(&self.state);
        (state.given, state.bytes) = (given, state.bytes - bytes);
        let Some(room) = state.is_paused.then(|| self.room(&state)).flatten() else { return 0 };
        let queued = state.queued.iter().map(|chunk| chunk.items.len()).sum();
        self.add_workers(&mut state, room.items.min(queued))
    }

    /// Hands in the outputs for the inputs from number `first` on, which hold `bytes`.
    pub fn publish(&self, first: u64, done: Done<U>, bytes: u64) {
        let mut state = lock(&self.state);
        if bytes > 0 && state.limit.counts_bytes() {
            state.bytes += bytes;
            // A rise counts at once, and a fall slowly.
            let least = state.recent_size - state.recent_size / 16;
            state.recent_size = bytes.div_ceil(done.items.len() as u64).max(least);
        }
        let place = if self.ordered { first } else { state.published };
        state.published += done.items.len() as u64 + u64::from(done.failure.is_some());
        state.done.insert(place, (done, bytes));
        let waiting = state.waiting.take_if(|(awaited, _)| *awaited == place);
        drop(state);
        waiting.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// The outputs that start at `place`, and their size.
    pub fn poll_done(&self, place: u64, cx: &Context<'_>) -> Poll<(Done<U>, u64)> {
        let mut state = lock(&self.state);
        let done = state.done.remove(&place).or_else(|| Some((Done::failed(state.failure?()), 0)));
        state.waiting = done.is_none().then(|| (place, cx.waker().clone()));
        done.map_or(Poll::Pending, Poll::Ready)
    }
}

/// One running worker's hold on the queue, which lasts until it finds no input or no room.
///
/// A runtime that shuts down drops its workers sooner, and the stage must not wait for them.
pub(crate) struct Worker<T, U> {
    queue: Option<Arc<WorkQueue<T, U>>>,
    /// The part of the budget that is kept for the outputs of the current chunk.
    reserved: Weight,
}

impl<T, U> Worker<T, U> {
    pub fn new(queue: Arc<WorkQueue<T, U>>) -> Self {
        Self { queue: Some(queue), reserved: Weight::default() }
    }

    /// Takes up to `most` of the oldest inputs, with the bytes that their outputs may take. A worker
    /// that gets none must stop.
    pub fn take(&mut self, most: usize) -> Option<(Chunk<T>, u64)> {
        self.reserved = Weight::default();
        let queue = self.queue.as_ref()?;
        let mut state = lock(&queue.state);
        let Some(room) = queue.room(&state).filter(|_| !queue.is_cancelled()) else {
            (state.is_paused, state.running) = (!state.queued.is_empty(), state.running - 1);
            queue.measure(&mut state);
            drop(state);
            self.queue = None;
            return None;
        };
        let (most, oldest) = (most.min(room.items), state.queued.front_mut()?);
        let chunk = if oldest.items.len() > most {
            let first = oldest.first;
            oldest.first += most as u64;
            Chunk { first, items: oldest.items.drain(..most).collect() }
        } else {
            state.queued.pop_front()?
        };
        let count = chunk.items.len() as u64;
        state.started += count;
        self.reserved = state.limit.budget.reserve(state.recent_size.saturating_mul(count));
        Some((chunk, (room.bytes / queue.workers() as u64).max(1)))
    }
}

impl<T, U> Drop for Worker<T, U> {
    fn drop(&mut self) {
        self.queue.iter().for_each(|queue| queue.fail(runtime_gone));
    }
}
