//! Maps and filters that run on the pipeline's own task.

use std::convert::{Infallible, identity};
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::error::origin::{Origin, Trace};
use crate::error::{BoxError, Result, catch_panic};
use crate::pipeline::Pipeline;
use crate::pipeline::operators::each::{Each, is_light};
use crate::pipeline::operators::endless::{Drops, MANY};
use crate::pipeline::plan::fillers::OriginAccess;
use crate::pipeline::plan::sharing::Pace;
use crate::pipeline::plan::{Description, Length};
use crate::pipeline::run::handle::{StageHandle, Start};
use crate::pipeline::run::mark::{Marked, known_good};
use crate::random::digest::Digest;
use crate::random::rng::SeededRng;
use crate::stats::counters::Stopwatch;
use crate::stream::flow::{Flow, Operator, Polled, ready_or_end};

/// Inline and parallel seeded maps draw for one purpose, so one can take the other's place.
pub(crate) const SEEDED_MAP: &str = "map";

/// The generator of the item with this origin.
pub(crate) fn item_rng(start: &Start, trace: &Trace) -> SeededRng {
    start.handle.key(start.seed, trace.epoch).rng(trace.add_to(Digest::default()).finish())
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
        let f = Arc::new(f);
        self.then(Description::new("map"), identity, move |start| {
            let (f, handle) = (f.clone(), start.handle.clone());
            Ok(Map { f, handle, watch: Stopwatch::default(), arrivals: Vec::new() })
        })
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
    pub fn inspect<F>(self, f: F) -> Self
    where
        F: Fn(&T) + Send + Sync + 'static,
    {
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
        self.map_inline(Description::new("map").paced(Pace::MayFail), move |item, _, _| {
            f(item).map_err(Into::into)
        })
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
        self.map_inline(
            Description::new("map").paced(Pace::MayFail).drawing(SEEDED_MAP),
            move |item, trace, start| f(item, &mut item_rng(start, trace)).map_err(Into::into),
        )
    }

    /// Pairs each item with its origin.
    ///
    /// A later [`Tail::Pad`](crate::Tail::Pad) marks its [fillers](Origin::is_filler) in these pairs, or in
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
        let origins = Some(OriginAccess::of::<T>());
        let stage = Description { wants_members: true, origins, ..Description::new("with_origin") };
        self.then(stage, identity, |start| {
            let handle = start.handle.clone();
            Ok(Each::new(start, move |item: Marked<T>| {
                let members = item.members().unwrap_or_default().iter();
                let samples = members.map(|sample| handle.origin(sample)).collect();
                let origin = Origin { samples, ..handle.origin(&item.trace) };
                Ok(Some(item.map(|value| (origin, value))))
            }))
        })
    }

    /// Keeps the items for which `keep` is true, and counts the others as dropped.
    ///
    /// After a [`repeat`](Self::repeat), a million dropped in a row that cover a whole pass end the stream
    /// with an error.
    pub fn filter<F>(self, keep: F) -> Self
    where
        F: Fn(&T) -> bool + Send + Sync + 'static,
    {
        let keep = Arc::new(keep);
        self.then(Description::tagged("filter", ""), Length::unknown, move |start| {
            let (keep, handle, mut watch) =
                (keep.clone(), start.handle.clone(), Stopwatch::default());
            let mut drops = Drops::new(start, MANY);
            Ok(Each::new(start, move |item: Marked<T>| {
                if let Ok(value) = &item.value
                    && !watch
                        .time(handle.counters(), || handle.guard(&item.trace, || keep(value)))?
                {
                    handle.counters().dropped.add(1);
                    return drops.add(&item.trace, &handle).map(|()| None);
                }
                drops.reset();
                Ok(Some(item))
            }))
        })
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

    /// Notes that the last stage makes no bad records.
    pub(crate) fn infallible(mut self) -> Self {
        self.plan.stages.last_mut().into_iter().for_each(|stage| stage.pace = Pace::Even);
        self
    }

    pub(crate) fn map_inline<U: Send + 'static>(
        self,
        stage: Description,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let f = Arc::new(f);
        self.then(stage, identity, move |start| {
            let (f, at, mut watch) = (f.clone(), start.clone(), Stopwatch::default());
            Ok(Each::new(start, move |item| {
                let counters = at.handle.counters();
                at.handle
                    .apply(item, |value, trace| watch.time(counters, || f(value, trace, &at)))
                    .map(Some)
            }))
        })
    }
}

/// A map that cannot fail, and so can run in a tight loop.
struct Map<T, F> {
    f: Arc<F>,
    handle: StageHandle,
    watch: Stopwatch,
    /// Empty between polls.
    arrivals: Vec<Marked<T>>,
}

impl<T, U, F: Fn(T) -> U> Map<T, F> {
    #[inline]
    fn one(&mut self, item: Marked<T>) -> Result<Marked<U>> {
        let Self { f, handle, watch, .. } = self;
        handle.apply(item, |value, _| Ok(watch.time(handle.counters(), || f(value))))
    }
}

impl<T, U, F: Fn(T) -> U> Operator<Marked<T>> for Map<T, F> {
    type Out = Marked<U>;

    #[inline]
    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
    ) -> Polled<Marked<U>> {
        Poll::Ready(Some(self.one(ready_or_end!(input.poll_item(cx)))))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
        out: &mut Vec<Marked<U>>,
        most: usize,
    ) -> Polled<()> {
        // The loop does not look whether the pipeline was dropped, so it must be short.
        if !is_light::<T>() || !self.watch.is_quick() || self.handle.is_watched() {
            return self.poll(input, cx).map_ok(|item| out.push(item));
        }
        let polled = input.poll_many(cx, &mut self.arrivals, most);
        if self.arrivals.iter().any(|item| item.value.is_err()) {
            for item in std::mem::take(&mut self.arrivals) {
                out.push(self.one(item)?);
            }
            return polled;
        }
        let (Self { f, handle, watch, arrivals }, mut current) = (self, Trace::default());
        let (f, count) = (&**f, arrivals.len());
        let outputs = arrivals.drain(..).map(|Marked { value, mark, trace, extra }| {
            current = trace;
            Marked { value: Ok(f(known_good(value))), mark, trace, extra }
        });
        let mapped =
            watch.time_many(handle.counters(), count, || catch_panic(|| out.extend(outputs)));
        mapped.map_err(|panic| handle.locate(panic, &current))?;
        polled
    }
}
