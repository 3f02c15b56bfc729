//! The sizes of a pipeline's items, and a limit in bytes on all its buffers.
//!
//! An item is weighed where it is made, and carries that weight until the consumer has it.

use std::any::Any;
use std::convert::identity;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::Description;
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::mark::Marked;
use crate::stream::board::Done;
use crate::stream::bytes::{ByteLimit, Sizing, Weight, counted, known_bytes};
use crate::stream::flow::{BoxFlow, Flow, Polled, ready_or_end};

/// A user's closure that gives an item's size. It gives `None` for a value of another type.
pub(crate) type Scale = Arc<dyn Fn(&dyn Any) -> Option<usize> + Send + Sync>;

pub(crate) fn scale<T: 'static>(bytes: impl Fn(&T) -> usize + Send + Sync + 'static) -> Scale {
    Arc::new(move |item| item.downcast_ref().map(&bytes))
}

/// # Memory
impl<T: Send + 'static> Pipeline<T> {
    /// Says how many bytes each item of the last stage holds, for [`byte_budget`](Self::byte_budget).
    /// With or without that, buffers whose size you have not set then hold fewer large ones.
    ///
    /// `bytes` is called once for each item, as soon as it is made. In later stages the item counts as
    /// much, and a batch as much as its items, until another `weigh` says otherwise.
    pub fn weigh<F>(self, bytes: F) -> Self
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        let stage = Description { scale: Some(scale(bytes)), ..Description::new("weigh") };
        self.wrap(stage, identity, |mut start, input| input.open(start.input(0)))
    }
}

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
    pub(crate) fn has_scale(&self) -> bool {
        self.node().below.scale.is_some()
    }

    /// Whether its inputs or its outputs can have a weight.
    #[inline]
    pub fn is_weighed(&self) -> bool {
        self.node().follows_scale || self.has_scale()
    }

    /// A weight that counts towards the pipeline's budget.
    pub fn weight(&self, bytes: usize) -> Weight {
        Weight::new(bytes, self.run.byte_budget.clone())
    }

    /// What the pipeline's budget allows a buffer of this stage, if it has one and that applies here.
    pub fn byte_limit(&self) -> Option<ByteLimit> {
        // Neither one lane nor the items of one `weigh` may take it all, or the others would have no room.
        let scales = self.run.nodes.iter().filter(|node| node.stage.scale.is_some()).count();
        let budget = self.run.byte_budget.as_ref().filter(|_| self.is_weighed())?;
        Some(ByteLimit::share(budget, scales * self.run.copies(self.node)))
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
            output_limit: if self.has_scale() { limit.clone() } else { ByteLimit::NONE },
            input_limit: limit,
        }
    }

    /// Gives an output of this stage its weight, if a later stage says what that is.
    #[inline]
    pub fn weigh<T: 'static>(&self, item: &mut Marked<T>) -> Result<()> {
        self.node().below.scale.map_or(Ok(()), |scale| self.weigh_by(scale, item))
    }

    /// [`weigh`](Self::weigh) for each of several outputs, which a panic cuts short.
    #[inline]
    pub fn weigh_all<T: 'static>(&self, mut done: Done<Marked<T>>) -> Done<Marked<T>> {
        let Some(scale) = self.node().below.scale else { return done };
        let mut each = done.items.iter_mut().enumerate();
        if let Some((at, panic)) =
            each.find_map(|(at, item)| Some((at, self.weigh_by(scale, item).err()?)))
        {
            done.items.truncate(at);
            done.failure = Some(panic);
        }
        done
    }

    #[inline(never)]
    fn weigh_by<T: 'static>(&self, node: usize, item: &mut Marked<T>) -> Result<()> {
        let is_done = item.extra.as_ref().is_some_and(|extra| extra.weighed_by == Some(node));
        let (Ok(value), Some(scale), false) =
            (&item.value, &self.run.nodes[node].stage.scale, is_done)
        else {
            return Ok(());
        };
        let counters = self.counters();
        let told = Self { run: self.run.clone(), node }.guard(&item.trace, || scale(value))?;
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
