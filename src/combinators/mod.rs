//! Every method of [`Pipeline`], with its docs, grouped by task.
//!
//! A method of more than a few lines calls a function in a file beside this one or with the
//! reader, sampler or packer that it belongs to.

mod aligned;
mod batch;
pub(crate) mod bucket;
mod count;
mod custom;
mod epochs;
mod flat_map;
mod join;
pub(crate) mod many;
mod map;
pub(crate) mod mix;
mod prefetch;
mod scan;
mod side;
pub(crate) mod split;
mod window;

use std::convert::{Infallible, identity};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::{FutureExt, Stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::bucket::Buckets;
use self::many::Chunk;
use self::mix::{Mix, Stop};
use self::split::distribute::{self, GlobalBatch, samples};
use self::split::lanes::{self, Lanes};
use self::split::{deal, shard};
use crate::collate::pack::{self, PackedRow, Packing};
use crate::collate::sequence::bptt;
use crate::data::{Grid, Record, Schema};
use crate::error::{BoxError, Error, Origin, Result};
use crate::pipeline::blocking::Blocking;
use crate::pipeline::build::{SEEDED_MAP, fetch, item_rng, unordered};
use crate::pipeline::checkpoint::folder::CheckpointFolder;
use crate::pipeline::dataset::{self, Dataset};
use crate::pipeline::plan::{End, Fillers, Length, Order, Pace, StageInfo};
use crate::pipeline::ranks::{Replica, Tail};
use crate::pipeline::source::{self, Source};
use crate::pipeline::{Checkpoint, Pipeline, SampleBatch, Step, counts, save, search, vote};
use crate::random::rng::SeededRng;
use crate::sampler::{self, CandidateSampler, Negatives, negatives};
use crate::stage::{Context, Stage};
use crate::stats::Stats;
use crate::stats::recording::Recording;
use crate::stream::budget::Budget;
use crate::stream::concurrency::{Auto, Concurrency, PrefetchDepth, Workers};
use crate::stream::shuffle;
use crate::stream::threads::Threads;
use crate::transform::{Transforms, controller};

/// # Sources
impl<T: Send + 'static> Pipeline<T> {
    /// A pipeline that reads a [`Source`].
    pub fn from_source<S: Source<Item = T>>(source: S) -> Self {
        source::from_source(source)
    }

    /// A pipeline that reads any stream, such as a channel.
    ///
    /// A stream can be read only once, so there are no checkpoints and no second epoch; a
    /// [`Source`] has both. For a stream of results, follow this with `.try_map(|result| result)`.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let pairs = Pipeline::from_stream(futures::stream::iter(0..3)).batch(2);
    /// assert!(pairs.checkpoint().is_err());
    /// assert_eq!(pairs.blocking().collect::<Result<Vec<_>, _>>()?, [vec![0, 1], vec![2]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn from_stream(stream: impl Stream<Item = T> + Send + 'static) -> Self {
        source::from_stream(stream)
    }
}

impl<T: Clone + Send + Sync + 'static> Pipeline<T> {
    /// Clones of these items, in order. It is short for a [`sequential`](sampler::sequential)
    /// sampler that fetches from [`dataset::from_vec`].
    pub fn from_vec(items: Vec<T>) -> Self {
        sampler::sequential(items.len()).fetch(dataset::from_vec(items), Auto)
    }
}

/// # Quick work on each item
///
/// These closures run on an async task, so keep them to a few microseconds and give heavier work
/// to [`par_map`](Self::par_map). Bad records pass them by. A closure must depend only on its
/// arguments, or a resume cannot repeat what it did.
impl<T: Send + 'static> Pipeline<T> {
    /// Maps each item.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let odd = sampler::sequential(5).filter(|n| n % 2 == 1).map(|n| n * 10);
    /// assert_eq!(odd.blocking().collect::<Result<Vec<_>, _>>()?, [10, 30]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn map<U, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        map::map(self, f)
    }

    /// Shows each good item to `f`, when the stage reaches it, which can be ahead of the consumer.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let (sender, seen) = std::sync::mpsc::channel();
    /// let batches = sampler::sequential(3).inspect(move |&n| sender.send(n).unwrap()).batch(2);
    /// assert_eq!(batches.blocking().count(), 2);
    /// assert_eq!(Vec::from_iter(seen.try_iter()), [0, 1, 2]);
    /// ```
    pub fn inspect(self, f: impl Fn(&T) + Send + Sync + 'static) -> Self {
        let shown = self.map(move |item| {
            f(&item);
            item
        });
        shown.named("inspect")
    }

    /// Maps each item, and makes a bad record of an error.
    ///
    /// A closure that uses `?` must name its error type once, as `Ok::<_, BoxError>(..)` does.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut doubled = Pipeline::from_vec(vec!["4", "x"]).try_map(|text| Ok::<_, BoxError>(text.parse::<u8>()? * 2)).blocking();
    /// assert_eq!(doubled.next().unwrap().unwrap(), 8);
    /// assert!(!doubled.next().unwrap().unwrap_err().is_fatal());
    /// ```
    pub fn try_map<U, E, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.map_inline(StageInfo::new("map"), move |item, _, _| f(item).map_err(Into::into))
    }

    /// Maps each item with a generator of its own.
    ///
    /// The generator depends on the seed, the epoch, the item's origin and the number of seeded
    /// maps upstream. Order, concurrency, resumes and unseeded maps do not change it.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let noisy = sampler::sequential(3).map_seeded(|i, rng| i as f64 + rng.uniform());
    /// let run = |epoch| noisy.epoch(epoch).blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(run(0)?, run(0)?);
    /// assert_ne!(run(0)?, run(1)?);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn map_seeded<U, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T, &mut SeededRng) -> U + Send + Sync + 'static,
    {
        self.try_map_seeded(move |item, rng| Ok::<U, Infallible>(f(item, rng))).infallible()
    }

    /// [`map_seeded`](Self::map_seeded) that makes a bad record of an error.
    pub fn try_map_seeded<U, E, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T, &mut SeededRng) -> Result<U, E> + Send + Sync + 'static,
    {
        self.map_inline(StageInfo::new("map").drawing(SEEDED_MAP), move |item, trace, start| {
            f(item, &mut item_rng(start, trace)).map_err(Into::into)
        })
    }

    /// Pairs each item with its origin.
    ///
    /// A later [`Tail::Pad`] marks its [fillers](Origin::is_filler) in these pairs, or in
    /// batches of them. If a map in between has made another type of them, it cannot, and on several ranks
    /// the pipeline is refused unless a `with_origin` also follows the split. After the split, it is refused
    /// where a stage in between, such as a `window` or a second `batch`, cannot keep track of the fillers.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut items = Pipeline::from_vec(vec!["a", "b"]).skip(1).with_origin().blocking();
    /// let (origin, item) = items.next().unwrap()?;
    /// assert_eq!((origin.record(), item), (1, "b"));
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn with_origin(self) -> Pipeline<(Origin, T)> {
        map::with_origin(self)
    }

    /// Keeps the items for which `keep` is true, and counts the others as dropped.
    ///
    /// After a [`repeat`](Self::repeat), a million dropped in a row that cover a whole pass end the stream
    /// with an error.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        map::filter(self, keep)
    }

    /// Maps each item, and leaves out those for which `f` gives `None`, counted as dropped.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let numbers = Pipeline::from_vec(vec!["1", "n/a", "3"]).filter_map(|text| text.parse().ok());
    /// assert_eq!(numbers.blocking().collect::<Result<Vec<u8>, _>>()?, [1, 3]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn filter_map<U, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> Option<U> + Send + Sync + 'static,
    {
        self.map(f).filter(Option::is_some).map(|kept| kept.expect("the others were left out"))
    }

    /// Replaces each item with the items of `f`'s result, which are taken one at a time.
    ///
    /// It runs on an async task, as [`map`](Self::map) does. For heavy work, make a `Vec` in a
    /// `par_map`, and follow it with [`flatten`](Self::flatten).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let words = Pipeline::from_vec(vec!["a b", "", "c"]).flat_map(str::split_whitespace);
    /// assert_eq!(words.blocking().collect::<Result<Vec<_>, _>>()?, ["a", "b", "c"]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn flat_map<I, F>(self, f: F) -> Pipeline<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
        F: Fn(T) -> I + Send + Sync + 'static,
    {
        flat_map::flat_map(self, move |item| f(item).into_iter())
    }

    /// Replaces each collection with its items.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let pieces = sampler::sequential(3).par_map(Auto, |n| vec![n; n]).flatten();
    /// assert_eq!(pieces.blocking().collect::<Result<Vec<_>, _>>()?, [1, 2, 2]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn flatten(self) -> Pipeline<T::Item>
    where
        T: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        self.flat_map(|items| items)
    }
}

/// # Parallel work on each item
///
/// The forms without `_unordered` give the same output at any [`Concurrency`]. The `try_` forms
/// make a bad record of an error. A panic ends the stream with an error that names the stage and
/// the record, after the items before it.
impl<T: Send + 'static> Pipeline<T> {
    /// Maps items on worker threads, within the pipeline's [`cpu_budget`](Self::cpu_budget), as
    /// [`BatchStreamExt::par_map`](crate::BatchStreamExt::par_map) does. A `Result` from `f` is
    /// an item like any other: a closure that can fail needs [`try_par_map`](Self::try_par_map).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let squares = sampler::sequential(4).par_map(Auto, |i| i * i);
    /// assert_eq!(squares.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 4, 9]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn par_map<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_par_map(workers, move |item| Ok::<U, Infallible>(f(item))).infallible()
    }

    /// [`par_map`](Self::par_map) with a closure that can fail.
    pub fn try_par_map<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.map_on_workers(StageInfo::new("par_map"), workers.into(), move |item, _, _| {
            f(item).map_err(Into::into)
        })
    }

    /// [`par_map`](Self::par_map) with the generator that [`map_seeded`](Self::map_seeded) would give.
    pub fn par_map_seeded<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T, &mut SeededRng) -> U + Send + Sync + 'static,
    {
        self.try_par_map_seeded(workers, move |item, rng| Ok::<U, Infallible>(f(item, rng)))
            .infallible()
    }

    /// [`par_map_seeded`](Self::par_map_seeded) with a closure that can fail.
    pub fn try_par_map_seeded<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T, &mut SeededRng) -> Result<U, E> + Send + Sync + 'static,
    {
        let stage = StageInfo::new("par_map").drawing(SEEDED_MAP);
        self.map_on_workers(stage, workers.into(), move |item, trace, start| {
            f(item, &mut item_rng(start, trace)).map_err(Into::into)
        })
    }

    /// [`try_par_map`](Self::try_par_map) with one call for several consecutive items, for work that has a price
    /// for each call, such as a lock to take or a message to send.
    ///
    /// `f` takes items from the iterator, and gives one result for each that it took, in order. A call has about
    /// a millisecond's worth, or what [`Workers::chunk_time`] says. That depends on timing, so no result may depend on the other items.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let table = std::sync::Mutex::new(vec![10, 20, 30]);
    /// let found = sampler::sequential(3).try_par_map_many(Auto, move |indices| {
    ///     let table = table.lock().unwrap();
    ///     indices.map(|at| table.get(at).copied().ok_or("there is no such row")).collect()
    /// });
    /// assert_eq!(found.blocking().collect::<Result<Vec<_>, _>>()?, [10, 20, 30]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn try_par_map_many<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(&mut Chunk<'_, T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
    {
        many::on_items(self, workers.into(), f)
    }

    /// [`par_map`](Self::par_map) in the order of completion. It rules out checkpoints.
    pub fn par_map_unordered<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_par_map_unordered(workers, move |item| Ok::<U, Infallible>(f(item))).infallible()
    }

    /// [`par_map_unordered`](Self::par_map_unordered) with a closure that can fail.
    pub fn try_par_map_unordered<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        let stage = unordered("par_map_unordered");
        self.map_on_workers(stage, workers.into(), move |item, _, _| f(item).map_err(Into::into))
    }

    /// Maps items through futures that run on tasks, as
    /// [`BatchStreamExt::map_async`](crate::BatchStreamExt::map_async) does.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let lengths = Pipeline::from_vec(vec!["a", "bcd"]).map_async(8, async |name| name.len());
    /// assert_eq!(lengths.blocking().collect::<Result<Vec<_>, _>>()?, [1, 3]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn map_async<Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<Fut::Output>
    where
        Fut: Future<Output: Send + 'static> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.try_map_async(concurrency, move |item| f(item).never_error()).infallible()
    }

    /// [`map_async`](Self::map_async) with futures that can fail.
    pub fn try_map_async<U, E, Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<U, E>> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.map_on_tasks(StageInfo::new("map_async"), concurrency.into(), f)
    }

    /// [`map_async`](Self::map_async) in the order of completion. It rules out checkpoints.
    pub fn map_async_unordered<Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<Fut::Output>
    where
        Fut: Future<Output: Send + 'static> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.try_map_async_unordered(concurrency, move |item| f(item).never_error()).infallible()
    }

    /// [`map_async_unordered`](Self::map_async_unordered) with futures that can fail.
    pub fn try_map_async_unordered<U, E, Fut, F>(
        self,
        concurrency: impl Into<Concurrency>,
        f: F,
    ) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<U, E>> + Send,
        F: Fn(T) -> Fut + Send + Sync + 'static,
    {
        self.map_on_tasks(unordered("map_async_unordered"), concurrency.into(), f)
    }
}

/// # The samples of a batch
///
/// These share out single samples among the workers, across the ends of batches. A bad sample
/// shortens its batch and comes out just before it. The batch comes even if nothing is left of it,
/// so ranks stay in step.
impl<T: Send + 'static, B: SampleBatch<Sample = T>> Pipeline<B> {
    /// [`par_map`](Self::par_map) on each sample of each batch.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let doubled = sampler::sequential(3).batch(2).par_map_each(Auto, |i| i * 2);
    /// assert_eq!(doubled.blocking().collect::<Result<Vec<_>, _>>()?, [vec![0, 2], vec![4]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn par_map_each<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<B::With<Vec<U>>>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_par_map_each(workers, move |sample| Ok::<U, Infallible>(f(sample)))
    }

    /// [`par_map_each`](Self::par_map_each) with a closure that can fail.
    pub fn try_par_map_each<U, E, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> Pipeline<B::With<Vec<U>>>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.each_on_workers(StageInfo::new("par_map_each"), workers.into(), move |sample, _, _| {
            f(sample).map_err(Into::into)
        })
    }

    /// [`par_map_each`](Self::par_map_each) with the generator that the sample would get from
    /// [`map_seeded`](Self::map_seeded) by itself, whatever its batch and its rank.
    pub fn par_map_each_seeded<U, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> Pipeline<B::With<Vec<U>>>
    where
        U: Send + 'static,
        F: Fn(T, &mut SeededRng) -> U + Send + Sync + 'static,
    {
        self.try_par_map_each_seeded(workers, move |sample, rng| {
            Ok::<U, Infallible>(f(sample, rng))
        })
    }

    /// [`par_map_each_seeded`](Self::par_map_each_seeded) with a closure that can fail.
    pub fn try_par_map_each_seeded<U, E, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> Pipeline<B::With<Vec<U>>>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T, &mut SeededRng) -> Result<U, E> + Send + Sync + 'static,
    {
        let stage = StageInfo::new("par_map_each").drawing(SEEDED_MAP);
        self.each_on_workers(stage, workers.into(), move |sample, trace, start| {
            f(sample, &mut item_rng(start, trace)).map_err(Into::into)
        })
    }
}

/// # Reading by index
impl Pipeline<usize> {
    /// Reads the sample at each index, in order, with up to `concurrency` reads under way.
    ///
    /// The dataset's [`access`](Dataset::access) decides whether a read takes one index or many.
    /// An index past the end stops the pipeline. See [`Dataset`] for an example.
    pub fn fetch<D: Dataset>(
        self,
        dataset: D,
        concurrency: impl Into<Concurrency>,
    ) -> Pipeline<D::Item> {
        let (stage, open) = fetch::prepare(dataset, concurrency.into());
        self.then(stage.paced(Pace::MayFail), identity, move |start| Ok(open(start)))
    }
}

impl<B: SampleBatch<Sample = usize>> Pipeline<B> {
    /// Reads the samples of each batch of indices. Reads go on across the ends of batches, and a bad
    /// sample is treated as in [the other stages on samples](#the-samples-of-a-batch).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let letters = dataset::from_vec(vec!['a', 'b', 'c']);
    /// let batches = sampler::sequential(3).batch(2).fetch(letters, Auto);
    /// assert_eq!(batches.blocking().collect::<Result<Vec<_>, _>>()?, [vec!['a', 'b'], vec!['c']]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn fetch<D: Dataset>(
        self,
        dataset: D,
        concurrency: impl Into<Concurrency>,
    ) -> Pipeline<B::With<Vec<D::Item>>> {
        let (stage, open) = fetch::prepare(dataset, concurrency.into());
        self.over_samples(stage, B::put_together, open)
    }
}

/// # Stages of your own
impl<T: Send + 'static> Pipeline<T> {
    /// Adds a [`Stage`] of your own. Each pass and each lane runs a clone of it.
    ///
    /// It runs on an async task, as [`map`](Self::map) does. Bad records pass it by. An output has the
    /// origin of the input that brought it out. Put the stage before the split among the ranks, or inside
    /// the [`lanes`](Self::lanes), for a run to continue on another number of ranks.
    pub fn stage<S>(self, stage: S) -> Pipeline<S::Out>
    where
        S: Stage<T, Out: Send + 'static> + Clone + Send + 'static,
    {
        let info = StageInfo::ordered("stage", stage.identity()).drawing(Context::PURPOSE);
        custom::add(self, info.remaking().with_fillers(Fillers::Loses), Length::unknown, stage)
    }

    /// The same as [`stage`](Self::stage).
    pub fn try_stage<S>(self, stage: S) -> Pipeline<S::Out>
    where
        S: Stage<T, Out: Send + 'static> + Clone + Send + 'static,
    {
        self.stage(stage)
    }

    /// Maps each item with a state that starts as `initial` and is saved in checkpoints.
    ///
    /// The state may be large, such as a set of hashes: the larger it is, the less often it is cloned, and a
    /// resume calls `f` again on the items since. Each pass of a later `repeat` starts from `initial`
    /// again. The state is saved as JSON, which has no NaN or infinity: those fail the checkpoint. The last
    /// state is dropped, so to give what is left at the end, write a [`stage`](Self::stage).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let totals = sampler::sequential(4).scan(0, |total, n| {
    ///     *total += n;
    ///     *total
    /// });
    /// assert_eq!(totals.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 3, 6]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn scan<S, U, F>(self, initial: S, f: F) -> Pipeline<U>
    where
        S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        U: Send + 'static,
        F: Fn(&mut S, T) -> U + Send + Sync + 'static,
    {
        self.try_scan(initial, move |state, item| Ok::<U, Infallible>(f(state, item)))
    }

    /// [`scan`](Self::scan) that makes a bad record of an error. What `f` did to the state stays.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let totals = Pipeline::from_vec(vec!["1", "x", "3"]).try_scan(0, |total, text| {
    ///     *total += text.parse::<u32>()?;
    ///     Ok::<_, BoxError>(*total)
    /// });
    /// assert_eq!(Vec::from_iter(totals.blocking().map(Result::ok)), [Some(1), None, Some(4)]);
    /// ```
    pub fn try_scan<S, U, E, F>(self, initial: S, f: F) -> Pipeline<U>
    where
        S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(&mut S, T) -> Result<U, E> + Send + Sync + 'static,
    {
        let f = Arc::new(f);
        let scan = scan::Scan { state: initial, f: move |state: &mut S, item| f(state, item) };
        custom::add(self, StageInfo::ordered("scan", ""), identity, scan)
    }
}

/// # Counting
///
/// A bad record counts as an item, so put [`skip_errors`](Self::skip_errors) first to count only
/// good ones. After a resume, counts go on where they were.
impl<T: Send + 'static> Pipeline<T> {
    /// Ends after `n` items.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let steps = sampler::sequential(3).repeat().skip(1).take(4).enumerate();
    /// assert_eq!(steps.blocking().collect::<Result<Vec<_>, _>>()?, [(0, 1), (1, 2), (2, 0), (3, 1)]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn take(self, n: u64) -> Self {
        count::take(self, n)
    }

    /// Reads and drops the first `n` items.
    pub fn skip(self, n: u64) -> Self {
        count::skip(self, n)
    }

    /// Numbers the items from 0.
    pub fn enumerate(self) -> Pipeline<(u64, T)> {
        count::enumerate(self)
    }

    /// Drops up to `budget` bad records, and counts them in the [`stats`](Self::stats). One more
    /// ends the stream with an error that quotes it.
    ///
    /// Before a `repeat` or `epochs` the budget holds for each pass, and after it for the whole run.
    /// After a `repeat`, 10,000 bad records in a row that cover a whole pass also end the stream.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut numbers = Pipeline::from_vec(vec!["1", "x", "3"]).try_map(str::parse::<u8>).skip_errors(5).blocking();
    /// assert_eq!(numbers.by_ref().collect::<Result<Vec<_>, _>>()?, [1, 3]);
    /// assert_eq!(numbers.stats().stage("skip_errors").unwrap().skipped(), 1);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn skip_errors(self, budget: u64) -> Self {
        count::skip_errors(self, budget)
    }
}

/// # Windows
///
/// These cut their input into runs of `size` items, in which a bad record takes a slot. The next
/// window fills as the current one drains, also while the consumer is busy, so the stage holds at
/// most `size` inputs. A resume reads one window again.
impl<T: Send + 'static> Pipeline<T> {
    /// Shuffles each window, in a new order every epoch.
    ///
    /// File readers upstream then also [shuffle and interleave their files](crate::reader::Files),
    /// so that a window holds records from many. After a batching stage, it shuffles whole batches.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut items: Vec<_> = sampler::sequential(8).shuffle(4).blocking().collect::<Result<_, _>>()?;
    /// assert!(!items.is_sorted());
    /// items.chunks_mut(4).for_each(|window| window.sort());
    /// assert!(items.is_sorted());
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn shuffle(self, size: usize) -> Self {
        let stage = StageInfo::tagged("shuffle", size).drawing(shuffle::PURPOSE);
        let stage = stage.with(|it| it.draws.order = Order::Shuffles);
        self.before_parsing(|raw| raw.shuffle(size), |items| window::shuffle(items, stage, size))
    }

    /// Sorts each window by `key`, keeping the order of equals. Bad records come first.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let words = Pipeline::from_vec(vec!["three", "a", "to", "z"]).sort_pool(3, |word| word.len());
    /// assert_eq!(words.blocking().collect::<Result<Vec<_>, _>>()?, ["a", "to", "three", "z"]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn sort_pool<K, F>(self, size: usize, key: F) -> Self
    where
        K: Ord,
        F: Fn(&T) -> K + Send + Sync + 'static,
    {
        window::sort_pool(self, size, key)
    }

    /// Replaces each window with whatever `f` makes of it, on a worker thread.
    ///
    /// `f` gets the good items and a generator that belongs to this window. The window's bad
    /// records come out first. As long as `f` depends only on its arguments, the stage resumes exactly.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let distinct = Pipeline::from_vec(vec![1, 1, 2, 2, 2, 3]).window(4, |mut items, _rng| {
    ///     items.dedup();
    ///     items
    /// });
    /// assert_eq!(distinct.blocking().collect::<Result<Vec<_>, _>>()?, [1, 2, 2, 3]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn window<I, F>(self, size: usize, f: F) -> Pipeline<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(Vec<T>, &mut SeededRng) -> I + Send + Sync + 'static,
    {
        window::window(self, size, f)
    }
}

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
        batch::by_count(self, "batch", size, true)
    }

    /// [`batch`](Self::batch) without a short last batch, whose items are counted as dropped.
    pub fn batch_drop_last(self, size: usize) -> Pipeline<Vec<T>> {
        batch::by_count(self, "batch_drop_last", size, false)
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
    pub fn batch_by_tokens(
        self,
        budget: impl Into<Budget>,
        len: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Pipeline<Vec<T>> {
        batch::batch_by_tokens(self, budget.into(), len)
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
    pub fn batch_sorted(
        self,
        pool: usize,
        budget: impl Into<Budget>,
        len: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Pipeline<Vec<T>> {
        batch::batch_sorted(self, pool, budget.into(), len)
    }

    /// Puts each pool of `pool` items into buckets by `len`, cuts those into batches within the
    /// budget, and shuffles the batches.
    ///
    /// Within a bucket, items stay in the order in which they came, so batches are more random than
    /// those of [`batch_sorted`](Self::batch_sorted), and have more padding. Each bucket of a pool
    /// can end in a short batch. An item that is over the budget by itself is a bad record, and a
    /// pool's bad records come first.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let lengths = vec![3, 8, 4, 1, 7, 2];
    /// let batches = sampler::sequential(6).batch_by_bucket(1000, Buckets::from_edges([4, 8]), 16, move |&i| lengths[i]);
    /// let mut batches: Vec<_> = batches.blocking().collect::<Result<_, _>>()?;
    /// batches.sort();
    /// assert_eq!(batches, [vec![0, 2, 3, 5], vec![1, 4]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn batch_by_bucket(
        self,
        pool: usize,
        buckets: Buckets,
        budget: impl Into<Budget>,
        len: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Pipeline<Vec<T>> {
        bucket::batch_by_bucket(self, pool, buckets, budget.into(), len)
    }
}

/// # Batches of samples
///
/// These keep tables columnar. A record is a bad one unless all its streams have as many samples.
/// Each window's last batch may be short, and a resume reads one window again.
impl Pipeline<Record> {
    /// Shuffles the samples of `records` records at a time, and cuts them into batches of `size`.
    ///
    /// ```
    /// use batchline::data::Record;
    /// use batchline::prelude::*;
    ///
    /// let groups = [vec![1u8, 2, 3], vec![4, 5]].map(|x| Record::new().with("x", x));
    /// let batches = Pipeline::from_vec(groups.into()).shuffle_samples(2, 4);
    /// let sizes = batches.map(|batch| batch["x"].len()).blocking();
    /// assert_eq!(sizes.collect::<Result<Vec<_>, _>>()?, [4, 1]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn shuffle_samples(self, records: usize, size: usize) -> Self {
        self.rebatch("shuffle_samples", Order::Shuffles, records, size)
    }

    /// [`shuffle_samples`](Self::shuffle_samples) with the samples in their order.
    pub fn batch_samples(self, records: usize, size: usize) -> Self {
        self.rebatch("batch_samples", Order::Needs, records, size)
    }
}

/// # Packing tokens
impl<E: Copy + Send + 'static> Pipeline<Vec<E>> {
    /// Packs documents into rows, which know where each document starts.
    ///
    /// Nothing is put between documents, so end each with your model's separator first. Follow it
    /// with `batch` and [`PackedBatch::stack`](crate::PackedBatch::stack) to have arrays.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let documents = Pipeline::from_vec(vec![vec![1u32, 2, 3], vec![4, 5]]);
    /// let rows = documents.pack(Packing::concat(4));
    /// let batch = rows.batch(2).try_map(|rows| PackedBatch::stack(&rows, 0)).blocking().next().unwrap()?;
    /// assert_eq!(batch.ids(), [1, 2, 3, 4, 5, 0, 0, 0]);
    /// assert_eq!(batch.segment_ids(), [1, 1, 1, 2, 1, 0, 0, 0]);
    /// assert_eq!(batch.positions(), [0, 1, 2, 0, 0, 0, 0, 0]);
    /// assert_eq!(batch.cumulative_lengths(), [0, 3, 4, 5, 8]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn pack(self, packing: Packing) -> Pipeline<PackedRow<E>> {
        pack::pack(self, packing)
    }
}

/// # Packing records
///
/// These run on the workers, and make a bad record of a batch that cannot be packed.
impl<B: SampleBatch<Sample = Record>> Pipeline<B> {
    /// [`Schema::pack_frames`] on each batch.
    pub fn pack_frames(self, schema: &Schema) -> Pipeline<B::With<Record<Grid>>> {
        self.pack_by("pack_frames", schema.clone(), Schema::pack_frames)
    }

    /// [`Schema::pack_sequences`] on each batch.
    pub fn pack_sequences(self, schema: &Schema) -> Pipeline<B::With<Record<Grid>>> {
        self.pack_by("pack_sequences", schema.clone(), Schema::pack_sequences)
    }
}

/// # Truncated BPTT
impl Pipeline<Record> {
    /// Joins sequences in `max(1, samples / steps)` rows, and gives `steps` of each row at a time.
    ///
    /// A sequence that is cut continues in the same row of the next batch, with a negative
    /// [start](crate::data::Span::start). When the input ends, rows become gaps until all are done.
    /// After a split, the ranks share the rows, and the first take the remainder.
    ///
    /// A sequence is a bad record if it is empty, does not fit the schema, or has streams of
    /// different lengths. A resume reads the input again from the oldest unfinished sequence.
    ///
    /// ```
    /// use batchline::data::{ElementType, Record, Schema, StreamDescription};
    /// use batchline::prelude::*;
    ///
    /// let schema = Schema::new([StreamDescription::dense("x", ElementType::U8, [])])?;
    /// let records = [vec![1u8, 2, 3], vec![4], vec![5, 6]].map(|x| Record::new().with("x", x));
    /// let mut batches = Pipeline::from_vec(records.into()).truncated_bptt(&schema, 4, 2).blocking();
    /// assert_eq!(batches.next().unwrap()?["x"].samples().values::<u8>()?, [1, 4, 2, 5]);
    /// let rest = batches.next().unwrap()?;
    /// assert_eq!(rest["x"].samples().values::<u8>()?, [3, 6, 0, 0]);
    /// assert_eq!(rest["x"].spans()[0].start(), -2);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn truncated_bptt(
        self,
        schema: &Schema,
        samples: usize,
        steps: usize,
    ) -> Pipeline<Record<Grid>> {
        bptt::truncated_bptt(self, schema, samples, steps)
    }
}

impl<B: SampleBatch<Sample = Record>> Pipeline<B> {
    /// `truncated_bptt` on the sequences of all batches, whose own sizes make no difference.
    ///
    /// On a timeline, the rows run out at the end of each epoch, and the last batch has that flag.
    /// A batch's positions, and the end of a sweep, are those of the minibatches whose last
    /// sequence starts in it. Ranks take different numbers of steps in an epoch.
    pub fn truncated_bptt(
        self,
        schema: &Schema,
        samples: usize,
        steps: usize,
    ) -> Pipeline<B::With<Record<Grid>>> {
        bptt::truncated_bptt_batches(self, schema, samples, steps)
    }
}

/// # Transforms
impl Pipeline<Record> {
    /// [Applies](Transforms::apply) `transforms` to each record on the workers, and keeps the order.
    pub fn transform(self, workers: impl Into<Workers>, transforms: &Transforms) -> Self {
        self.add_workers(controller::stage(), workers.into(), transforms.on_record())
    }
}

impl<B: SampleBatch<Sample = Record>> Pipeline<B> {
    /// `transform` on each record of each batch.
    ///
    /// Records that fail come out just before the rest of their batch, in order. So the first
    /// error is always that of the lowest index, and the position has moved on.
    pub fn transform(
        self,
        workers: impl Into<Workers>,
        transforms: &Transforms,
    ) -> Pipeline<B::With<Vec<Record>>> {
        self.each_on_workers(controller::stage(), workers.into(), transforms.on_record())
    }
}

/// # Negative sampling
///
/// `labels` gives an example's true classes. One that the sampler does not have makes a bad record
/// of its batch.
impl<T: Send + 'static, B: SampleBatch<Sample = T>> Pipeline<B> {
    /// Draws `count` classes for each example, independently, as noise-contrastive estimation needs.
    ///
    /// An example's draws depend on the seed, the epoch and its origin, and not on its batch or rank.
    ///
    /// ```
    /// use batchline::prelude::*;
    /// use batchline::sampler::CandidateSampler;
    ///
    /// let noise = CandidateSampler::uniform(100)?;
    /// let mut batches = sampler::sequential(8).batch(4).with_negatives(&noise, 5, |&i| [i]).blocking();
    /// let (examples, negatives) = batches.next().unwrap()?;
    /// for (example, candidates) in examples.into_iter().zip(negatives.iter()) {
    ///     assert_eq!((candidates.labels(), candidates.sampled().len()), (&[example][..], 5));
    /// }
    /// assert_eq!(negatives.expected_count(7), 0.05);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn with_negatives<L: IntoIterator<Item = usize>>(
        self,
        sampler: &CandidateSampler,
        count: usize,
        labels: impl Fn(&T) -> L + Send + Sync + 'static,
    ) -> Pipeline<B::With<(Vec<T>, Negatives)>> {
        negatives::add(self, sampler, count, negatives::Per::Example, labels)
    }

    /// Draws `count` [distinct](CandidateSampler::sample_distinct) classes for each batch, which its
    /// examples share, as sampled softmax needs. Each rank draws its own.
    pub fn with_shared_negatives<L: IntoIterator<Item = usize>>(
        self,
        sampler: &CandidateSampler,
        count: usize,
        labels: impl Fn(&T) -> L + Send + Sync + 'static,
    ) -> Pipeline<B::With<(Vec<T>, Negatives)>> {
        negatives::add(self, sampler, count, negatives::Per::Batch, labels)
    }
}

/// # Passes
///
/// Each pass opens everything upstream again with the next epoch number, so samplers, shuffles and
/// seeded maps differ from pass to pass. With [`epoch(e)`](Self::epoch) before this stage, the first pass is `e`.
/// With it afterwards, each epoch has passes of its own.
impl<T: Send + 'static> Pipeline<T> {
    /// Makes `n` passes, one after another. More than a thousand in a row with no good item are an error.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let all: Vec<_> = sampler::random(50).epochs(2).blocking().collect::<Result<_, _>>()?;
    /// let second: Vec<_> = sampler::random(50).epoch(1).blocking().collect::<Result<_, _>>()?;
    /// assert_eq!(all[50..], second);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn epochs(self, n: u64) -> Self {
        epochs::epochs(self, Some(n))
    }

    /// Makes passes without end. A pass with no items, or with only bad records, is an error.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let steps = sampler::sequential(2).repeat().take(5);
    /// assert_eq!(steps.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 0, 1, 0]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn repeat(self) -> Self {
        epochs::epochs(self, None)
    }
}

/// # Two pipelines
///
/// The samplers, shuffles and seeded maps of the two sides draw independently, from the seed of the
/// whole. A seed or an [`epoch`](Self::epoch) that is set on `other` stays its own. With a seed of its own,
/// `other` gives what it would give alone. So to have equal draws on both sides, set the same seed on each.
///
/// ```
/// use batchline::prelude::*;
///
/// let ids = || sampler::random(100);
/// let equal = |pairs: Pipeline<(usize, usize)>| pairs.filter(|(a, b)| a == b).blocking().count();
/// assert!(equal(ids().zip(ids()).seed(7)) < 10);
/// assert_eq!(equal(ids().seed(7).zip(ids().seed(7))), 100);
/// ```
impl<T: Send + 'static> Pipeline<T> {
    /// Gives this pipeline's items, and then those of `other`.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let both = sampler::sequential(2).chain(sampler::sequential(5..7));
    /// assert_eq!(both.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 5, 6]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn chain(self, other: Self) -> Self {
        join::chain(self, other)
    }

    /// Pairs the items of the two, until either ends. A pair with a bad half is a bad record.
    ///
    /// Zip first and shuffle afterwards to keep the halves together. For the same reason, each of
    /// the [`lanes`](Self::lanes) that follow reads both sides whole, and keeps its share of the pairs.
    ///
    /// Two [`lines`](crate::reader::lines) readers are taken for files that are aligned line by line, so a
    /// blank line that is left out on one side only ends the stream with an error.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let pairs = Pipeline::from_vec(vec!['a', 'b']).zip(sampler::sequential(9));
    /// assert_eq!(pairs.blocking().collect::<Result<Vec<_>, _>>()?, [('a', 0), ('b', 1)]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn zip<U: Send + 'static>(self, other: Pipeline<U>) -> Pipeline<(T, U)> {
        join::zip(self, other)
    }

    /// Takes an item from each pipeline in turn, until all have ended. It is a [`Mix`](crate::Mix) of equal weights.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let both = Pipeline::interleave([sampler::sequential(1), sampler::sequential(5..8)]);
    /// assert_eq!(both.blocking().collect::<Result<Vec<_>, _>>()?, [0, 5, 6, 7]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn interleave(pipelines: impl IntoIterator<Item = Self>) -> Self {
        let add = |mix: Mix<T>, (at, source): (usize, _)| mix.source(&at.to_string(), 1, source);
        pipelines.into_iter().enumerate().fold(Mix::new(Stop::AllEnd), add).build_as("interleave")
    }
}

/// # Splitting among the ranks
impl<T: Send + 'static> Pipeline<T> {
    /// Splits any data among the ranks, in steps of `batch` samples over all of them.
    ///
    /// Every rank makes the same number of steps, each sample comes once, and a checkpoint resumes on any number of
    /// ranks up to `batch` with the same samples in each later step. Put it after all that filters, shuffles, packs
    /// or skips. `docs/ranks.md` walks through a run.
    ///
    /// The stages so far are opened once for each lane, on an equal share of each source, so their sizes and counts
    /// hold for each lane. A step takes equally many items from each lane, one lane after another, and each rank takes an equal run of
    /// those slots. There is one lane if the items are indices. Otherwise there are as many as the first run has ranks,
    /// or the largest divisor of `batch` below that, unless [`GlobalBatch::lanes`] says.
    ///
    /// A bad record takes no slot, and comes before its step on each rank that reads its lane. Slots that the data does
    /// not fill get [fillers](Step). If it ends and its length is not known, read the steps through [`next_voted`](Self::next_voted).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let build = |rank, world| Replica::new(rank, world).map(|replica| {
    ///     sampler::sequential(100).distribute(6).replica(replica)
    /// });
    /// let mut first_of_two = build(0, 2)?.blocking();
    /// assert_eq!(first_of_two.next().unwrap()?.samples(), [0, 1, 2]);
    /// let mut last_of_three = build(2, 3)?.resume(first_of_two.checkpoint()?).blocking();
    /// assert_eq!(last_of_three.next().unwrap()?.samples(), [10, 11]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn distribute(self, batch: impl Into<GlobalBatch>) -> Pipeline<Step<T>>
    where
        T: Clone,
    {
        distribute::distribute(self, batch.into())
    }

    /// Gives the items to the ranks in turn: rank `r` of `w` gets items `r`, `r + w` and so on.
    ///
    /// Every rank makes all the items, so deal indices or batches of them, and
    /// [`fetch`](Pipeline::fetch) afterwards. It suits batches that must stay whole, such as those
    /// of a token budget. `tail` is for a last round that is not complete. A bad record takes no
    /// turn, and comes out on every rank. A later filter, token budget or packer gives each rank
    /// its own number of steps, so put those first.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mine = sampler::sequential(10).batch(2).deal(Tail::Drop).replica(Replica::new(0, 2)?);
    /// assert_eq!(mine.blocking().collect::<Result<Vec<_>, _>>()?, [[0, 1], [4, 5]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn deal(self, tail: Tail) -> Self {
        deal::deal(self, tail)
    }

    /// Splits a stream among the ranks, so that a run can continue on another number of them.
    ///
    /// The stages so far are opened once for each lane, on a part of each source's data. The global
    /// order takes an item from each lane in turn, and the ranks take those in turn. The number of
    /// ranks must divide the number of lanes, of which there can be up to 65,536.
    ///
    /// Any stage may sit inside the lanes. Its sizes and counts then hold for each lane, so windows
    /// multiply. A bad record takes no turn. To continue on other ranks,
    /// [merge](Checkpoint::merge) the checkpoints of all.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let build = |rank, world| Replica::new(rank, world).map(|replica| {
    ///     sampler::sequential(100).repeat().lanes(4).replica(replica)
    /// });
    /// let mut saved = Vec::new();
    /// for rank in 0..2 {
    ///     let mut items = build(rank, 2)?.blocking();
    ///     assert_eq!(items.next().unwrap()?, rank);
    ///     saved.push(items.checkpoint()?);
    /// }
    /// let mut last_of_four = build(3, 4)?.resume(Checkpoint::merge(saved)?).blocking();
    /// assert_eq!(last_of_four.next().unwrap()?, 5);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn lanes(self, lanes: impl Into<Lanes>) -> Self {
        lanes::lanes(self, lanes.into())
    }
}

impl<T: Send + 'static> Pipeline<Vec<T>> {
    /// Splits each batch among the ranks: rank `r` of `w` gets samples `r`, `r + w` and so on.
    ///
    /// Every rank forms the same global batches, so do that on indices and [`fetch`](Self::fetch)
    /// afterwards. All ranks then take equal steps and hold the same checkpoint, and on another
    /// number of ranks each later step has the same samples.
    ///
    /// `tail` is for a batch that does not divide evenly. With [`Tail::Uneven`] a share can be
    /// empty; with the others, the number of ranks must divide a fixed batch size. After a token
    /// budget or a pool, any batch can have a tail, and those of the longest samples may be all
    /// tail, so [`Tail::Drop`] is refused there.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let shares = sampler::sequential(7).batch(4).shard(Tail::Uneven).replica(Replica::new(1, 2)?);
    /// assert_eq!(shares.blocking().collect::<Result<Vec<_>, _>>()?, [vec![1, 3], vec![5]]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn shard(self, tail: Tail) -> Self {
        shard::shard(self, tail)
    }
}

/// # The samples of a step
///
/// These work on the real samples of each step of [`distribute`](Self::distribute), as the methods of the same names do on
/// [those of a batch](#the-samples-of-a-batch). A sample that fails is reported just before its step, and a filler takes its
/// row. A `try_map` or the like that fails on a whole step ends the stream, since one rank cannot leave a step out.
impl<T: Send + 'static> Pipeline<Step<T>> {
    /// [`par_map`](Self::par_map) on each real sample.
    pub fn par_map_each<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<Step<U>>
    where
        U: Clone + Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_par_map_each(workers, move |sample| Ok::<U, Infallible>(f(sample)))
    }

    /// [`try_par_map`](Self::try_par_map) on each real sample.
    pub fn try_par_map_each<U, E, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<Step<U>>
    where
        U: Clone + Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        let f = move |sample, _: &_, _: &_| f(sample).map_err(Into::into);
        samples::on_workers(self, StageInfo::new("par_map_each"), workers.into(), f)
    }

    /// [`try_par_map_many`](Self::try_par_map_many) on the real samples. A call can span several steps.
    pub fn try_par_map_each_many<U, E, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> Pipeline<Step<U>>
    where
        U: Clone + Send + 'static,
        E: Into<BoxError>,
        F: Fn(&mut Chunk<'_, T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
    {
        many::on_samples(self, workers.into(), f)
    }

    /// [`par_map_seeded`](Self::par_map_seeded) on each real sample, whose draws do not depend on its rank.
    pub fn par_map_each_seeded<U, F>(self, workers: impl Into<Workers>, f: F) -> Pipeline<Step<U>>
    where
        U: Clone + Send + 'static,
        F: Fn(T, &mut SeededRng) -> U + Send + Sync + 'static,
    {
        self.try_par_map_each_seeded(workers, move |sample, rng| {
            Ok::<U, Infallible>(f(sample, rng))
        })
    }

    /// [`try_par_map_seeded`](Self::try_par_map_seeded) on each real sample.
    pub fn try_par_map_each_seeded<U, E, F>(
        self,
        workers: impl Into<Workers>,
        f: F,
    ) -> Pipeline<Step<U>>
    where
        U: Clone + Send + 'static,
        E: Into<BoxError>,
        F: Fn(T, &mut SeededRng) -> Result<U, E> + Send + Sync + 'static,
    {
        let stage = StageInfo::new("par_map_each").drawing(SEEDED_MAP);
        samples::on_workers(self, stage, workers.into(), move |sample, trace, start| {
            f(sample, &mut item_rng(start, trace)).map_err(Into::into)
        })
    }
}

impl Pipeline<Step<usize>> {
    /// Reads the sample at each real index, so a rank reads only its own.
    pub fn fetch<D: Dataset<Item: Clone>>(
        self,
        dataset: D,
        concurrency: impl Into<Concurrency>,
    ) -> Pipeline<Step<D::Item>> {
        let (stage, open) = fetch::prepare(dataset, concurrency.into());
        samples::over_steps(self, stage, open)
    }
}

impl Pipeline<Step<Record>> {
    /// [Applies](Transforms::apply) `transforms` to each real record.
    pub fn transform(self, workers: impl Into<Workers>, transforms: &Transforms) -> Self {
        samples::on_workers(self, controller::stage(), workers.into(), transforms.on_record())
    }
}

/// # Reading ahead
///
/// A pipeline that does not end in one of these reads ahead by itself: 2 items, or as many as the
/// consumer takes in about a millisecond, up to 1,024 (4,096 if they own no heap memory) and to 16 MiB
/// where sizes are known. With a `prefetch_bytes` anywhere in it, it keeps to 2.
impl<T: Send + 'static> Pipeline<T> {
    /// Runs the stages so far on a task of their own, up to `items` ahead of what follows.
    ///
    /// [`Auto`] starts at 2. Each time that it runs dry after having been full, it
    /// grows by what would have bridged the wait, up to the same number of items, and to the
    /// [`byte_budget`](Self::byte_budget) or else 1 GiB where sizes are known.
    pub fn prefetch(self, items: impl Into<PrefetchDepth>) -> Self {
        prefetch::prefetch(self, items.into(), None)
    }

    /// Reads ahead for as long as the items held, measured by `size`, come to less than `bytes`.
    ///
    /// An item's size is only known once it has been read, so the last one can pass the limit.
    /// `size` also serves as a [`weigh`](Self::weigh) for the stage before.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let clips = sampler::sequential(100).map(|i| vec![0u8; i * 1000]).prefetch_bytes(1 << 20, Vec::len);
    /// assert_eq!(clips.blocking().count(), 100);
    /// ```
    pub fn prefetch_bytes(
        self,
        bytes: usize,
        size: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        prefetch::prefetch(self, bytes.into(), Some(prefetch::size_of(size)))
    }
}

/// # Memory
impl<T: Send + 'static> Pipeline<T> {
    /// Says how many bytes each item of the last stage holds, for [`byte_budget`](Self::byte_budget).
    /// With or without that, buffers whose size you have not set then hold fewer large ones.
    ///
    /// `bytes` is called once for each item, as soon as it is made. In later stages the item counts as
    /// much, and a batch as much as its items, until another `weigh` says otherwise.
    pub fn weigh(self, bytes: impl Fn(&T) -> usize + Send + Sync + 'static) -> Self {
        let size_of = Some(prefetch::size_of(bytes));
        self.pass_through(StageInfo::new("weigh").with(|it| it.execution.size_of = size_of))
    }
}

/// # Devices
impl<T: Send + 'static> Pipeline<T> {
    /// Moves each batch to the trainer's device by `upload`, up to four batches ahead of the step.
    ///
    /// It runs on [one thread](Threads) that lasts as long as this pipeline or any epoch of it. The
    /// device can be that of any library; [`interop`](crate::interop) makes candle's and burn's tensors.
    /// An error, such as a full device, ends the stream and cannot be skipped.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let batches = sampler::sequential(4).batch(2).to_device("gpu 0", |batch, device| Ok((*device, batch)));
    /// assert_eq!(batches.blocking().last().unwrap()?, ("gpu 0", vec![2, 3]));
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn to_device<D, U, F>(self, device: D, upload: F) -> Pipeline<U>
    where
        D: Send + Sync + 'static,
        U: Send + 'static,
        F: Fn(T, &D) -> Result<U, BoxError> + Send + Sync + 'static,
    {
        let thread = Workers::from(Threads::new(1)).in_flight(2);
        // Memory on a device is dear, so the queue at the end must stay short, however quick the steps.
        let stage = StageInfo::new("to_device").with(|it| it.execution.wants_short_queue = true);
        let upload = move |batch, _: &_, _: &_| {
            upload(batch, &device).map_err(|cause| Error::fatal(cause).into())
        };
        self.add_workers(stage, thread, upload).infallible()
    }
}

/// # Settings
///
/// All but [`named`](Self::named) hold for the whole pipeline, wherever in the chain they are written.
/// A second input keeps a seed and an epoch of its own: see [`chain`](Self::chain).
impl<T: Send + 'static> Pipeline<T> {
    /// Sets the seed of every sampler, shuffle and seeded map. It is 0 by default.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let order = |seed| sampler::random(10).seed(seed).blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(order(42)?, [2, 6, 1, 4, 8, 3, 0, 7, 9, 5]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn seed(self, seed: u64) -> Self {
        self.configure(|settings| settings.seed = Some(seed))
    }

    /// A fresh copy of this pipeline for the given epoch, with orders and draws of its own.
    ///
    /// After [`resume`](Self::resume), epochs before the checkpoint's are empty, the checkpoint's
    /// own continues, and later ones are whole. So a loop over all epochs resumes as it stands.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let train = sampler::random(100);
    /// let order = |epoch| train.epoch(epoch).blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(order(0)?, order(0)?);
    /// assert_ne!(order(0)?, order(1)?);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn epoch(&self, epoch: u64) -> Self {
        self.fresh().configure(|settings| settings.epoch = Some(epoch))
    }

    /// A copy of this pipeline that has not started, with the same settings, checkpoint included.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let held_out = sampler::random(100).batch(32);
    /// let evaluate = || held_out.fresh().blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(evaluate()?, evaluate()?);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn fresh(&self) -> Self {
        self.is_template.store(true, Relaxed);
        Self::assemble(self.plan.clone(), self.settings.clone())
    }

    /// Continues from a checkpoint with exactly the next item. `None` starts afresh.
    ///
    /// The seed, the data and the stages that decide the order must be those that were saved, or
    /// the first item is an error that says what differs. Concurrency, prefetching, one-to-one
    /// maps and the limits of `take`, `epochs` and `skip_errors` may change, unless that changes a
    /// window that was open. A stage on the samples inside batches holds a place there, so it cannot
    /// be added or removed. `skip_errors` can be added at the end.
    ///
    /// To change the data from here on, use [`Mix::change_weights`](crate::Mix::change_weights),
    /// [`Files::leave_out`](crate::reader::Files::leave_out) or [`Packing::change_width`].
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let numbers = sampler::sequential(3);
    /// let mut first = numbers.fresh().blocking();
    /// first.next();
    /// let rest = numbers.resume(first.checkpoint()?);
    /// assert_eq!(rest.blocking().collect::<Result<Vec<_>, _>>()?, [1, 2]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn resume(self, checkpoint: impl Into<Option<Checkpoint>>) -> Self {
        self.configure(|settings| settings.resume = checkpoint.into())
    }

    /// Makes the [changes](Checkpoint::changes) of an earlier run at the places where that run made them,
    /// so that this one gives the same items. `later` is a checkpoint of all ranks from after those changes.
    ///
    /// The replay begins at the start, or at the checkpoint that is given to [`resume`](Self::resume). The
    /// program must be the one that would resume from `later`. Without `replay`, its changes would all
    /// begin at once.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let steps = |batch: usize| sampler::sequential(99).distribute(batch);
    /// let mut first = steps(2).blocking();
    /// first.next();
    /// let second = steps(3).resume(first.checkpoint()?);
    /// let later = second.checkpoint()?;
    /// let change = later.changes().next().unwrap();
    /// assert_eq!(change.to_string(), "epoch 0, step 1, stage \"distribute\": a global batch of 3");
    ///
    /// let mut again = steps(3).replay(later).blocking();
    /// assert_eq!(again.next().unwrap()?.samples(), [0, 1]);
    /// assert_eq!(again.next().unwrap()?.samples(), [2, 3, 4]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn replay(self, later: Checkpoint) -> Self {
        self.configure(|settings| settings.replay = Some(later))
    }

    /// Keeps checkpoints before the bad records that have come since the last good item, so a resume reads those again.
    ///
    /// It suits a program that stops at an error and saves, to go on when the cause is gone.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let build = |bad| sampler::sequential(3).try_map(move |n| if n == bad { Err("down") } else { Ok(n) });
    /// let mut first = build(1).retry_errors_at_resume().blocking();
    /// assert!(first.next().unwrap().is_ok() && first.next().unwrap().is_err());
    /// assert_eq!(build(9).resume(first.checkpoint()?).blocking().next().unwrap()?, 1);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn retry_errors_at_resume(self) -> Self {
        self.configure(|settings| settings.retries_errors = true)
    }

    /// Says which rank this is, in place of [what the launcher says](Replica::from_env).
    ///
    /// On several ranks, all data must pass through [`shard`](Pipeline::shard),
    /// [`deal`](Self::deal) or [`lanes`](Self::lanes), unless it is [`replicated`](Self::replicated).
    pub fn replica(self, replica: Replica) -> Self {
        self.configure(|settings| (settings.replica, settings.replicated) = (Some(replica), false))
    }

    /// Gives this process every item, whatever the launcher says, as if it were the only rank.
    pub fn replicated(self) -> Self {
        self.replica(Replica::ALONE).configure(|settings| settings.replicated = true)
    }

    /// Runs at most `threads` workers at once, over all CPU stages together.
    ///
    /// The default is this process's share of the cores: those that its cgroup and affinity allow,
    /// divided among the ranks that the launcher has put on this machine. A stage that asks for more
    /// workers by number raises that default, but not what `Auto` stages take.
    pub fn cpu_budget(self, threads: usize) -> Self {
        self.configure(|settings| settings.cpu_budget = Some(threads))
    }

    /// Stops reading ahead while the items in the pipeline hold this many bytes, all together.
    ///
    /// An item counts for what [`weigh`](Self::weigh) says, from when it is made until the consumer has
    /// it. Its size is only known once it is made, so each worker can pass the limit by one item.
    /// Windows, and buffers whose size you have set, count but never shrink. Each of the other buffers
    /// keeps at least one item.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let clips = sampler::sequential(50).par_map(Auto, |_| vec![0u8; 1 << 20]).weigh(Vec::len);
    /// assert_eq!(clips.prefetch(Auto).byte_budget(8 << 20).blocking().count(), 50);
    /// ```
    pub fn byte_budget(self, bytes: usize) -> Self {
        self.configure(|settings| settings.byte_budget = Some(bytes))
    }

    /// Ends the stream with an error if the consumer waits this long for one item, the first included.
    ///
    /// The error names the stage, the record or file that it is stuck at, and for how long. The
    /// checkpoint stays valid. Watching costs about 100 ns for each call of a closure.
    ///
    /// ```
    /// use std::time::Duration;
    /// use batchline::prelude::*;
    ///
    /// let stuck = sampler::sequential(vec![13]).map_async(1, |_| std::future::pending::<()>()).named("decode");
    /// let error = stuck.stall_limit(Duration::from_millis(200)).blocking().next().unwrap().unwrap_err();
    /// assert_eq!((error.kind(), error.stage()), (batchline::ErrorKind::Stalled, Some("decode")));
    /// ```
    pub fn stall_limit(self, limit: Duration) -> Self {
        self.configure(|settings| settings.stall_limit = Some(limit))
    }

    /// Notes when each stage works, and on which thread, in a [`Recording`].
    pub fn record_into(self, recording: &Recording) -> Self {
        self.configure(|settings| settings.recording = Some(recording.clone()))
    }

    /// Runs the pipeline's tasks on a runtime of its own, and not on the caller's.
    ///
    /// Use it when the training step blocks its thread, which would otherwise stop the loading on
    /// a `current_thread` runtime, or when there is no tokio runtime at all.
    pub fn dedicated_runtime(self) -> Self {
        if self.settings.dedicated_runtime {
            return self;
        }
        self.configure(|settings| settings.dedicated_runtime = true)
    }

    /// Names the last stage, for errors and statistics. Names never change the output.
    pub fn named(self, name: &str) -> Self {
        let rename = |last: &mut StageInfo| last.name = name.into();
        self.before_parsing(|records| records.named(name), |items| items.with_last(rename))
    }

    /// Shows the items delivered and their rate on standard error, with a bar and the time left if
    /// the [length](Self::len) is known. It needs the feature `progress`.
    ///
    /// It goes on from where a resume starts. Only rank 0 draws it, and only on a terminal.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// assert_eq!(sampler::random(1000).batch(10).progress_bar().blocking().count(), 100);
    /// ```
    #[cfg(feature = "progress")]
    pub fn progress_bar(self) -> Self {
        self.configure(|settings| settings.shows_progress = true)
    }
}

/// # Consuming
impl<T: Send + 'static> Pipeline<T> {
    /// The next item. Dropping the future before it is ready loses nothing.
    #[expect(clippy::should_implement_trait, reason = "it is the async `next`, as on `StreamExt`")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<T>>> + Send + Unpin {
        futures::StreamExt::next(self)
    }

    /// [`next`](Self::next) with the error on the outside, for `?`.
    pub fn try_next(&mut self) -> impl Future<Output = Result<Option<T>>> + Send + Unpin {
        futures::TryStreamExt::try_next(self)
    }

    /// How many items the pipeline gives this rank from its start, if no record is bad. It is `None` when
    /// that depends on the data, as for files and filters, or when there is no end.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// assert_eq!(sampler::random(46).batch(8).epochs(2).len(), Some(12));
    /// assert_eq!(sampler::random(46).filter(|i| i % 2 == 0).len(), None);
    /// ```
    #[expect(clippy::len_without_is_empty, reason = "the length is often unknown")]
    pub fn len(&self) -> Option<u64> {
        self.length_on(self.own_replica().ok()?).known()
    }

    /// Whether it never ends, as after a [`repeat`](Self::repeat) with no [`take`](Self::take).
    pub fn is_endless(&self) -> bool {
        self.length_on(Replica::ALONE) == Length::Endless
    }

    /// Whether this rank must read it through [`next_voted`](Self::next_voted).
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let second = Replica::new(1, 2)?;
    /// assert!(lines("corpus").distribute(8).replica(second).needs_vote());
    /// assert!(!lines("corpus").repeat().distribute(8).replica(second).needs_vote());
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn needs_vote(&self) -> bool {
        let run = self.run();
        let mut splits = run.nodes.iter().filter_map(|node| node.stage.ranks.split);
        run.replica.world_size() > 1 && splits.any(|split| split.end == End::Vote)
    }

    /// Reports a wrong argument of any stage so far, which would otherwise be the first item. It reads no data.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// assert_eq!(sampler::random(9).batch(0).check_arguments().unwrap_err().stage(), Some("batch"));
    /// ```
    pub fn check_arguments(&self) -> Result<()> {
        let fault =
            |stage: &StageInfo| Some(Error::setup(stage.fault.clone()?).in_stage(&stage.name));
        self.stages().iter().find_map(fault).map_or(Ok(()), Err)
    }

    /// [`len`](Self::len) less the items delivered, those before a resume included. It is
    /// `None` after a resume on a number of ranks that changes the length. Bad records count as
    /// delivered, so after one it can be too low.
    pub fn remaining(&self) -> Option<u64> {
        counts::remaining(self)
    }

    /// The place just after the last item delivered, however far the stages have read ahead.
    ///
    /// It is cheap, and stays valid after an error has ended the stream.
    ///
    /// # Errors
    ///
    /// Names the stage if one is unordered, timed or a foreign stream. That is known before the
    /// first item, so call it once early to find out. A pipeline that only serves to make
    /// [`epoch`](Self::epoch) or [`fresh`](Self::fresh) copies has no place of its own: ask the copy
    /// that runs.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        save::checkpoint(self)
    }

    /// What each stage has done so far, and how long the consumer has waited.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut even = sampler::sequential(10).filter(|i| i % 2 == 0).named("even").blocking();
    /// assert_eq!(even.by_ref().count(), 5);
    /// assert_eq!(even.stats().stage("even").unwrap().dropped(), 5);
    /// ```
    pub fn stats(&self) -> Stats {
        match &self.progress {
            Some(progress) if progress.run.process.is_current() => progress.stats(),
            _ => self.fresh_run().stats(tokio::time::Instant::now(), Default::default()),
        }
    }

    /// The plan that will run, as text: each stage with its workers and buffers, what has been rewritten, the
    /// split among the ranks, and what a checkpoint can resume on. It reads no data.
    ///
    /// The text is for people, and its wording may change.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let batches = lines("corpus/*.txt").shuffle(10_000).par_map(Auto, |line| line.len()).batch(32);
    /// println!("{}", batches.explain());
    /// assert!(batches.explain().contains("shuffles its files"));
    /// ```
    pub fn explain(&self) -> String {
        let run = self.run();
        run.explain(self.check(&run).err(), self.settings.replicated)
    }

    /// The next step, for as long as any rank has data. It is how [`distribute`](Self::distribute) is read where the
    /// data ends and its length is not known, and it works for any other pipeline whose ranks end together.
    ///
    /// `sum` is your framework's all-reduce over the data-parallel ranks: it replaces each number by its sum over them.
    /// All numbers fit an `i64`. It is called once for each step and once at the end. A rank whose data has
    /// ended gets steps of fillers. A bad record comes with no vote.
    ///
    /// If a rank fails, the others end with an error that names it, and their checkpoints stay before that step. An error from
    /// `sum` ends the stream too. Do not drop the future in the middle of a vote, as `select!` can.
    ///
    /// ```
    /// use batchline::ThreadVote;
    /// use batchline::prelude::*;
    ///
    /// # #[tokio::main] async fn main() -> batchline::Result<()> {
    /// let mut vote = ThreadVote::ranks(1).remove(0);
    /// let mut steps = sampler::sequential(9).filter(|n| n % 2 == 0).distribute(4);
    /// let mut real = Vec::new();
    /// while let Some(step) = steps.next_voted(async |counts| vote.sum_async(counts).await).await {
    ///     real.push((step?.real(), steps.global_real()));
    /// }
    /// assert_eq!(real, [(4, Some(4)), (1, Some(1))]);
    /// # Ok(()) }
    /// ```
    pub async fn next_voted<E: Into<BoxError>>(
        &mut self,
        sum: impl AsyncFnOnce(&mut [u64]) -> Result<(), E>,
    ) -> Option<Result<T>> {
        vote::next_voted(self, sum).await
    }

    /// The real samples of all ranks in the last step of [`next_voted`](Self::next_voted), by which to divide a summed loss.
    ///
    /// It is `None` before the first, and if a stage after `distribute` groups the steps or makes other items of them.
    pub fn global_real(&self) -> Option<u64> {
        self.progress.as_ref()?.vote.real
    }

    /// [`next_voted`](Self::next_voted) through a collective on truth values.
    ///
    /// `all` returns whether every rank gave it `true`: an all-reduce by minimum. A clone of it is called once for each step while all
    /// ranks have items, and a few times for each step after that. If it always says `false`, the stream ends.
    ///
    /// Where the split makes no fillers, all ranks stop when the first has no item. An item that loses the vote is
    /// counted as dropped, and the checkpoint stays before it.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// # #[tokio::main] async fn main() -> batchline::Result<()> {
    /// let mut items = sampler::sequential(3).lanes(Lanes::voted(2)).replica(Replica::new(0, 2)?);
    /// assert_eq!(items.next_by_vote(async |mine| mine).await.unwrap()?, 0);
    /// assert!(items.next_by_vote(async |_| false).await.is_none());
    /// # Ok(()) }
    /// ```
    pub async fn next_by_vote(
        &mut self,
        all: impl AsyncFnOnce(bool) -> bool + Clone,
    ) -> Option<Result<T>> {
        vote::next_by_vote(self, all).await
    }

    /// Saves this rank's [checkpoint](Self::checkpoint) into `folder`. Call it on every rank, after the same step.
    ///
    /// With uneven ends, also call it when this rank has ended, or no later step will be complete. In an
    /// [`epoch`](Self::epoch) that was over before the resume, it saves nothing.
    ///
    /// # Errors
    ///
    /// If the folder cannot be written, or if it holds later steps of an earlier run and this one has not resumed
    /// from any step in it.
    pub fn save_to(&self, folder: &CheckpointFolder) -> Result<()> {
        save::save_to(self, folder)
    }

    /// The origins of all ranks' samples in the step of [`distribute`](Self::distribute) with this [`number`](Step::number).
    /// For a packed row or a batch, [`Origin::samples`] has the records inside it.
    ///
    /// It reads on one machine, from the checkpoint that the pipeline [resumes](Self::resume) from up to that step, and
    /// leaves the pipeline as it is. The stages after `distribute` do no work.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let origins = sampler::sequential(100).distribute(2).blocking().records_of_step(3)?;
    /// assert_eq!(Vec::from_iter(origins.iter().map(|origin| origin.record())), [6, 7]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub async fn records_of_step(&self, number: u64) -> Result<Vec<Origin>> {
        search::records_of_step(self, number).await
    }

    /// An iterator over the items, loaded on a [runtime of its own](Self::dedicated_runtime) while
    /// your loop computes.
    ///
    /// It also works, and can be dropped, inside another runtime, where it blocks the calling
    /// thread as any synchronous call does.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut seen = 0;
    /// for batch in sampler::random(100).batch(32).blocking() {
    ///     seen += batch?.len();
    /// }
    /// assert_eq!(seen, 100);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn blocking(self) -> Blocking<T> {
        Blocking(self.dedicated_runtime())
    }
}

/// # The names that streams of results use
///
/// A pipeline is a stream of results, so [`BatchStreamExt`](crate::BatchStreamExt) and `futures` have
/// methods of these names for it. Theirs give a plain stream, and these keep the checkpoint. Every stage of
/// a pipeline passes bad records on, so most of these are only other names.
///
/// ```
/// use batchline::prelude::*;
///
/// let build = || sampler::sequential(5).try_batch(2);
/// let mut first = build().blocking();
/// assert_eq!(first.next().unwrap()?, [0, 1]);
/// assert_eq!(build().resume(first.checkpoint()?).blocking().next().unwrap()?, [2, 3]);
/// # Ok::<(), batchline::Error>(())
/// ```
impl<T: Send + 'static> Pipeline<T> {
    /// Shuffles each window by `seed`, in place of the pipeline's own, and in a new order every epoch.
    /// Unlike [`shuffle`](Self::shuffle), it does not make readers shuffle their files.
    pub fn try_shuffle(self, size: usize, seed: u64) -> Self {
        let stage = StageInfo::ordered("try_shuffle", format_args!("{size}, seed={seed}"));
        window::shuffle(self, stage.with(|it| it.draws.seed = Some((seed, shuffle::PURPOSE))), size)
    }

    /// The same as [`sort_pool`](Self::sort_pool).
    pub fn try_sort_pool<K, F>(self, size: usize, key: F) -> Self
    where
        K: Ord,
        F: Fn(&T) -> K + Send + Sync + 'static,
    {
        self.sort_pool(size, key)
    }

    /// The same as [`batch`](Self::batch).
    pub fn try_batch(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch(size)
    }

    /// The same as [`batch`](Self::batch).
    pub fn chunks(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch(size)
    }

    /// The same as [`batch`](Self::batch).
    pub fn try_chunks(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch(size)
    }

    /// The same as [`batch_drop_last`](Self::batch_drop_last).
    pub fn try_batch_drop_last(self, size: usize) -> Pipeline<Vec<T>> {
        self.batch_drop_last(size)
    }

    /// The same as [`batch_by_tokens`](Self::batch_by_tokens).
    pub fn try_batch_by_tokens(
        self,
        budget: impl Into<Budget>,
        len: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Pipeline<Vec<T>> {
        self.batch_by_tokens(budget, len)
    }

    /// The same as [`prefetch`](Self::prefetch).
    pub fn try_prefetch(self, items: impl Into<PrefetchDepth>) -> Self {
        self.prefetch(items)
    }

    /// The same as [`prefetch_bytes`](Self::prefetch_bytes).
    pub fn try_prefetch_bytes(
        self,
        bytes: usize,
        size: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.prefetch_bytes(bytes, size)
    }
}
