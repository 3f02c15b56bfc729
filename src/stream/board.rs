//! The work of one parallel stage, shared between the stage and its workers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::pool::runtime_gone;
use crate::error::Error;
use crate::stats::gauge::{Levels, Meter};
use crate::sync::lock;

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

pub(crate) struct Board<T, U> {
    workers: AtomicUsize,
    ordered: bool,
    cancelled: AtomicBool,
    state: Mutex<State<T, U>>,
}

struct State<T, U> {
    /// Oldest first.
    queued: VecDeque<Chunk<T>>,
    /// By the place of their first item in the output.
    done: BTreeMap<u64, Done<U>>,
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
    pub fn new(workers: usize, ordered: bool, meter: Option<Meter>) -> Self {
        meter.iter().for_each(|meter| meter.counters.workers.store(workers, Relaxed));
        let state = State {
            queued: VecDeque::new(),
            done: BTreeMap::new(),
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
        state.hired += hires;
        state.measure(self.workers());
        let place = state.queued.partition_point(|queued| queued.first < chunk.first);
        state.queued.insert(place, chunk);
        hires
    }

    fn take(&self, most: usize) -> Option<Chunk<T>> {
        let mut state = lock(&self.state);
        match state.queued.front_mut().filter(|_| !self.is_cancelled()) {
            Some(chunk) if chunk.items.len() > most => {
                let first = chunk.first;
                chunk.first += most as u64;
                Some(Chunk { first, items: chunk.items.drain(..most).collect() })
            }
            Some(_) => state.queued.pop_front(),
            None => {
                state.hired -= 1;
                state.measure(self.workers());
                None
            }
        }
    }

    /// Hands in the outputs for the inputs from number `first` on.
    pub fn publish(&self, first: u64, done: Done<U>) {
        let mut state = lock(&self.state);
        let place = if self.ordered { first } else { state.published };
        state.published += done.items.len() as u64 + u64::from(done.failure.is_some());
        state.done.insert(place, done);
        let waiting = state.waiting.take_if(|(awaited, _)| *awaited == place);
        drop(state);
        if let Some((_, waker)) = waiting {
            waker.wake();
        }
    }

    /// The outputs that start at `place`.
    pub fn poll_done(&self, place: u64, cx: &Context<'_>) -> Poll<Done<U>> {
        let mut state = lock(&self.state);
        let lost = || Done { items: Vec::new(), failure: Some(runtime_gone()) };
        let done = state.done.remove(&place).or_else(|| state.deserted.then(lost));
        state.waiting = done.is_none().then(|| (place, cx.waker().clone()));
        done.map_or(Poll::Pending, Poll::Ready)
    }
}

/// One worker's time at a board, which lasts until it finds no input.
///
/// A runtime that shuts down drops its workers sooner, and the stage must not wait for them.
pub(crate) struct Shift<T, U>(Option<Arc<Board<T, U>>>);

impl<T, U> Shift<T, U> {
    pub fn new(board: Arc<Board<T, U>>) -> Self {
        Self(Some(board))
    }

    /// Takes up to `most` of the oldest inputs. A worker that gets none must stop.
    pub fn take(&mut self, most: usize) -> Option<Chunk<T>> {
        let chunk = self.0.as_ref()?.take(most);
        if chunk.is_none() {
            self.0 = None;
        }
        chunk
    }
}

impl<T, U> Drop for Shift<T, U> {
    fn drop(&mut self) {
        let Some(board) = &self.0 else { return };
        let mut state = lock(&board.state);
        state.deserted = true;
        let waiting = state.waiting.take();
        drop(state);
        if let Some((_, waker)) = waiting {
            waker.wake();
        }
    }
}
