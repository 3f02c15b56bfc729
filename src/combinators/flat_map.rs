//! `flat_map`: any number of outputs for each input.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::error::{Result, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{Drops, Inside, MANY, Sieve, changed};
use crate::pipeline::checkpoint::{Replay, State};
use crate::pipeline::plan::{Fillers, Length, StageInfo};
use crate::pipeline::run::{Anchor, Extra, Mark, Marked, StageHandle, take_state};
use crate::random::digest::Digest;
use crate::stats::counters::Stopwatch;
use crate::stream::flow::{Flow, Operator, Polled};

pub(super) fn flat_map<T: Send + 'static, I: Iterator<Item: Send + 'static> + Send + 'static>(
    input: Pipeline<T>,
    f: impl Fn(T) -> I + Send + Sync + 'static,
) -> Pipeline<I::Item> {
    let f = Arc::new(f);
    let stage =
        StageInfo::tagged("flat_map", "").remaking().sifting().with_fillers(Fillers::Ungroups);
    input.then(stage, Length::unknown, move |start| {
        let resumed = take_state!(start, State::Stage(replay) => replay).unwrap_or_default();
        let (before, handle) = (start.mark(), start.handle.clone());
        let (drops, watches) = (Drops::new(start, MANY), Default::default());
        let (f, earlier, sieve) = (f.clone(), resumed.earlier, Sieve::open(start));
        Ok(FlatMap { f, handle, before, resumed, earlier, sieve, drops, watches, current: None })
    })
}

struct FlatMap<F, I> {
    f: Arc<F>,
    handle: StageHandle,
    /// The place before the next input, and how far into its outputs the checkpoint was.
    before: Mark,
    resumed: Replay,
    /// The outputs of the inputs before the current one.
    earlier: u64,
    sieve: Option<Box<Sieve>>,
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
        child.trace.filler |= self.sample().is_some_and(|sample| sample.filler);
    }

    /// The sample that the latest child is, if they are those of a batch.
    fn sample(&self) -> Option<&Trace> {
        let samples = self.extra.as_ref()?.members.as_ref();
        samples.filter(|all| Some(all.len()) == self.count)?.get(self.given as usize - 1)
    }

    /// [`Sieve::sift`] for the latest child.
    #[cold]
    fn sift<T: 'static>(&self, sieve: &Sieve, child: &mut Marked<T>, number: u64) -> Result<bool> {
        match self.sample() {
            Some(sample) if sieve.drops(sample, number) => sieve.drop_whole().and(Ok(false)),
            Some(_) => Ok(true),
            None => sieve.sift(child, number),
        }
    }
}

impl<T, I: Iterator<Item: 'static>, F: Fn(T) -> I> Operator<Marked<T>> for FlatMap<F, I> {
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
                let number = self.earlier + *given;
                let next = match self.sieve.as_ref().filter(|sieve| sieve.drops(parent, number)) {
                    Some(sieve) => sieve.drop_whole().and(Ok(None))?,
                    None => handle.guard(parent, || taking.time(counters, || items.next()))?,
                };
                if let Some(child) = next {
                    let trace = parent.child(*given);
                    *given += 1;
                    let mark = Mark { anchor: Some(anchor.clone()), offset: *given };
                    let mut child = Marked::new(Ok(child), mark, trace);
                    children.extra.iter().for_each(|extra| children.inherit(extra, &mut child));
                    if let Some(sieve) = &self.sieve
                        && !children.sift(sieve, &mut child, number)?
                    {
                        continue;
                    }
                    return Poll::Ready(Some(Ok(child)));
                }
                self.earlier = number;
                match given {
                    0 => self.drops.add(parent, handle)?,
                    _ => self.drops.reset(),
                }
                self.current = None;
            }
            let Some(item) = ready!(input.poll_item(cx)?) else {
                return Poll::Ready((self.resumed.given > 0).then(|| Err(changed())));
            };
            if let Some(sieve) = &mut self.sieve {
                sieve.clear();
                sieve.note_input(&item);
            }
            let (Marked { value, mark, trace, extra }, earlier) = (item, Some(self.earlier));
            let before = std::mem::replace(&mut self.before, mark);
            let given = std::mem::take(&mut self.resumed.given);
            let digest = trace.add_to(Digest::default()).finish();
            if given > 0 && (value.is_err() || self.resumed.digest != Some(digest)) {
                return Poll::Ready(Some(Err(changed())));
            }
            let mut items = match value {
                Ok(value) => handle.guard(&trace, || making.time(counters, || (self.f)(value)))?,
                Err(bad) => {
                    self.drops.reset();
                    let mark = Inside::past(self.before.clone(), earlier);
                    return Poll::Ready(Some(Ok(Marked::new(Err(bad), mark, trace))));
                }
            };
            let anchor = Arc::new(Inside { before, after: self.before.clone(), digest, earlier });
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
