//! Stages that gather items into batches.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{LARGE, Members, sorted_by};
use crate::pipeline::plan::{Length, Pace, StageInfo};
use crate::pipeline::run::{Marked, StageHandle, known_good};
use crate::stage::Output;
use crate::stream::batch::{Batcher, Collector, Measure, Unit};
use crate::stream::budget::{Budget, Usage};
use crate::stream::sort_pool;

pub(super) fn batch_by_tokens<T: Send + 'static>(
    input: Pipeline<T>,
    budget: Budget,
    len: impl Fn(&T) -> usize + Send + Sync + 'static,
) -> Pipeline<Vec<T>> {
    let len = Arc::new(len);
    let unresumable = budget.wait.map(|_| "with `max_wait`, its batches depend on timing");
    let stage = StageInfo::ordered("batch_by_tokens", budget.describe())
        .unresumable(unresumable)
        .sifting_batches::<T>()
        .grouping(budget.fixed_size().filter(|_| budget.wait.is_none()));
    input.add_stage(stage.checked(budget.check()), Length::unknown, move |start| {
        let measure = Lengths { len: len.clone(), budget, handle: start.handle.clone() };
        Ok(Batcher::new(budget, true, measure, MarkedCollector::new(&start.handle)))
    })
}

pub(super) fn batch_sorted<T: Send + 'static>(
    input: Pipeline<T>,
    pool: usize,
    budget: Budget,
    len: impl Fn(&T) -> usize + Send + Sync + 'static,
) -> Pipeline<Vec<T>> {
    let stage = StageInfo::ordered("batch_sorted", format!("pool={pool}, {}", budget.describe()))
        .grouping(budget.fixed_size().filter(|&size| pool.is_multiple_of(size)))
        .drawing("batch_sorted")
        .sifting_batches::<T>()
        .checked(sort_pool::check(pool))
        .checked(budget.check_untimed());
    let batches = move |items: u64| {
        let (pool, size) = (pool as u64, budget.fixed_size()? as u64);
        Some(items.checked_div(pool)? * pool.div_ceil(size) + (items % pool).div_ceil(size))
    };
    let length = move |length: Length| length.map(batches);
    input.windows(stage, pool, LARGE, length, move |mut items, handle, rng| {
        let lengths = items.iter_mut().map(|item| measure(item, &len, &budget, handle));
        let lengths = lengths.collect::<Result<_>>()?;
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
    })
}

pub(super) fn by_count<T: Send + 'static>(
    input: Pipeline<T>,
    name: &str,
    size: usize,
    keep_last: bool,
) -> Pipeline<Vec<T>> {
    let (budget, before) = (Budget::items(size), input.plan.length.clone());
    let stage = StageInfo::ordered(name, size).grouping(Some(size)).paced(Pace::Batches(size));
    let size = size as u64;
    let short = move |items: u64| items.checked_rem(size).filter(|&rest| keep_last && rest > 0);
    let batches = move |items: u64| Some(items.checked_div(size)? + short(items).map_or(0, |_| 1));
    let length = move |length: Length| length.map(batches);
    let mut batched = input.add_stage(stage.checked(budget.check()), length, move |start| {
        Ok(Batcher::new(budget, keep_last, Unit, MarkedCollector::new(&start.handle)))
    });
    let last = move |share| before(share).map(|items| short(items).or(Some(size)));
    batched.plan.last_batch = Some(Arc::new(last));
    batched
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

struct MarkedCollector<T> {
    members: Members<T>,
    bad: Vec<Marked<Vec<T>>>,
    counts_bad: bool,
    handle: StageHandle,
}

impl<T> MarkedCollector<T> {
    fn new(handle: &StageHandle) -> Self {
        let (members, counts_bad) = (Members::new(handle), handle.counts_bad());
        Self { members, bad: Vec::new(), counts_bad, handle: handle.clone() }
    }
}

impl<T> Collector<Marked<T>> for MarkedCollector<T> {
    type Out = Marked<Vec<T>>;
    const IN_BULK: bool = true;

    #[inline]
    fn push(&mut self, item: Marked<T>) {
        self.members.add(item, &mut self.bad);
    }

    #[inline]
    fn push_all(&mut self, items: &mut Vec<Marked<T>>) {
        self.members.add_all(items, &mut self.bad);
    }

    #[inline]
    fn slots(&self, items: &[Marked<T>]) -> usize {
        if self.counts_bad {
            items.len()
        } else {
            items.iter().filter(|item| item.value.is_ok()).count()
        }
    }

    fn empty(&mut self, keep: bool, out: &mut Output<Self::Out>) {
        out.extend(self.bad.drain(..));
        match self.members.take() {
            Some(batch) if keep => out.push(batch),
            Some(batch) => self.handle.counters().dropped.add(known_good(batch.value).len() as u64),
            None => {}
        }
    }
}
