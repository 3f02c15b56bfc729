//! Work on each sample of a batch.

use std::collections::VecDeque;
use std::convert::identity;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use super::concurrent::samples_on_workers;
use super::members::Members;
use super::snapshots::{Inside, changed};
use crate::error::{BoxError, Result, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{Replay, State};
use crate::pipeline::minibatch::{SampleBatch, Stretch};
use crate::pipeline::plan::{Pace, StageInfo};
use crate::pipeline::run::{Mark, Marked, StageHandle, Start, take_state};
use crate::random::digest::Digest;
use crate::stream::concurrency::Workers;
use crate::stream::flow::{BULK, Ending, Flow, Operator, Polled};
use crate::stream::map_async::AsyncPlan;
use crate::stream::work_queue::Done;

impl<T: Send + 'static, B: SampleBatch<Sample = T>> Pipeline<B> {
    pub(crate) fn each_on_workers<U: Send + 'static>(
        self,
        stage: StageInfo,
        workers: Workers,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<B::With<Vec<U>>> {
        let (stage, work) = samples_on_workers(stage, workers, f);
        self.over_samples(stage, B::put_together, work)
    }

    /// Adds a stage that does quick work on each sample, on the polling task.
    pub(crate) fn each_inline<U: Send + 'static, Out: Send + 'static>(
        self,
        stage: StageInfo,
        join: fn(Vec<U>, Stretch) -> Out,
        f: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<Out> {
        let f = Arc::new(f);
        self.over_samples(stage, join, move |start| {
            let (f, handle) = (f.clone(), start.handle.clone());
            let (counters, sizing) = (handle.counters().clone(), handle.sizing());
            AsyncPlan::inline(BULK).start(counters, sizing, move |samples: VecDeque<_>| {
                let mut items = Vec::with_capacity(samples.len());
                let apply = |item| handle.apply(item, |it, _| f(it)).map(|item| items.push(item));
                let failure = samples.into_iter().try_for_each(apply).err();
                std::future::ready(Done { items, failure })
            })
        })
    }

    /// Adds a stage that takes batches apart for an ordered one, and puts them together by `join`.
    pub(crate) fn over_samples<U: Send + 'static, Out: Send + 'static, W>(
        self,
        stage: StageInfo,
        join: fn(Vec<U>, Stretch) -> Out,
        open: impl Fn(&Start) -> W + Send + Sync + 'static,
    ) -> Pipeline<Out>
    where
        W: Operator<Marked<T>, Out = Marked<U>> + Send + 'static,
    {
        self.then(on_samples(stage), identity, move |start| OverSamples::open(start, join, &open))
    }
}

/// `stage` as one that works on the samples of batches.
pub(crate) fn on_samples(stage: StageInfo) -> StageInfo {
    let tag = Some(format!("{} on samples", stage.saved.tag.as_deref().unwrap_or("a stage")));
    stage.wanting_members().paced(Pace::AddsErrors).with(|it| it.saved.tag = tag)
}

/// The batches that have been taken apart.
struct Taken<T> {
    /// Each with the number of its samples that are still to come back.
    batches: VecDeque<(Marked<usize>, Stretch)>,
    /// How many of them never had a sample, and so use none of the workers' room.
    empty: usize,
    samples: std::iter::Zip<std::vec::IntoIter<T>, std::vec::IntoIter<Trace>>,
    input: Ending,
    handle: StageHandle,
}

struct Samples<'a, T, F>(&'a mut Taken<T>, &'a mut F);

impl<T, B: SampleBatch<Sample = T>, F: Flow<Item = Marked<B>>> Flow for Samples<'_, T, F> {
    type Item = Marked<T>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        let Self(taken, input) = self;
        loop {
            if let Some((sample, trace)) = taken.samples.next() {
                return Poll::Ready(Some(Ok(Marked::unmarked(Ok(sample), trace))));
            }
            // The stage asks again when it has given out the batches that it holds.
            if !taken.input.is_open() || taken.empty >= BULK {
                return Poll::Pending;
            }
            let Some(batch) = taken.input.sift(input.poll_item(cx)) else {
                return Poll::Pending;
            };
            let mut batch = batch.map(B::take_apart);
            let good = batch.value.as_ref().ok();
            let (len, stretch) = good.map(|(all, at)| (all.len(), *at)).unwrap_or_default();
            let fits = taken.handle.check_samples(batch.members(), Some(len));
            if fits.is_err() {
                taken.input.set(fits);
                return Poll::Pending;
            }
            let traces = batch.take_members(len);
            taken.empty += usize::from(len == 0);
            let left = batch.map(|(samples, _)| {
                taken.samples = samples.into_iter().zip(traces);
                len
            });
            taken.batches.push_back((left, stretch));
        }
    }
}

pub(crate) struct OverSamples<T, U, Out, W> {
    join: fn(Vec<U>, Stretch) -> Out,
    work: W,
    taken: Taken<T>,
    /// The place before the first batch.
    before: Mark,
    /// How many of its bad samples were given before a resume.
    resumed: Replay,
    members: Members<U>,
    /// Empty between polls.
    arrivals: Vec<Marked<U>>,
    /// The bad samples of the first batch.
    gathered: Vec<Marked<Vec<U>>>,
    outputs: std::vec::IntoIter<Marked<Vec<U>>>,
    /// Where the batch among `outputs` lies.
    stretch: Stretch,
}

impl<T, U, Out, W> OverSamples<T, U, Out, W> {
    pub fn open(
        start: &mut Start,
        join: fn(Vec<U>, Stretch) -> Out,
        work: impl FnOnce(&Start) -> W,
    ) -> Result<Self> {
        Ok(Self {
            resumed: take_state!(start, State::Stage(replay) => replay).unwrap_or_default(),
            before: start.mark(),
            work: work(start),
            join,
            taken: Taken {
                batches: VecDeque::new(),
                empty: 0,
                samples: Vec::new().into_iter().zip(Vec::new()),
                input: Ending::default(),
                handle: start.handle.clone(),
            },
            members: Members::new(&start.handle),
            arrivals: Vec::new(),
            gathered: Vec::new(),
            outputs: Vec::new().into_iter(),
            stretch: Stretch::default(),
        })
    }

    /// Puts the first batch out.
    fn close(&mut self) -> Result<()> {
        let (Marked { value, mark, trace, extra }, stretch) =
            self.taken.batches.pop_front().expect("there is a first batch");
        self.stretch = stretch;
        let batch = self.members.take();
        if let Some(Marked { value: Ok(samples), .. }) = &batch {
            self.taken.handle.counters().samples.store(samples.len(), Relaxed);
        }
        self.taken.empty -= usize::from(batch.is_none() && self.gathered.is_empty());
        let mut batch = batch.unwrap_or_else(|| Marked::unmarked(value.map(|_| Vec::new()), trace));
        if let Some(count) = extra.as_ref().and_then(|extra| extra.count) {
            batch.extra.get_or_insert_default().count = Some(count);
        }
        if batch.weight().is_none_or(|own| own.bytes() == 0) {
            batch.set_weight(extra.and_then(|extra| extra.weight));
        }
        let digest = self.gathered.iter().fold(Digest::default(), |sum, bad| bad.trace.add_to(sum));
        let (digest, resumed) = (digest.finish(), std::mem::take(&mut self.resumed));
        let differs = resumed.digest != Some(digest) || resumed.given > self.gathered.len() as u64;
        if resumed.given > 0 && differs {
            return Err(changed());
        }
        let before = std::mem::replace(&mut self.before, mark.clone());
        for (bad, given) in self.gathered.iter_mut().zip(1..) {
            bad.mark = Mark::new(
                Inside { before: before.clone(), after: mark.clone(), digest, earlier: None },
                given,
            );
        }
        self.gathered.drain(..resumed.given as usize);
        let mark = Inside::past(mark, None);
        self.gathered.push(Marked { trace, mark, ..batch });
        self.outputs = std::mem::take(&mut self.gathered).into_iter();
        Ok(())
    }
}

impl<T, B: SampleBatch<Sample = T>, U, Out, W> Operator<Marked<B>> for OverSamples<T, U, Out, W>
where
    W: Operator<Marked<T>, Out = Marked<U>>,
{
    type Out = Marked<Out>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<B>>,
        cx: &mut Context<'_>,
    ) -> Polled<Self::Out> {
        while self.outputs.len() == 0 {
            if self.taken.batches.is_empty() {
                self.fill(input, cx);
            }
            match self.taken.batches.front().map(|(batch, _)| batch.value.as_ref().copied()) {
                Some(Ok(left @ 1..)) => {
                    let samples = &mut Samples(&mut self.taken, input);
                    ready!(self.work.poll_many(samples, cx, &mut self.arrivals, left.min(BULK))?);
                    self.taken.batches[0].0.value = Ok(left - self.arrivals.len());
                    self.members.add_all(&mut self.arrivals, &mut self.gathered);
                }
                Some(_) => self.close()?,
                None => {
                    ready!(self.taken.input.report::<()>()?);
                    return Poll::Ready((self.resumed.given > 0).then(|| Err(changed())));
                }
            }
        }
        let join = |samples| (self.join)(samples, self.stretch);
        Poll::Ready(self.outputs.next().map(|output| Ok(output.map(join))))
    }

    fn fill(&mut self, input: &mut impl Flow<Item = Marked<B>>, cx: &mut Context<'_>) {
        self.work.fill(&mut Samples(&mut self.taken, input), cx);
    }
}
