//! What `par_map` and `map_async` share: feeding workers, and collecting their results in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::buffer::{Amount, Controller, OUTPUT_BYTES};
use super::bytes::counted;
use super::flow::{BULK, Ending, Flow, Operator, Polled, hint_plus, ready_or_end};
use super::timed::{note_gathering, observe};
use super::work_queue::{Chunk, Done, InputState, WorkQueue};
use crate::error::Error;

/// What runs the workers of a stage: threads or tasks.
pub(crate) trait Executor: Send {
    /// How many items to hand over at a time, when `depth` may be in flight.
    fn chunk_size(&self, depth: usize) -> usize;

    /// How many items are worth taking from a batcher that is still gathering.
    fn at_once(&self) -> usize;

    /// Starts a worker, which takes chunks from the queue until there are none.
    fn start_worker(&mut self);

    /// Called when the stage has to keep its consumer waiting. Adds workers or room if that would
    /// help, and says whether it has.
    fn grow(&mut self, buffer: &mut Controller, is_full: bool) -> bool;
}

pub(crate) struct Parallel<T, U> {
    queue: Arc<WorkQueue<T, U>>,
    executor: Box<dyn Executor>,
    /// It limits the inputs, from when the stage takes them until it gives their outputs.
    buffer: Controller,
    size_of_inputs: fn(&[T]) -> u64,
    /// The size of a record that the stage parses.
    size_of_record: Option<fn(&T) -> usize>,
    /// For each chunk that has a size, the number of the item after it and that size; and their sum.
    chunk_bytes: VecDeque<(u64, u64)>,
    input_bytes: u64,
    has_sizes: bool,
    /// Whether a batcher upstream was still gathering when the stage last took input.
    is_timed: bool,
    chunk_size: usize,
    /// Items taken from the input, and items put out.
    taken: u64,
    given: u64,
    input: Ending,
    /// The input had nothing when last asked, so asking again for each output would be wasted.
    starved: bool,
    /// What the queue was last told, if it has a meter.
    reported: Option<InputState>,
    outputs: std::vec::IntoIter<U>,
    /// The size of all `outputs` when they came, and of one.
    output_bytes: u64,
    output_size: u64,
    /// What follows `outputs`.
    failure: Option<Error>,
}

impl<T, U> Parallel<T, U> {
    pub(super) fn new(
        queue: Arc<WorkQueue<T, U>>,
        executor: impl Executor + 'static,
        buffer: Controller,
        size_of_inputs: fn(&[T]) -> u64,
    ) -> Self {
        Self {
            reported: None,
            queue,
            chunk_size: executor.chunk_size(buffer.depth()),
            executor: Box::new(executor),
            buffer,
            size_of_inputs,
            size_of_record: None,
            chunk_bytes: VecDeque::new(),
            input_bytes: 0,
            has_sizes: false,
            is_timed: false,
            taken: 0,
            given: 0,
            input: Ending::default(),
            starved: false,
            outputs: Vec::new().into_iter(),
            output_bytes: 0,
            output_size: 0,
            failure: None,
        }
    }

    /// Holds only as many records as it would outputs of their size. Records that are large and yet
    /// quick to parse would otherwise fill a deep buffer.
    pub fn weighing(mut self, size_of_record: Option<fn(&T) -> usize>) -> Self {
        self.size_of_record = size_of_record;
        self
    }

    #[inline]
    fn in_flight(&self) -> usize {
        (self.taken - self.given) as usize
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.in_flight().saturating_add(self.chunk_size) <= self.buffer.depth()
            && self.admits(self.in_flight())
    }

    /// Whether the stage may take another input while it has `items`.
    #[inline]
    fn admits(&self, items: usize) -> bool {
        self.buffer.limit.admits(Amount { items, bytes: self.input_bytes })
            && !(self.is_timed && items >= self.executor.at_once())
    }

    /// Fits the depth and the chunks to items of this size, which is 0 if it is not known.
    fn resize(&mut self, size: u64) {
        self.buffer.fit(counted(OUTPUT_BYTES.saturating_mul(self.queue.workers())), size);
        self.chunk_size = self.executor.chunk_size(self.buffer.depth());
    }

    /// Takes up to a chunk of input.
    fn gather(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) -> Vec<T> {
        let mut items = Vec::new();
        loop {
            let before = items.len();
            // An inline map makes all that it is asked for, and any of those may be large.
            let one_by_one = before == 0 || (self.has_sizes && self.size_of_record.is_none());
            let most = if one_by_one { 1 } else { BULK.min(self.chunk_size - before) };
            self.starved = self.input.sift(input.poll_many(cx, &mut items, most)).is_none();
            self.input_bytes += match self.size_of_record {
                _ if !self.buffer.limit.counts_bytes() => 0,
                Some(size_of) => items[before..].iter().map(|item| counted(size_of(item))).sum(),
                None => (self.size_of_inputs)(&items[before..]),
            };
            self.has_sizes |= self.input_bytes > 0;
            let is_whole = items.len() >= self.chunk_size;
            if self.starved || is_whole || !self.admits(self.in_flight() + items.len()) {
                return items;
            }
            // Room for a whole chunk is only made once there is an item for it.
            if before == 0 && !items.is_empty() {
                items.reserve_exact(self.chunk_size.min(1024) - 1);
            }
        }
    }

    /// Waits until `outputs` has some.
    #[inline]
    fn poll_outputs(
        &mut self,
        input: &mut impl Flow<Item = T>,
        cx: &mut Context<'_>,
    ) -> Polled<()> {
        while self.outputs.len() == 0 {
            if let Some(failure) = self.failure.take() {
                return Poll::Ready(Some(Err(failure)));
            }
            self.fill(input, cx);
            if self.in_flight() == 0 {
                return self.input.report();
            }
            match self.queue.poll_done(self.given, cx) {
                Poll::Ready((Done { items, failure }, bytes)) => {
                    self.output_bytes = bytes;
                    self.output_size = bytes / items.len().max(1) as u64;
                    (self.outputs, self.failure) = (items.into_iter(), failure);
                }
                Poll::Pending if self.executor.grow(&mut self.buffer, !self.starved) => {}
                Poll::Pending => return Poll::Pending,
            }
        }
        Poll::Ready(Some(Ok(())))
    }

    /// Takes in new input for the room that `count` outputs leave.
    #[inline]
    fn release(&mut self, count: usize, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) {
        self.given += count as u64;
        self.buffer.tick(count);
        if self.outputs.len() == 0 && self.buffer.limit.counts_bytes() {
            self.release_bytes();
        }
        // A batch that is still gathering is left open until an output is wanted.
        if !self.starved && !self.is_timed && self.has_room() {
            self.fill(input, cx);
        }
    }

    #[inline(never)]
    fn release_bytes(&mut self) {
        while let Some((_, bytes)) = self.chunk_bytes.pop_front_if(|(end, _)| *end <= self.given) {
            self.input_bytes -= bytes;
        }
        let workers = self.queue.release(self.given, self.output_bytes);
        (0..workers).for_each(|_| self.executor.start_worker());
    }
}

impl<T, U> Operator<T> for Parallel<T, U> {
    type Out = U;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) -> Polled<U> {
        ready_or_end!(self.poll_outputs(input, cx));
        let output = self.outputs.next();
        self.release(1, input, cx);
        Poll::Ready(output.map(Ok))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = T>,
        cx: &mut Context<'_>,
        out: &mut Vec<U>,
        most: usize,
    ) -> Polled<()> {
        ready_or_end!(self.poll_outputs(input, cx));
        let count = most.min(self.outputs.len());
        out.extend(self.outputs.by_ref().take(count));
        self.release(count, input, cx);
        Poll::Ready(Some(Ok(())))
    }

    #[inline(never)]
    fn fill(&mut self, input: &mut impl Flow<Item = T>, cx: &mut Context<'_>) {
        self.resize(self.output_size);
        self.starved = !self.input.is_open();
        let before = self.taken;
        while !self.starved && self.has_room() {
            let (first, held) = (self.taken, self.input_bytes);
            let (items, is_timed) = observe(|| self.gather(input, cx));
            self.is_timed = is_timed && self.buffer.defers_to_batcher;
            if items.is_empty() {
                break;
            }
            let (count, bytes) = (items.len() as u64, self.input_bytes - held);
            self.taken += count;
            if bytes > 0 {
                self.chunk_bytes.push_back((self.taken, bytes));
            }
            if self.size_of_record.is_some() {
                self.resize(bytes / count);
            }
            if self.queue.push(Chunk { first, items: items.into() }, self.chunk_size) {
                self.executor.start_worker();
            }
        }
        if self.is_timed {
            note_gathering();
        }
        let fill = self.in_flight() as f64 / self.buffer.depth() as f64;
        let state = InputState { is_starved: self.starved && self.input.is_open(), fill };
        if self.queue.has_meter && (self.reported != Some(state) || self.taken > before) {
            self.queue.report(state);
            self.reported = Some(state);
        }
    }

    fn size_hint(&self, input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        hint_plus(input, self.in_flight())
    }
}

impl<T, U> Drop for Parallel<T, U> {
    fn drop(&mut self) {
        self.queue.cancel();
    }
}
