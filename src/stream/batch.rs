//! `batch`: consecutive items in vectors. `batch_by_tokens` is the same stage with lengths.

use std::time::Duration;

use super::adapter::{adapter, or_panic};
use super::budget::{Budget, Usage};
use super::flow::{BULK, hint_plus};
use super::runner::{Feed, Runner, Step};
use crate::error::Result;
use crate::stage::{Context, Output, Stage};

adapter! {
    /// The stream of [`batch`](super::BatchStreamExt::batch) and `batch_drop_last`.
    Batch<S>(Batching<S::Item, Unit>) -> Vec<S::Item>
}

adapter! {
    /// The stream of [`try_batch`](super::BatchStreamExt::try_batch) and `try_batch_drop_last`.
    TryBatch<S, T, E>(TryBatching<T, E, Unit>) -> Result<Vec<T>, E>
    where S: futures::Stream<Item = Result<T, E>>
}

pub(super) type Batching<T, M> = Runner<T, Vec<T>, Batcher<Vec<T>, M>>;
pub(super) type TryBatching<T, E, M> =
    Runner<Result<T, E>, Result<Vec<T>, E>, Batcher<TryCollector<T, E>, M>>;

#[track_caller]
pub(super) fn batching<In, Out, C: Default, M>(
    budget: Budget,
    keep_last: bool,
    measure: M,
) -> Runner<In, Out, Batcher<C, M>> {
    or_panic(budget.check());
    Runner::new(Batcher::new(budget, keep_last, measure, C::default()))
}

/// Gathers the items of one batch.
pub(crate) trait Collector<In> {
    type Out;

    fn push(&mut self, item: In);

    /// Takes all of `items`.
    #[inline]
    fn push_all(&mut self, items: &mut Vec<In>) {
        items.drain(..).for_each(|item| self.push(item));
    }

    /// How many of a batch's slots these items take.
    #[inline]
    fn slots(&self, items: &[In]) -> usize {
        items.len()
    }

    /// Empties itself into `out`: its errors, then the batch if it is to be kept.
    fn empty(&mut self, keep: bool, out: &mut Output<Self::Out>);

    /// Whether every batch is exactly one output.
    const ONE_OUTPUT: bool = false;

    /// Whether its inputs can give many items at once. A plain stream cannot.
    const IN_BULK: bool = false;
}

/// Takes the items, and leaves room for as many again.
pub(crate) fn take_batch<T>(items: &mut Vec<T>) -> Vec<T> {
    let next = Vec::with_capacity(items.len());
    std::mem::replace(items, next)
}

impl<T> Collector<T> for Vec<T> {
    type Out = Vec<T>;
    const ONE_OUTPUT: bool = true;

    #[inline]
    fn push(&mut self, item: T) {
        Vec::push(self, item);
    }

    fn empty(&mut self, keep: bool, out: &mut Output<Vec<T>>) {
        out.extend(Some(take_batch(self)).filter(|_| keep));
    }
}

pub(super) struct TryCollector<T, E> {
    items: Vec<T>,
    errors: Vec<E>,
}

impl<T, E> Default for TryCollector<T, E> {
    fn default() -> Self {
        Self { items: Vec::new(), errors: Vec::new() }
    }
}

impl<T, E> Collector<Result<T, E>> for TryCollector<T, E> {
    type Out = Result<Vec<T>, E>;

    #[inline]
    fn push(&mut self, item: Result<T, E>) {
        match item {
            Ok(item) => self.items.push(item),
            Err(error) => self.errors.push(error),
        }
    }

    fn empty(&mut self, keep: bool, out: &mut Output<Self::Out>) {
        out.extend(self.errors.drain(..).map(Err));
        let batch = take_batch(&mut self.items);
        out.extend((keep && !batch.is_empty()).then_some(Ok(batch)));
    }
}

/// Gives an item's length in tokens.
pub(crate) trait Measure<In> {
    /// Whether every item counts as one token.
    const UNIT: bool = false;

    fn measure(&mut self, item: &mut In) -> Result<usize>;
}

pub(crate) struct Unit;

impl<In> Measure<In> for Unit {
    const UNIT: bool = true;

    #[inline]
    fn measure(&mut self, _item: &mut In) -> Result<usize> {
        Ok(1)
    }
}

/// The stage of all batchers that keep the order. Its state is the number of batches so far.
pub(crate) struct Batcher<C, M> {
    budget: Budget,
    keep_last: bool,
    measure: M,
    collector: C,
    usage: Usage,
    batches: u64,
}

impl<C, M> Batcher<C, M> {
    pub fn new(budget: Budget, keep_last: bool, measure: M, collector: C) -> Self {
        Self { budget, keep_last, measure, collector, usage: Usage::default(), batches: 0 }
    }

    /// Ends the batch, unless an item of length `len` would fit it.
    #[inline]
    fn make_room<In>(&mut self, len: usize, out: &mut Output<C::Out>)
    where
        C: Collector<In>,
    {
        if !self.usage.fits(&self.budget, len) {
            (self.usage, self.batches) = (Usage::default(), self.batches.wrapping_add(1));
            self.collector.empty(true, out);
        }
    }
}

impl<In, C: Collector<In>, M: Measure<In>> Stage<In> for Batcher<C, M> {
    type Out = C::Out;
    type State = u64;

    fn open(&mut self, _context: &Context, batches: Option<u64>) {
        self.batches = batches.unwrap_or(0);
    }

    #[inline]
    fn push(&mut self, mut item: In, out: &mut Output<C::Out>) -> Step {
        if self.collector.slots(std::slice::from_ref(&item)) == 0 {
            self.collector.push(item);
            return Ok(());
        }
        let len = self.measure.measure(&mut item)?;
        if !M::UNIT {
            self.make_room(len, out);
        }
        self.usage.add(&self.budget, len);
        self.collector.push(item);
        // A batch with no room for even the shortest item leaves without seeing the next.
        self.make_room(0, out);
        Ok(())
    }

    fn flush(&mut self, out: &mut Output<C::Out>) -> Step {
        if std::mem::take(&mut self.usage).count > 0 {
            self.batches = self.batches.wrapping_add(1);
            self.collector.empty(self.keep_last, out);
        } else {
            // It can hold errors that took no slot.
            self.collector.empty(false, out);
        }
        Ok(())
    }

    /// After a batch has left, it holds at most the item that did not fit.
    #[inline]
    fn snapshot(&self) -> Option<u64> {
        (self.usage.count <= 1).then_some(self.batches)
    }

    #[inline]
    fn held(&self) -> usize {
        self.usage.count.min(1)
    }
}

impl<In, C: Collector<In>, M: Measure<In>> Feed<In> for Batcher<C, M> {
    #[inline]
    fn room(&self, _outputs: usize) -> usize {
        let size = self.budget.fixed_size().filter(|_| M::UNIT && C::IN_BULK);
        size.map_or(1, |size| BULK.min(size - self.usage.count))
    }

    #[inline]
    fn push_all(&mut self, items: &mut Vec<In>, out: &mut Output<C::Out>) -> Step {
        self.usage.count += self.collector.slots(items);
        self.collector.push_all(items);
        self.make_room(0, out);
        Ok(())
    }

    #[inline]
    fn max_wait(&self) -> Option<Duration> {
        self.budget.wait.filter(|_| !M::UNIT)
    }

    fn size_hint(&self, input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        let (low, high) = hint_plus(input, self.usage.count);
        let size = self.budget.items;
        let batches = |len: usize| if self.keep_last { len.div_ceil(size) } else { len / size };
        (batches(low), if M::UNIT && C::ONE_OUTPUT { high.map(batches) } else { high })
    }
}
