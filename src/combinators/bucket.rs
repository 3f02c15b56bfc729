//! `batch_by_bucket`: batches of items whose lengths lie between the same two edges.

use crate::combinators::batch::measure;
use crate::error::{Error, Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{LARGE, Members};
use crate::pipeline::plan::{Length, StageInfo, listed};
use crate::stream::budget::{Budget, Usage};
use crate::stream::sort_pool;

/// The length buckets of [`batch_by_bucket`](Pipeline::batch_by_bucket).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Buckets {
    edges: Edges,
    run: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Edges {
    Given(Vec<usize>),
    Estimated(usize),
}

impl Buckets {
    /// A bucket up to each of these rising lengths, and one for anything longer.
    ///
    /// Full batches of a bucket all have the size that its edge allows, so there are few shapes.
    pub fn from_edges(edges: impl IntoIterator<Item = usize>) -> Self {
        Self { edges: Edges::Given(edges.into_iter().collect()), run: 1 }
    }

    /// Up to `count` buckets, whose edges divide each pool's tokens evenly.
    pub fn estimated(count: usize) -> Self {
        Self { edges: Edges::Estimated(count), run: 1 }
    }

    /// Keeps `batches` of similar length together, so that after a [`deal`](Pipeline::deal) no
    /// rank waits for one with longer items. Every number of ranks that you may use should divide it.
    ///
    /// The largest batches of a pool are halved until the runs come out even.
    /// [`shard`](Pipeline::shard) needs none of this, since its ranks share one batch.
    pub fn in_runs_of(self, batches: usize) -> Self {
        Self { run: batches, ..self }
    }

    fn check(&self) -> Result<()> {
        positive("the run of batches", self.run)?;
        match &self.edges {
            Edges::Estimated(count) => positive("the number of buckets", *count),
            Edges::Given(edges) if edges.is_sorted_by(|a, b| a < b) => {
                positive("the first edge", *edges.first().unwrap_or(&1))
            }
            Edges::Given(edges) => Err(Error::setup(format!("the edges {edges:?} must rise"))),
        }
    }

    fn describe(&self) -> String {
        match &self.edges {
            Edges::Given(edges) => format!("edges={}, run={}", listed(edges), self.run),
            Edges::Estimated(count) => format!("buckets={count}, run={}", self.run),
        }
    }

    /// The edges for a pool with these lengths.
    fn edges(&self, lengths: impl Iterator<Item = usize>) -> Vec<usize> {
        let count = match &self.edges {
            Edges::Given(edges) => return edges.clone(),
            Edges::Estimated(count) => *count as u128,
        };
        let mut lengths: Vec<usize> = lengths.map(|len| len.max(1)).collect();
        lengths.sort_unstable();
        let (total, mut sum) = (lengths.iter().map(|&len| len as u128).sum::<u128>(), 0u128);
        lengths.retain(|&len| {
            sum += len as u128;
            sum.saturating_mul(count) / total > (sum - len as u128).saturating_mul(count) / total
        });
        lengths.dedup();
        lengths
    }
}

pub(super) fn batch_by_bucket<T: Send + 'static>(
    input: Pipeline<T>,
    pool: usize,
    buckets: Buckets,
    budget: Budget,
    len: impl Fn(&T) -> usize + Send + Sync + 'static,
) -> Pipeline<Vec<T>> {
    let arguments = format!("pool={pool}, {}, {}", buckets.describe(), budget.describe());
    let stage = StageInfo::ordered("batch_by_bucket", arguments)
        .grouping(None)
        .drawing("batch_by_bucket")
        .sifting_batches::<T>()
        .checked(sort_pool::check(pool))
        .checked(buckets.check())
        .checked(budget.check_untimed());
    input.windows(stage, pool, LARGE, Length::unknown, move |items, handle, rng| {
        let (mut outputs, mut good, mut members) = (Vec::new(), Vec::new(), Members::new(handle));
        for mut item in items {
            match measure(&mut item, &len, &budget, handle)? {
                Some(length) => good.push((length, item)),
                None => members.add(item, &mut outputs),
            }
        }
        let edges = buckets.edges(good.iter().map(|(length, _)| *length));
        let mut batches = cut(good, &edges, &budget);
        even_out(&mut batches, buckets.run);
        let mut runs: Vec<_> = batches.chunks_mut(buckets.run).collect();
        // A short run would put the ranks out of step with all that follow, so it stays last.
        let whole = runs.iter().filter(|run| run.len() == buckets.run).count();
        rng.shuffle(&mut runs[..whole]);
        for batch in runs.into_iter().flatten() {
            members.add_all(batch, &mut outputs);
            outputs.extend(members.take());
        }
        Ok(outputs)
    })
}

/// The batches of each bucket in turn, from the shortest.
fn cut<T>(mut items: Vec<(usize, T)>, edges: &[usize], budget: &Budget) -> Vec<Vec<T>> {
    let bucket_of = |length: usize| edges.partition_point(|&edge| edge < length);
    items.sort_by_cached_key(|(length, _)| bucket_of(*length));
    let (mut batches, mut usage, mut current) = (Vec::<Vec<_>>::new(), Usage::default(), None);
    for (length, item) in items {
        let bucket = bucket_of(length);
        let counted = edges.get(bucket).copied().unwrap_or(length);
        if current.replace(bucket) != Some(bucket) || !usage.fits(budget, counted) {
            batches.push(Vec::new());
            usage = Usage::default();
        }
        usage.add(budget, counted);
        batches.last_mut().expect("one was just begun").push(item);
    }
    batches
}

/// Halves the largest batches until their number is a multiple of `run`, or all have one item.
fn even_out<T>(batches: &mut Vec<Vec<T>>, run: usize) {
    while !batches.len().is_multiple_of(run) {
        let largest = (0..batches.len()).max_by_key(|&at| batches[at].len());
        let Some(at) = largest.filter(|&at| batches[at].len() > 1) else { break };
        let half = batches[at].len() / 2;
        let rest = batches[at].split_off(half);
        batches.insert(at + 1, rest);
    }
}
