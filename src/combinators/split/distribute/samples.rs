//! Work on each real sample of a step. One that fails becomes a filler.

use std::convert::identity;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::fillers::Filler;
use crate::error::{BoxError, Error, Result, Trace};
use crate::pipeline::build::{OverSamples, each, on_samples, samples_on_workers};
use crate::pipeline::plan::StageInfo;
use crate::pipeline::run::{Marked, Opener, Opening, StageHandle, Start};
use crate::pipeline::step::StepCount;
use crate::pipeline::{Pipeline, Step};
use crate::stream::concurrency::Workers;
use crate::stream::flow::{Applied, BoxFlow, Flow, Operator, Polled, ready_or_end};

/// Adds a stage that gives the real samples to the ordered operator that `work` opens.
pub(crate) fn over_steps<T: Send + 'static, U: Clone + Send + 'static, W>(
    input: Pipeline<Step<T>>,
    stage: StageInfo,
    work: impl Fn(&Start) -> W + Send + Sync + 'static,
) -> Pipeline<Step<U>>
where
    W: Operator<Marked<T>, Out = Marked<U>> + Send + 'static,
{
    let work = Arc::new(work);
    input.wrap(on_samples(stage), identity, move |start, input| {
        open(start, input.clone(), work.clone())
    })
}

pub(crate) fn on_workers<T: Send + 'static, U: Clone + Send + 'static>(
    input: Pipeline<Step<T>>,
    stage: StageInfo,
    workers: Workers,
    f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
) -> Pipeline<Step<U>> {
    let (stage, work) = samples_on_workers(stage, workers, f);
    over_steps(input, stage, work)
}

fn open<T: Send + 'static, U: Clone + Send + 'static, W>(
    mut start: Start,
    input: Opener<Step<T>>,
    work: Arc<dyn Fn(&Start) -> W + Send + Sync>,
) -> Result<Refill<U>>
where
    W: Operator<Marked<T>, Out = Marked<U>> + Send + 'static,
{
    let (again, same) = (input.clone(), work.clone());
    let filler =
        Filler::new(&start, move |start| Ok(Box::new(open(start, again.clone(), same.clone())?)));
    let operator = OverSamples::open(&mut start, |samples, _| samples, &*work)?;
    let real = each(&start, |mut step: Marked<Step<T>>, _| {
        step.extra.get_or_insert_default().count = step.value.as_ref().ok().map(|step| step.count);
        Ok(Some(step.map(Step::into_samples)))
    });
    let real = Applied { input: input.open(start.input(0))?, operator: real };
    let (samples, is_search) =
        (Box::new(Applied { input: real, operator }), start.opening == Opening::StandIn);
    Ok(Refill { samples, waiting: None, filler, handle: start.handle, is_search })
}

struct Refill<U> {
    samples: BoxFlow<Marked<Vec<U>>>,
    /// A step with no samples, while the stand-in is looked for.
    waiting: Option<Marked<Vec<U>>>,
    filler: Filler<U>,
    handle: StageHandle,
    /// Whether this opening is itself the search for a stand-in.
    is_search: bool,
}

impl<U: Clone + Send + 'static> Flow for Refill<U> {
    type Item = Marked<Step<U>>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item> {
        let samples = match &mut self.waiting {
            Some(waiting) => waiting,
            none => none.insert(ready_or_end!(self.samples.poll_item(cx))),
        };
        let real = samples.value.as_ref().map(Vec::len).ok();
        if real == Some(0) && !self.is_search {
            let none = || {
                Error::setup("no sample passes this stage, so there is none to fill a step with")
            };
            ready!(self.filler.poll_stand_in(cx))?.ok_or_else(none)?;
            samples.trace.filler = true;
        }
        let count = samples.extra.as_ref().and_then(|extra| extra.count);
        let StepCount { number, slots, real: before } = count.unwrap_or_default();
        self.handle.counters().fillers.add(real.map_or(0, |real| before - real) as u64);
        Poll::Ready(self.waiting.take().map(|samples| Ok(self.filler.fill(samples, number, slots))))
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.samples.advance(cx);
    }
}
