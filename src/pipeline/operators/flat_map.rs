//! `flat_map`: any number of outputs for each input.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::error::origin::Trace;
use crate::pipeline::Pipeline;
use crate::pipeline::operators::endless::{Drops, MANY};
use crate::pipeline::operators::group::{Groups, changed};
use crate::pipeline::plan::{Description, Fillers, Length};
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::mark::{Anchor, Extra, Mark, Marked};
use crate::random::digest::Digest;
use crate::stats::counters::Stopwatch;
use crate::stream::flow::{Flow, Operator, Polled};

impl<T: Send + 'static> Pipeline<T> {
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
        let f = Arc::new(move |item| f(item).into_iter());
        let stage = Description::tagged("flat_map", "").remaking().with_fillers(Fillers::Ungroups);
        self.then(stage, Length::unknown, move |start| {
            let (groups, handle) = (Groups::open(start)?, start.handle.clone());
            let (drops, watches) = (Drops::new(start, MANY), Default::default());
            Ok(FlatMap { f: f.clone(), handle, groups, drops, watches, current: None })
        })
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

struct FlatMap<F, I> {
    f: Arc<F>,
    handle: StageHandle,
    groups: Groups,
    drops: Drops,
    /// For `f`, and for the iterators that it gives.
    watches: [Stopwatch; 2],
    current: Option<Children<I>>,
}

struct Children<I> {
    items: I,
    parent: Trace,
    anchor: Arc<dyn Anchor>,
    given: u64,
    /// How many there are, if the iterator tells, and what their parent carries.
    count: Option<usize>,
    extra: Option<Box<Extra>>,
}

impl<I> Children<I> {
    /// Passes on to the latest child its part of the weight, and whether it is a batch's filler.
    #[inline(never)]
    fn inherit<T>(&self, extra: &Extra, child: &mut Marked<T>) {
        child.set_weight(extra.weight.as_ref().map(|all| all.part(self.count.unwrap_or(1))));
        let samples = extra.members.as_ref().filter(|all| Some(all.len()) == self.count);
        let sample = samples.and_then(|all| all.get(self.given as usize - 1));
        child.trace.filler |= sample.is_some_and(|sample| sample.filler);
    }
}

impl<T, I: Iterator, F: Fn(T) -> I> Operator<Marked<T>> for FlatMap<F, I> {
    type Out = Marked<I::Item>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
    ) -> Polled<Self::Out> {
        let (handle, counters) = (&self.handle, self.handle.counters());
        let [making, taking] = &mut self.watches;
        loop {
            if let Some(children) = &mut self.current {
                let Children { items, parent, anchor, given, .. } = children;
                if let Some(child) =
                    handle.guard(parent, || taking.time(counters, || items.next()))?
                {
                    let trace = parent.child(*given);
                    *given += 1;
                    let mark = Mark { anchor: Some(anchor.clone()), offset: *given };
                    let mut child = Marked::new(Ok(child), mark, trace);
                    children.extra.iter().for_each(|extra| children.inherit(extra, &mut child));
                    return Poll::Ready(Some(Ok(child)));
                }
                match given {
                    0 => self.drops.add(parent, handle)?,
                    _ => self.drops.reset(),
                }
                self.current = None;
            }
            let Some(Marked { value, mark, trace, extra }) = ready!(input.poll_item(cx)?) else {
                self.groups.finish()?;
                return Poll::Ready(None);
            };
            let group = self.groups.next(mark);
            let mut items = match value {
                Ok(value) => handle.guard(&trace, || making.time(counters, || (self.f)(value)))?,
                Err(bad) => {
                    self.drops.reset();
                    let mut outputs = vec![Marked::unmarked(Err(bad), trace)];
                    group.seal(&mut outputs)?;
                    // Nothing is left only if the checkpoint was among this record's children.
                    return Poll::Ready(Some(outputs.pop().ok_or_else(changed)));
                }
            };
            let (anchor, given) = group.enter(trace.add_to(Digest::default()))?;
            let (least, most) = items.size_hint();
            let count = most.filter(|&most| most == least);
            handle
                .check_samples(extra.as_ref().and_then(|extra| extra.members.as_deref()), count)?;
            if given > 0 {
                handle.guard(&trace, || items.nth(given as usize - 1))?.ok_or_else(changed)?;
            }
            self.current = Some(Children { items, parent: trace, anchor, given, count, extra });
        }
    }
}
