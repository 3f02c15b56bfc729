//! Maps and filters that run on the pipeline's own task.

use std::convert::{Infallible, identity};
use std::sync::Arc;
use std::task::{Context, Poll};

use super::each::{Each, is_light};
use crate::counters::Stopwatch;
use crate::digest::Digest;
use crate::error::{BoxError, Result};
use crate::origin::{Origin, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::mark::Marked;
use crate::pipeline::plan::{Length, Stage};
use crate::pipeline::run::Start;
use crate::rng::SeededRng;
use crate::stream::flow::{Flow, Operator, Polled, ready_or_end};

/// Inline and parallel seeded maps draw for one purpose, so one can take the other's place.
pub(super) const SEEDED_MAP: &str = "map";

/// The generator of the item with this origin.
pub(super) fn item_rng(start: &Start, trace: &Trace) -> SeededRng {
    start.site.key(start.seed, trace.epoch).rng(trace.add_to(Digest::default()).finish())
}

/// # Quick work on each item
///
/// These closures run on an async task, so keep them to a few microseconds and give heavier work
/// to [`par_map`](Self::par_map). Bad records pass them by. A closure must depend only on its
/// arguments, or a resume cannot repeat what it did.
impl<T: Send + 'static> Pipeline<T> {
    /// Maps each item.
    pub fn map<U, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.try_map(move |item| Ok::<U, Infallible>(f(item)))
    }

    /// Maps each item, and makes a bad record of an error.
    pub fn try_map<U, E, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T) -> Result<U, E> + Send + Sync + 'static,
    {
        self.map_inline(Stage::new("map"), move |item, _, _| f(item).map_err(Into::into))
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
        self.try_map_seeded(move |item, rng| Ok::<U, Infallible>(f(item, rng)))
    }

    /// [`map_seeded`](Self::map_seeded) that makes a bad record of an error.
    pub fn try_map_seeded<U, E, F>(self, f: F) -> Pipeline<U>
    where
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(T, &mut SeededRng) -> Result<U, E> + Send + Sync + 'static,
    {
        self.map_inline(Stage::new("map").drawing(SEEDED_MAP), move |item, trace, start| {
            f(item, &mut item_rng(start, trace)).map_err(Into::into)
        })
    }

    /// Pairs each item with its origin.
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
        self.map_inline(Stage::new("with_origin"), |item, trace, start| {
            Ok((start.site.origin(trace), item))
        })
    }

    /// Keeps the items for which `keep` is true, and counts the others as dropped.
    pub fn filter<F>(self, keep: F) -> Self
    where
        F: Fn(&T) -> bool + Send + Sync + 'static,
    {
        let keep = Arc::new(keep);
        self.then(Stage::tagged("filter", ""), Length::blurred, move |start| {
            let (keep, site, mut watch) = (keep.clone(), start.site.clone(), Stopwatch::default());
            Ok(Each::new(start, move |item: Marked<T>| {
                if let Ok(value) = &item.value
                    && !watch
                        .time(&site.counters().busy, || site.guard(&item.trace, || keep(value)))?
                {
                    site.counters().dropped.add(1);
                    return Ok(None);
                }
                Ok(Some(item))
            }))
        })
    }

    fn map_inline<U: Send + 'static>(
        self,
        stage: Stage,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let f = Arc::new(f);
        self.then(stage, identity, move |start| {
            let (f, start) = (f.clone(), start.clone());
            Ok(Map { f, start, watch: Stopwatch::default(), arrivals: Vec::new() })
        })
    }
}

struct Map<T, F> {
    f: Arc<F>,
    start: Start,
    watch: Stopwatch,
    /// Empty between polls.
    arrivals: Vec<Marked<T>>,
}

impl<T, U, F: Fn(T, &Trace, &Start) -> Result<U, BoxError>> Operator<Marked<T>> for Map<T, F> {
    type Out = Marked<U>;

    #[inline]
    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
    ) -> Polled<Marked<U>> {
        let (item, Self { f, start, watch, .. }) = (ready_or_end!(input.poll_item(cx)), self);
        let busy = &start.site.counters().busy;
        Poll::Ready(Some(
            start.site.apply(item, |value, trace| watch.time(busy, || f(value, trace, start))),
        ))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
        out: &mut Vec<Marked<U>>,
        most: usize,
    ) -> Polled<()> {
        if !is_light::<T>() {
            return self.poll(input, cx).map_ok(|item| out.push(item));
        }
        let Self { f, start, watch, arrivals } = self;
        let polled = input.poll_many(cx, arrivals, most);
        let all =
            || start.site.apply_all(arrivals.drain(..), out, |value, trace| f(value, trace, start));
        watch.time(&start.site.counters().busy, all)?;
        polled
    }
}
