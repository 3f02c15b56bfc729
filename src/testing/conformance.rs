//! Proof by trial that a dataset, a source or a stage repeats and resumes.

use std::collections::VecDeque;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt};

use super::mock::Mock;
use crate::combinators::split::lanes::Lanes;
use crate::error::{BoxError, Error, ErrorKind, Result, require};
use crate::pipeline::dataset::{Access, Dataset};
use crate::pipeline::source::Source;
use crate::pipeline::{Checkpoint, Pipeline};
use crate::sampler;

/// How many items are checked, and how many are compared after each resume.
pub(super) const ITEMS: usize = 300;
pub(super) const AFTER_RESUME: usize = 20;
/// The entries of a source that are read to see whether its length and its lanes add up.
const COUNTED: usize = 5000;

/// An item, or a bad record's message.
pub(super) type Outcome<T> = Result<T, String>;

/// Up to `count` items, which must come without a failure.
async fn read<T: Send + 'static>(
    pipeline: &mut Pipeline<T>,
    count: usize,
) -> Result<Vec<Outcome<T>>> {
    StreamExt::take(pipeline, count).map(outcome).try_collect().await
}

fn outcome<T>(item: Result<T>) -> Result<Outcome<T>> {
    match item {
        Err(failure) if failure.is_fatal() => Err(failure),
        item => Ok(item.map_err(|bad| bad.to_string())),
    }
}

fn show<T: Debug>(item: Option<&Outcome<T>>) -> String {
    match item {
        Some(Ok(item)) => format!("{item:?}").chars().take(200).collect(),
        Some(Err(bad)) => format!("a bad record ({bad})"),
        None => "the end".to_string(),
    }
}

/// Refuses items that differ from those expected, the first of which has the number `first`.
pub(super) fn compare<T: PartialEq + Debug>(
    when: impl Display,
    first: usize,
    found: &[Outcome<T>],
    expected: &[Outcome<T>],
) -> Result<()> {
    let mut places = 0..found.len().max(expected.len());
    let Some(at) = places.find(|&at| found.get(at) != expected.get(at)) else { return Ok(()) };
    let (found, expected) = (show(found.get(at)), show(expected.get(at)));
    Err(Error::setup(format!("{when}, item {} was {found}, and not {expected}", first + at)))
}

fn through_json(checkpoint: Checkpoint) -> Result<Checkpoint> {
    serde_json::to_string(&checkpoint)
        .and_then(|json| serde_json::from_str(&json))
        .map_err(Error::checkpoint)
}

/// Checks that a pipeline's first 300 items come again on a second run, and after a resume at
/// every position. Checkpoints go through JSON, and come both from an unbroken run and from runs
/// that were resumed themselves.
///
/// Items must equal themselves, which those that hold NaN do not. A bad record counts as an item.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::testing::check_pipeline;
///
/// # #[tokio::main] async fn main() {
/// assert!(check_pipeline(sampler::random(20).shuffle(8).batch(3)).await.is_ok());
/// assert!(check_pipeline(sampler::random(20).map(|_| std::time::Instant::now())).await.is_err());
/// # }
/// ```
///
/// # Errors
///
/// The first difference, or the failure that ended the pipeline.
pub async fn check_pipeline<T: PartialEq + Debug + Send + 'static>(
    pipeline: Pipeline<T>,
) -> Result<()> {
    // Before any read, since a plain stream may wait for ever.
    pipeline.fresh().checkpoint()?;
    let expected = read(&mut pipeline.fresh(), ITEMS).await?;
    let (mut second, mut again, mut unbroken) = (pipeline.fresh(), Vec::new(), Vec::new());
    for _ in 0..ITEMS.min(expected.len() + 1) {
        unbroken.push(through_json(second.checkpoint()?)?);
        again.extend(read(&mut second, 1).await?);
    }
    drop(second);
    compare("on a second run", 0, &again, &expected)?;

    let mut chained = None;
    for (given, saved) in unbroken.into_iter().enumerate() {
        let when = format!("after a resume at item {given}");
        let count = AFTER_RESUME.min(ITEMS - given);
        let other = chained.take().filter(|chained| *chained != saved);
        for saved in [saved].into_iter().chain(other) {
            let mut resumed = pipeline.fresh().resume(saved);
            let failed = |error: Error| error.context(&when);
            let mut found = read(&mut resumed, 1).await.map_err(failed)?;
            chained = Some(through_json(resumed.checkpoint()?)?);
            found.extend(read(&mut resumed, count - 1).await.map_err(failed)?);
            compare(&when, given, &found, &expected[given..expected.len().min(given + count)])?;
        }
    }
    Ok(())
}

/// [`check_pipeline`] on your stages, over the numbers `0..100`: clean, with bad records, shuffled
/// over two epochs, and with none at all.
///
/// It finds closures that keep state of their own, where a [`scan`](Pipeline::scan) is needed.
pub async fn check_stage<T: PartialEq + Debug + Send + 'static>(
    stage: impl Fn(Pipeline<usize>) -> Pipeline<T>,
) -> Result<()> {
    let faulty = [0, 41, 42, 99].into_iter().fold(Mock::new(100), Mock::bad_at);
    let inputs = [
        ("clean input", sampler::sequential(100)),
        ("input with bad records", Pipeline::from_source(faulty.source())),
        ("shuffled input", sampler::random(100).epochs(2)),
        ("empty input", sampler::sequential(0)),
    ];
    for (name, input) in inputs {
        let checked = check_pipeline(stage(input).replicated()).await;
        checked.map_err(|error| error.context(format_args!("on {name}")))?;
    }
    Ok(())
}

/// [`check_pipeline`] on a source, in two epochs and on three lanes.
///
/// It reads until the end or the 5,000th entry, so give it no source that waits for ever before that. If there are fewer, its [`len`](Source::len)
/// must be right, and 2, 3 and 7 lanes must together give each entry once; a lane may be empty. If there are more, its
/// lanes must only not all start as the whole source does.
pub async fn check_source<S: Source<Item: PartialEq + Debug>>(source: S) -> Result<()> {
    let (len, whole) = (source.len(), Pipeline::from_source(source).replicated());
    check_pipeline(whole.fresh()).await?;
    check_pipeline(whole.epoch(1)).await.map_err(|error| error.context("in epoch 1"))?;
    let in_lanes = |count| whole.fresh().lanes(Lanes::uneven(count));
    check_pipeline(in_lanes(3)).await.map_err(|error| error.context("on 3 lanes"))?;

    let entries = read(&mut whole.fresh(), COUNTED).await?;
    let count = entries.len();
    if let Some(len) = len.filter(|&len| len.min(COUNTED as u64) != count as u64) {
        let more = if count == COUNTED { " or more" } else { "" };
        return Err(Error::setup(format!("`len` says {len}, but there are {count}{more} entries")));
    }
    if count == COUNTED {
        let firsts = read(&mut in_lanes(3), ITEMS).await?;
        let is_whole =
            |(turn, entry): (&[Outcome<_>], _)| turn.iter().all(|own| is_same(own, entry));
        // Entries that repeat could start each part of a sound source.
        let varies = !entries[1..].iter().any(|entry| is_same(entry, &entries[0]));
        let repeats =
            varies && firsts.len() == ITEMS && firsts.chunks(3).zip(&entries).all(is_whole);
        return require!(
            !repeats,
            "each of 3 lanes starts with the same entries as the whole source"
        );
    }
    for lanes in [3, 2, 7] {
        let mut missing = VecDeque::from_iter(&entries);
        let given = read(&mut in_lanes(lanes), COUNTED).await;
        for entry in given.map_err(|error| error.context(format_args!("on {lanes} lanes")))? {
            let Some(at) = missing.iter().position(|whole| is_same(whole, &entry)) else {
                let extra = show(Some(&entry));
                return Err(Error::setup(format!(
                    "{lanes} lanes gave the entry {extra} more often than the whole source"
                )));
            };
            missing.remove(at);
        }
        let lost = missing.pop_front();
        require!(lost.is_none(), "none of {lanes} lanes gave the entry {}", show(lost))?;
    }
    Ok(())
}

/// Bad records count as equal, since a message has the record's place in its lane.
fn is_same<T: PartialEq>(one: &Outcome<T>, other: &Outcome<T>) -> bool {
    one.as_ref().ok() == other.as_ref().ok()
}

/// Checks up to 300 samples of a dataset, from its first to its last.
///
/// Each must be the same from `get` and from `get_many`, in any order, and through a
/// [`fetch`](Pipeline::fetch) that passes [`check_pipeline`]. [`Access::InMemory`] must never wait.
///
/// ```
/// use batchline::prelude::*;
///
/// # #[tokio::main] async fn main() {
/// let squares = dataset::from_fn(10, async |index| Ok::<_, BoxError>(index * index));
/// assert!(batchline::testing::check_dataset(squares).await.is_ok());
/// # }
/// ```
pub async fn check_dataset<D: Dataset<Item: PartialEq + Debug>>(dataset: D) -> Result<()> {
    let (len, identity, access) = (dataset.len(), dataset.identity(), dataset.access());
    let count = len.min(ITEMS);
    // In runs of four, since reads of neighbours are often joined.
    let skipped = |run: usize| (len - count) as u128 * run as u128 / (ITEMS as u128 / 4 - 1);
    let indices: Vec<usize> = (0..count).map(|at| at + skipped(at / 4) as usize).collect();
    let adopt = |error| Error::adopt(ErrorKind::BadRecord, error);
    let outcome = |result: Result<D::Item, BoxError>| outcome(result.map_err(adopt)).map(|it| [it]);
    let mut expected = Vec::new();
    for &index in &indices {
        expected.push(outcome(dataset.get(index).await)?);
    }
    let twice = (0..count).flat_map(|at| [at, at]);
    let order: Vec<usize> = (0..count).chain((0..count).rev()).chain(twice).collect();
    for places in order.chunks(if let Access::Bulk(bulk) = access { bulk.max(1) } else { 7 }) {
        let wanted: Vec<usize> = places.iter().map(|&at| indices[at]).collect();
        let reading = tokio::task::coop::unconstrained(dataset.get_many(&wanted));
        let found =
            if access == Access::InMemory { reading.now_or_never() } else { Some(reading.await) };
        let found =
            found.ok_or_else(|| Error::setup("a read waited, but `access` says `InMemory`"))?;
        let (results, asked) = (found.len(), wanted.len());
        require!(results == asked, "`get_many` gave {results} results for {asked} indices")?;
        for (&at, sample) in places.iter().zip(found) {
            compare("read again by `get_many`", indices[at], &outcome(sample)?, &expected[at])?;
        }
    }
    let dataset = Arc::new(dataset);
    let mut fetch = sampler::sequential(indices.clone()).fetch(dataset.clone(), 4).replicated();
    for (at, sample) in read(&mut fetch, ITEMS).await?.into_iter().enumerate() {
        // A bad record's message now has its origin too.
        if sample.is_ok() || expected[at][0].is_ok() {
            compare("with several reads at once", indices[at], &[sample], &expected[at])?;
        }
    }
    check_pipeline(sampler::random(indices).fetch(dataset.clone(), 4).replicated()).await?;
    let is_unchanged = (dataset.len(), dataset.identity()) == (len, identity);
    require!(is_unchanged, "`len` or `identity` changed while the dataset was read")
}
