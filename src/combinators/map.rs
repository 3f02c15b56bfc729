//! Maps and filters that run on the pipeline's own task.

use std::convert::identity;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::error::{Origin, Result, Trace, catch_panic};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{Drops, MANY, each, is_light};
use crate::pipeline::plan::{Length, OriginAccess, StageInfo};
use crate::pipeline::run::{Marked, StageHandle, Start, known_good};
use crate::stats::counters::Stopwatch;
use crate::stream::flow::{Flow, Operator, Polled, ready_or_end};

pub(super) fn map<T: Send + 'static, U: Send + 'static>(
    input: Pipeline<T>,
    f: impl Fn(T) -> U + Send + Sync + 'static,
) -> Pipeline<U> {
    let f = Arc::new(f);
    input.then(StageInfo::new("map"), identity, move |start| {
        let (f, handle) = (f.clone(), start.handle.clone());
        Ok(Map { f, handle, watch: Stopwatch::default(), arrivals: Vec::new() })
    })
}

pub(super) fn with_origin<T: Send + 'static>(input: Pipeline<T>) -> Pipeline<(Origin, T)> {
    let mut stage = StageInfo::new("with_origin").wanting_members();
    stage.ranks.origins = Some(OriginAccess::of::<T>());
    input.then(stage, identity, |start| {
        Ok(each(start, |item: Marked<T>, Start { handle, .. }| {
            let origin = handle.origin_with_samples(&item);
            Ok(Some(item.map(|value| (origin, value))))
        }))
    })
}

pub(super) fn filter<T: Send + 'static>(
    input: Pipeline<T>,
    keep: impl Fn(&T) -> bool + Send + Sync + 'static,
) -> Pipeline<T> {
    let keep = Arc::new(keep);
    input.then(StageInfo::tagged("filter", ""), Length::unknown, move |start| {
        let (keep, mut watch) = (keep.clone(), Stopwatch::default());
        let mut drops = Drops::new(start, MANY);
        Ok(each(start, move |item: Marked<T>, Start { handle, .. }| {
            if let Ok(value) = &item.value
                && !watch.time(handle.counters(), || handle.guard(&item.trace, || keep(value)))?
            {
                handle.counters().dropped.add(1);
                return drops.add(&item.trace, handle).map(|()| None);
            }
            drops.reset();
            Ok(Some(item))
        }))
    })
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
