//! Filling a step's empty slots with copies of a sample.

use std::task::{Context, Poll, ready};

use crate::error::{Result, Trace};
use crate::pipeline::Step;
use crate::pipeline::build::FEW;
use crate::pipeline::plan::EarlyOrigins;
use crate::pipeline::run::{Marked, Opening, StageHandle, Start};
use crate::pipeline::step::StepCount;
use crate::stream::flow::BoxFlow;
use crate::system::sync::lock;

type Search<T> = BoxFlow<Marked<Step<T>>>;

/// Fills steps. One with no sample of its own gets the stand-in: a sample of this rank's first step,
/// or else the pass's first. A run that has resumed looks for that when a step needs it.
pub(super) struct Filler<T> {
    origins: EarlyOrigins,
    start: Start,
    /// Whether its next sample is the stand-in.
    is_at_top: bool,
    open_search: Box<dyn Fn(Start) -> Result<Search<T>> + Send>,
    search: Option<Search<T>>,
    /// How many steps the search has been through.
    searched: u64,
    stand_in: Option<(T, Trace)>,
}

impl<T: Clone + Send + 'static> Filler<T> {
    /// For the stage at `start`, before it takes its state. `open_search` opens it again, for a stand-in.
    pub fn new(
        start: &Start,
        open_search: impl Fn(Start) -> Result<Search<T>> + Send + 'static,
    ) -> Self {
        let (handle, node) = (&start.handle, start.handle.node());
        let upstream = &handle.run.nodes[handle.node - node.stage.upstream..handle.node];
        let kept = lock(&node.stand_in);
        let kept = kept.as_ref().filter(|_| matches!(start.opening, Opening::Fillers { .. }));
        Self {
            origins: EarlyOrigins::find::<T>(upstream.iter().map(|it| &it.stage)),
            is_at_top: start.opening == Opening::Data && start.position.is_empty(),
            start: start.without_position(),
            open_search: Box::new(open_search),
            search: None,
            searched: 0,
            stand_in: kept.and_then(|kept| kept.downcast_ref().cloned()),
        }
    }

    fn keep(&mut self, sample: T, trace: Trace) {
        *lock(&self.start.handle.node().stand_in) = Some(Box::new((sample.clone(), trace)));
        (self.stand_in, self.is_at_top) = (Some((sample, trace)), false);
    }

    /// The origin of the stand-in, once that has been found. There is none if no sample is good.
    pub fn poll_stand_in(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Trace>>> {
        while self.stand_in.is_none() && self.searched < FEW {
            let Some(search) = &mut self.search else {
                let StageHandle { run, node } = &self.start.handle;
                let handle = StageHandle { run: run.uncounted(), node: *node };
                let start = Start {
                    handle,
                    opening: Opening::StandIn,
                    is_for_fillers: true,
                    ..self.start.clone()
                };
                self.search = Some((self.open_search)(start)?);
                continue;
            };
            let Some(Marked { value, trace, .. }) = ready!(search.poll_item(cx)?) else { break };
            self.searched += u64::from(value.is_ok());
            if let Some(sample) = value.into_iter().flat_map(Step::into_samples).next() {
                self.keep(sample, trace);
            }
        }
        self.search = None;
        Poll::Ready(Ok(self.stand_in.as_ref().map(|(_, trace)| Trace { filler: true, ..*trace })))
    }

    /// The step of these real samples. If there are none, the stand-in must have been found.
    pub fn fill(&mut self, samples: Marked<Vec<T>>, number: u64, slots: usize) -> Marked<Step<T>> {
        let trace = samples.trace;
        let mut step = samples.map(|mut rows| {
            let count = StepCount { number, slots, real: rows.len() };
            if let Some(first) = rows.first().filter(|_| self.is_at_top) {
                self.keep(first.clone(), trace);
            }
            let sample = rows.first().or(self.stand_in.as_ref().map(|(sample, _)| sample));
            if let Some(mut filler) = sample.filter(|_| count.real < slots).cloned() {
                self.origins.mark_filler(&mut filler);
                rows.resize(slots, filler);
            }
            Step { rows, count }
        });
        step.extra.get_or_insert_default().count = step.value.as_ref().ok().map(|step| step.count);
        step
    }
}
