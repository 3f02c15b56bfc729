//! The sizes of a pipeline's items, and a limit in bytes on all its buffers.
//!
//! An item is weighed where it is made, and carries that weight until the consumer has it.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::handle::StageHandle;
use super::mark::Marked;
use crate::error::Result;
use crate::stream::bytes::{ByteLimit, Sizing, Weight, counted, known_bytes};
use crate::stream::flow::{BoxFlow, Flow, Polled, ready_or_end};
use crate::stream::work_queue::Done;

impl<T: 'static> Marked<T> {
    /// Its size as far as that is known, from its weight or its type.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        let known = self.value.as_ref().map_or(0, known_bytes);
        known.max(self.weight().map_or(0, Weight::bytes))
    }
}

impl StageHandle {
    /// Whether a later stage says what this stage's outputs weigh.
    #[inline]
    pub(crate) fn is_weighed_later(&self) -> bool {
        self.node().downstream.weighed_by.is_some()
    }

    /// Whether its inputs or its outputs can have a weight.
    #[inline]
    pub fn is_weighed(&self) -> bool {
        self.node().follows_weigh || self.is_weighed_later()
    }

    /// A weight that counts towards the pipeline's budget.
    pub fn weight(&self, bytes: usize) -> Weight {
        Weight::new(bytes, self.run.byte_budget.clone())
    }

    /// What the pipeline's budget allows a buffer of this stage, if it has one and that applies here.
    pub fn byte_limit(&self) -> Option<ByteLimit> {
        // Neither one lane nor the items of one `weigh` may take it all, or the others would have no room.
        let weighs =
            self.run.nodes.iter().filter(|node| node.stage.execution.size_of.is_some()).count();
        let budget = self.run.byte_budget.as_ref().filter(|_| self.is_weighed())?;
        Some(ByteLimit::share(budget, weighs * self.run.copies(self.node)))
    }

    /// How many openings of this stage divide its buffer among them.
    pub fn buffer_shares(&self) -> usize {
        if self.node().stage.execution.shares_buffer { self.run.copies(self.node) } else { 1 }
    }

    /// For a parallel stage, whose workers must pass each output to [`weigh`](Self::weigh).
    pub fn sizing<T: 'static, U: 'static>(
        &self,
    ) -> Sizing<Marked<T>, impl Fn(&Marked<U>) -> usize + use<T, U>> {
        let limit = self.byte_limit().unwrap_or(ByteLimit::NONE);
        Sizing {
            inputs: |items| items.iter().map(|item| counted(item.bytes())).sum(),
            output: Marked::<U>::bytes,
            // Other outputs take over the weight of their inputs, and so need no room.
            output_limit: if self.is_weighed_later() { limit.clone() } else { ByteLimit::NONE },
            input_limit: limit,
        }
    }

    /// Gives an output of this stage its weight, if a later stage says what that is.
    #[inline]
    pub fn weigh<T: 'static>(&self, item: &mut Marked<T>) -> Result<()> {
        self.node().downstream.weighed_by.map_or(Ok(()), |node| self.weigh_by(node, item))
    }

    /// [`weigh`](Self::weigh) for each of several outputs, which a panic cuts short.
    #[inline]
    pub fn weigh_all<T: 'static>(&self, mut done: Done<Marked<T>>) -> Done<Marked<T>> {
        let Some(node) = self.node().downstream.weighed_by else { return done };
        let weigh = |(at, item)| Some((at, self.weigh_by(node, item).err()?));
        if let Some((at, panic)) = done.items.iter_mut().enumerate().find_map(weigh) {
            done.items.truncate(at);
            done.failure = Some(panic);
        }
        done
    }

    #[inline(never)]
    fn weigh_by<T: 'static>(&self, node: usize, item: &mut Marked<T>) -> Result<()> {
        let is_done = item.extra.as_ref().is_some_and(|extra| extra.weighed_by == Some(node));
        let size_of = self.run.nodes[node].stage.execution.size_of.as_ref().filter(|_| !is_done);
        let (Ok(value), Some(size_of)) = (&item.value, size_of) else { return Ok(()) };
        let counters = self.counters();
        let told = Self { run: self.run.clone(), node }.guard(&item.trace, || size_of(value))?;
        let bytes = match (told, known_bytes(value)) {
            (Some(bytes), _) => {
                counters.batch_bytes.store(bytes, Relaxed);
                bytes.max(1)
            }
            // This is a sample, and only whole batches can be weighed.
            (None, 0) => counters.batch_bytes.load(Relaxed) / counters.samples.load(Relaxed).max(1),
            (None, known) => known,
        };
        let extra = item.extra.get_or_insert_default();
        (extra.weight, extra.weighed_by) = (Some(self.weight(bytes)), told.map(|_| node));
        Ok(())
    }
}

/// Weighs the outputs of a stage. It asks for them one at a time, since any may be large.
pub(crate) struct Weighing<T> {
    pub flow: BoxFlow<Marked<T>>,
    pub handle: StageHandle,
}

impl<T: 'static> Flow for Weighing<T> {
    type Item = Marked<T>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        let mut item = ready_or_end!(self.flow.poll_item(cx));
        self.handle.weigh(&mut item)?;
        Poll::Ready(Some(Ok(item)))
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.flow.advance(cx);
    }
}
