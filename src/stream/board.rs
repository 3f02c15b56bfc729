//! The work of one parallel stage, shared between the stage and its workers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::bytes::{ByteLimit, Weight};
use super::pool::runtime_gone;
use crate::error::Error;
use crate::stats::gauge::{Levels, Meter};
use crate::system::sync::lock;

/// What a worker may have finished, where sizes are known. More would leave the cache.
pub(super) const OUTPUT_BYTES: u64 = 1 << 20;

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

/// When workers stop for want of memory, and leave their input queued.
pub(super) struct OutputLimit {
    /// The items for each worker that are not held to [`OUTPUT_BYTES`], so that all can be busy.
    pub least: usize,
    pub bytes: ByteLimit,
}

/// What a worker may make before it asks again. It always makes one item.
#[derive(Clone, Copy)]
struct Room {
    items: usize,
    bytes: u64,
}

/// The outputs that are being made or are waiting to be given.
#[derive(Clone, Copy, Default)]
struct Outputs {
    /// The items that workers have taken and not returned, and those that the stage has given.
    started: u64,
    given: u64,
    /// The size of those that are finished and not given.
    bytes: u64,
    /// The size of a recent one. Only those that are not made yet count for this much.
    recent: u64,
    /// Whether a worker has stopped while there was input.
    is_paused: bool,
}

pub(crate) struct Board<T, U> {
    workers: AtomicUsize,
    ordered: bool,
    limit: Option<OutputLimit>,
    cancelled: AtomicBool,
    state: Mutex<State<T, U>>,
}

struct State<T, U> {
    /// Oldest first.
    queued: VecDeque<Chunk<T>>,
    /// By the place of their first item in the output, with their size.
    done: BTreeMap<u64, (Done<U>, u64)>,
    outputs: Outputs,
    /// The next free place in the output of an unordered stage.
    published: u64,
    hired: usize,
    /// A worker was dropped before it was done, so some outputs may never come.
    deserted: bool,
    waiting: Option<(u64, Waker)>,
    supply: Supply,
    meter: Option<Meter>,
}

/// How a stage stood when it last took input.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Supply {
    /// Whether it had room, and the input had nothing yet.
    pub is_starved: bool,
    pub fill: f64,
}

impl<T, U> State<T, U> {
    fn measure(&mut self, workers: usize) {
        let Some(meter) = &mut self.meter else { return };
        let (working, full) =
            (self.hired as f64 / workers as f64, f64::from(!self.supply.is_starved));
        let (starved, blocked) = ((1.0 - working) * (1.0 - full), (1.0 - working) * full);
        meter.set(Levels { awaited: 0.0, full, fill: self.supply.fill, working, starved, blocked });
    }
}

impl<T, U> Board<T, U> {
    pub(super) fn new(
        workers: usize,
        ordered: bool,
        limit: Option<OutputLimit>,
        meter: Option<Meter>,
    ) -> Self {
        meter.iter().for_each(|meter| meter.counters.workers.store(workers, Relaxed));
        let state = State {
            queued: VecDeque::new(),
            done: BTreeMap::new(),
            outputs: Outputs::default(),
            published: 0,
            hired: 0,
            deserted: false,
            waiting: None,
            supply: Supply::default(),
            meter,
        };
        Self {
            workers: workers.into(),
            ordered,
            limit,
            cancelled: AtomicBool::new(false),
            state: Mutex::new(state),
        }
    }

    pub fn workers(&self) -> usize {
        self.workers.load(Relaxed)
    }

    /// Allows more workers if input is waiting for one, and says how many the caller must start.
    #[must_use]
    pub fn widen(&self, workers: usize) -> usize {
        let mut state = lock(&self.state);
        let hires = state.queued.len().min(workers - state.hired);
        if hires > 0 {
            state.hired += hires;
            self.workers.store(workers, Relaxed);
            state.meter.iter().for_each(|meter| meter.counters.workers.store(workers, Relaxed));
            state.measure(workers);
        }
        hires
    }

    pub fn is_measured(&self) -> bool {
        lock(&self.state).meter.is_some()
    }

    pub fn note(&self, supply: Supply) {
        let mut state = lock(&self.state);
        state.supply = supply;
        state.measure(self.workers());
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
        lock(&self.state).meter = None;
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Queues new input, and says whether the caller must start a worker.
    ///
    /// Input that trickles in while the workers are busy is joined, up to `size` items.
    #[must_use]
    pub fn post(&self, mut chunk: Chunk<T>, size: usize) -> bool {
        let mut state = lock(&self.state);
        let hire = state.hired < self.workers();
        state.hired += usize::from(hire);
        match state.queued.back_mut() {
            Some(last)
                if !hire
                    && last.first + last.items.len() as u64 == chunk.first
                    && last.items.len() + chunk.items.len() <= size =>
            {
                last.items.append(&mut chunk.items);
            }
            _ => state.queued.push_back(chunk),
        }
        hire
    }

    /// Returns the untouched rest of a chunk, and says how many workers the caller must start.
    #[must_use]
    pub fn give_back(&self, chunk: Chunk<T>) -> usize {
        let mut state = lock(&self.state);
        let hires = (self.workers() - state.hired).min(chunk.items.len());
        state.outputs.started -= chunk.items.len() as u64;
        state.hired += hires;
        state.measure(self.workers());
        let place = state.queued.partition_point(|queued| queued.first < chunk.first);
        state.queued.insert(place, chunk);
        hires
    }

    /// What may be made of the oldest input, if there is any and its output has room.
    fn room(&self, state: &State<T, U>) -> Option<Room> {
        let first = state.queued.front()?.first;
        let Some(limit) = &self.limit else {
            return Some(Room { items: usize::MAX, bytes: u64::MAX });
        };
        let (Outputs { started, given, bytes, recent, .. }, workers) =
            (state.outputs, self.workers() as u64);
        let ahead = if self.ordered { first } else { started } - given;
        let usual = OUTPUT_BYTES.saturating_mul(workers).saturating_sub(bytes);
        let mut items = match usual {
            0 => (limit.least as u64).saturating_mul(workers).saturating_sub(ahead),
            _ => u64::MAX,
        };
        if limit.bytes.has_budget() {
            let coming = recent.saturating_mul(started.saturating_sub(state.published));
            let room = limit.bytes.room(bytes.saturating_add(coming)).unwrap_or(0);
            // Until a size is known, two are made at a time.
            items = items.min(room.checked_div(recent).unwrap_or(2u64.saturating_sub(ahead)));
        }
        // The item that the stage gives next is made whatever is held.
        let items = usize::try_from(items.max(u64::from(ahead == 0))).unwrap_or(usize::MAX);
        let bytes = usual.min(limit.bytes.room(bytes).unwrap_or(0)) / workers;
        (items > 0).then_some(Room { items, bytes: bytes.max(1) })
    }

    /// The oldest inputs, the bytes that their outputs may take, and the room that is kept for those.
    fn take(&self, most: usize) -> Option<(Chunk<T>, u64, Weight)> {
        let mut state = lock(&self.state);
        let Some(room) = self.room(&state).filter(|_| !self.is_cancelled()) else {
            state.outputs.is_paused = !state.queued.is_empty();
            state.hired -= 1;
            state.measure(self.workers());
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
        state.outputs.started += chunk.items.len() as u64;
        let expected = state.outputs.recent.saturating_mul(chunk.items.len() as u64);
        let reserved = self.limit.as_ref().map(|limit| limit.bytes.reserve(expected));
        Some((chunk, room.bytes, reserved.unwrap_or_default()))
    }

    /// Notes that the stage has given `given` items in all, which has freed `bytes`, and says how
    /// many workers the caller must start.
    #[must_use]
    pub fn release(&self, given: u64, bytes: u64) -> usize {
        if self.limit.is_none() {
            return 0;
        }
        let mut state = lock(&self.state);
        (state.outputs.given, state.outputs.bytes) = (given, state.outputs.bytes - bytes);
        let room = if state.outputs.is_paused { self.room(&state) } else { None };
        let Some(room) = room else { return 0 };
        let queued = state.queued.iter().map(|chunk| chunk.items.len()).sum();
        let hires = (self.workers() - state.hired).min(room.items).min(queued);
        state.hired += hires;
        state.measure(self.workers());
        hires
    }

    /// Hands in the outputs for the inputs from number `first` on, which hold `bytes`.
    pub fn publish(&self, first: u64, done: Done<U>, bytes: u64) {
        let mut state = lock(&self.state);
        if bytes > 0 && self.limit.is_some() {
            let Outputs { bytes: held, recent, .. } = &mut state.outputs;
            *held += bytes;
            // A rise counts at once, and a fall slowly.
            *recent = bytes.div_ceil(done.items.len() as u64).max(*recent - *recent / 16);
        }
        let place = if self.ordered { first } else { state.published };
        state.published += done.items.len() as u64 + u64::from(done.failure.is_some());
        state.done.insert(place, (done, bytes));
        let waiting = state.waiting.take_if(|(awaited, _)| *awaited == place);
        drop(state);
        if let Some((_, waker)) = waiting {
            waker.wake();
        }
    }

    /// The outputs that start at `place`, and their size.
    pub fn poll_done(&self, place: u64, cx: &Context<'_>) -> Poll<(Done<U>, u64)> {
        let mut state = lock(&self.state);
        let lost = || (Done { items: Vec::new(), failure: Some(runtime_gone()) }, 0);
        let done = state.done.remove(&place).or_else(|| state.deserted.then(lost));
        state.waiting = done.is_none().then(|| (place, cx.waker().clone()));
        done.map_or(Poll::Pending, Poll::Ready)
    }
}

/// One worker's time at a board, which lasts until it finds no input or no room.
///
/// A runtime that shuts down drops its workers sooner, and the stage must not wait for them.
pub(crate) struct Shift<T, U> {
    board: Option<Arc<Board<T, U>>>,
    /// The room that is kept for the outputs of the current chunk.
    reserved: Weight,
}

impl<T, U> Shift<T, U> {
    pub fn new(board: Arc<Board<T, U>>) -> Self {
        Self { board: Some(board), reserved: Weight::default() }
    }

    /// Takes up to `most` of the oldest inputs, with the bytes that their outputs may take. A worker
    /// that gets none must stop.
    pub fn take(&mut self, most: usize) -> Option<(Chunk<T>, u64)> {
        self.reserved = Weight::default();
        let Some((chunk, room, reserved)) = self.board.as_ref()?.take(most) else {
            self.board = None;
            return None;
        };
        self.reserved = reserved;
        Some((chunk, room))
    }
}

impl<T, U> Drop for Shift<T, U> {
    fn drop(&mut self) {
        let Some(board) = &self.board else { return };
        let mut state = lock(&board.state);
        state.deserted = true;
        let waiting = state.waiting.take();
        drop(state);
        if let Some((_, waker)) = waiting {
            waker.wake();
        }
    }
}
