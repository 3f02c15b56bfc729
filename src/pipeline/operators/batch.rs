//! Stages that gather items into batches.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::operators::group::Groups;
use crate::pipeline::operators::members::Members;
use crate::pipeline::operators::window::{LARGE, sorted_by};
use crate::pipeline::plan::sharing::Pace;
use crate::pipeline::plan::{Description, Length};
use crate::pipeline::run::handle::{StageHandle, Start};
use crate::pipeline::run::mark::{Mark, Marked, known_good};
use crate::stream::batch::{Basket, Batcher, Measure, Unit};
use crate::stream::budget::{Budget, Usage};
use crate::stream::sort_pool;

/// # Batches
///
/// A bad record takes a slot, so it shortens its batch, and comes out just before it. Put
/// [`skip_errors`](Self::skip_errors) first to have full batches. No batch is empty.
impl<T: Send + 'static> Pipeline<T> {
    /// Gathers `size` consecutive items at a time. The last batch may be shorter.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let batches: Vec<_> = sampler::sequential(5).batch(2).blocking().collect::<Result<_, _>>()?;
    /// assert_eq!(batches, [vec![0, 1], vec![2, 3], vec![4]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn batch(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch_by_count("batch", size, true)
    }

    /// [`batch`](Self::batch) without a short last batch, whose items are counted as dropped.
    pub fn batch_drop_last(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch_by_count("batch_drop_last", size, false)
    }

    /// Gathers consecutive items for as long as their number times the longest `len` fits the
    /// budget. An item that is over the budget by itself is a bad record.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let batches = Pipeline::from_vec(vec![10, 10, 10, 70]).batch_by_tokens(100, |&len| len);
    /// assert_eq!(batches.blocking().collect::<Result<Vec<_>, _>>()?, [vec![10, 10, 10], vec![70]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn batch_by_tokens<F>(self, budget: impl Into<Budget>, len: F) -> Pipeline<Vec<T>>
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        let (budget, len): (Budget, _) = (budget.into(), Arc::new(len));
        let unresumable = budget.wait.map(|_| "with `max_wait`, its batches depend on timing");
        let stage = Description {
            unresumable,
            ..Description::ordered("batch_by_tokens", budget.describe())
        }
        .grouping(budget.fixed_size().filter(|_| budget.wait.is_none()));
        self.then(stage.checked(budget.check()), Length::unknown, move |start| {
            let measure = Lengths { len: len.clone(), budget, handle: start.handle.clone() };
            Ok(Batcher::new(budget, true, measure, MarkedBasket::open(start)?))
        })
    }

    /// Sorts each pool of `pool` items by `len`, cuts it into batches within the budget, and
    /// shuffles those batches. There is then little padding, and no trend in length from step to step.
    ///
    /// Unlike [`sort_pool`](Self::sort_pool) followed by a batching stage, no batch spans two
    /// pools, so each pool can end in a short one. A pool's bad records come first.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let lengths = Pipeline::from_vec(vec![9, 1, 5, 8, 2, 4]);
    /// let batches = lengths.batch_sorted(6, Budget::items(2), |&len| len);
    /// let mut batches: Vec<_> = batches.blocking().collect::<Result<_, _>>()?;
    /// batches.sort();
    /// assert_eq!(batches, [[1, 2], [4, 5], [8, 9]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn batch_sorted<F>(self, pool: usize, budget: impl Into<Budget>, len: F) -> Pipeline<Vec<T>>
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        let budget: Budget = budget.into();
        let stage = Description::ordered(
            "batch_sorted",
            format_args!("pool={pool}, {}", budget.describe()),
        )
        .grouping(budget.fixed_size().filter(|&size| pool.is_multiple_of(size)));
        let stage = stage
            .drawing("batch_sorted")
            .checked(sort_pool::check(pool))
            .checked(budget.check_untimed());
        let batches = move |items: u64| {
            let (pool, size) = (pool as u64, budget.fixed_size()? as u64);
            Some(items.checked_div(pool)? * pool.div_ceil(size) + (items % pool).div_ceil(size))
        };
        self.windows(
            stage,
            pool,
            LARGE,
            move |length| length.map(batches),
            move |mut items, handle, rng| {
                let lengths = items
                    .iter_mut()
                    .map(|item| measure(item, &len, &budget, handle))
                    .collect::<Result<_>>()?;
                let (mut outputs, mut batches) = (Vec::new(), Vec::new());
                let (mut members, mut usage) = (Members::new(handle), Usage::default());
                for (length, item) in sorted_by(lengths, items) {
                    if let Some(length) = length {
                        if !usage.fits(&budget, length) {
                            batches.extend(members.take());
                            usage = Usage::default();
                        }
                        usage.add(&budget, length);
                    }
                    members.add(item, &mut outputs);
                }
                batches.extend(members.take());
                rng.shuffle(&mut batches);
                outputs.append(&mut batches);
                Ok(outputs)
            },
        )
    }

    fn batch_by_count(self, name: &str, size: usize, keep_last: bool) -> Pipeline<Vec<T>> {
        let budget = Budget::items(size);
        let batches = move |items: u64| {
            Some(
                items.checked_div(size as u64)?
                    + u64::from(keep_last && !items.is_multiple_of(size as u64)),
            )
        };
        let stage = Description::ordered(name, size)
            .grouping(Some(size))
            .paced(Pace::Batches(size))
            .checked(budget.check());
        let before = self.plan.length.clone();
        let mut batched = self.then(
            stage,
            move |length| length.map(batches),
            move |start| Ok(Batcher::new(budget, keep_last, Unit, MarkedBasket::open(start)?)),
        );
        let last = move |items: u64| {
            Some(
                items
                    .checked_rem(size as u64)
                    .filter(|&rest| keep_last && rest > 0)
                    .unwrap_or(size as u64),
            )
        };
        batched.plan.last_batch = Some(Arc::new(move |share| before(share).map(last)));
        batched
    }
}

/// The length of a good item. One that is over the budget is turned into a bad record.
#[inline]
pub(crate) fn measure<T>(
    item: &mut Marked<T>,
    len: &impl Fn(&T) -> usize,
    budget: &Budget,
    handle: &StageHandle,
) -> Result<Option<usize>> {
    let Ok(value) = &item.value else { return Ok(None) };
    let length = handle.guard(&item.trace, || len(value))?;
    let Some(reason) = budget.refuse(length) else { return Ok(Some(length)) };
    item.value = Err(handle.locate(Error::bad(reason), &item.trace));
    Ok(None)
}

struct Lengths<F> {
    len: Arc<F>,
    budget: Budget,
    handle: StageHandle,
}

impl<T, F: Fn(&T) -> usize> Measure<Marked<T>> for Lengths<F> {
    #[inline]
    fn measure(&mut self, item: &mut Marked<T>) -> Result<usize> {
        Ok(measure(item, &*self.len, &self.budget, &self.handle)?.unwrap_or(0))
    }
}

struct MarkedBasket<T> {
    members: Members<T>,
    /// The bad records so far.
    outputs: Vec<Marked<Vec<T>>>,
    last: Mark,
    groups: Groups,
    handle: StageHandle,
}

impl<T> MarkedBasket<T> {
    fn open(start: &mut Start) -> Result<Self> {
        let (groups, handle) = (Groups::open(start)?, start.handle.clone());
        Ok(Self {
            members: Members::new(&handle),
            outputs: Vec::new(),
            last: Mark::default(),
            groups,
            handle,
        })
    }
}

impl<T> Basket<Marked<T>> for MarkedBasket<T> {
    type Out = Marked<Vec<T>>;
    const IN_BULK: bool = true;

    #[inline]
    fn push(&mut self, mut item: Marked<T>) {
        self.last = std::mem::take(&mut item.mark);
        self.members.add(item, &mut self.outputs);
    }

    #[inline]
    fn push_all(&mut self, items: &mut Vec<Marked<T>>) {
        let Some(last) = items.last_mut() else { return };
        self.last = std::mem::take(&mut last.mark);
        self.members.add_all(items, &mut self.outputs);
    }

    fn empty(&mut self, keep: bool, out: &mut VecDeque<Self::Out>) -> Result<()> {
        match self.members.take() {
            Some(batch) if keep => self.outputs.push(batch),
            Some(batch) => self.handle.counters().dropped.add(known_good(batch.value).len() as u64),
            None => {}
        }
        self.groups.next(std::mem::take(&mut self.last)).seal_batch(&mut self.outputs)?;
        out.extend(self.outputs.drain(..));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.groups.finish()
    }
}
