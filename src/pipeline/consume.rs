//! Starting a pipeline, and asking how far it has come.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use futures::stream::FusedStream;

use crate::error::{Error, Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::stored::{Checkpoint, Content, Part, Sharing};
use crate::pipeline::plan::length::{Length, Share};
use crate::pipeline::plan::passes::sharing;
use crate::pipeline::plan::passes::tags::tags;
use crate::pipeline::progress::Progress;
use crate::pipeline::ranks::Replica;
use crate::pipeline::ranks::lane::Lane;
use crate::pipeline::run::driver::Driver;
use crate::pipeline::run::handle::{StageHandle, Start};
use crate::pipeline::run::shared::Run;
use crate::pipeline::run::stall::StallTimer;

pub(crate) fn len<T: Send + 'static>(pipeline: &Pipeline<T>) -> Option<u64> {
    match (pipeline.plan.length)(Share { replica: pipeline.own_replica().ok()?, lanes: 1 }) {
        Length::Exactly(len) => Some(len),
        Length::Unknown | Length::Endless => None,
    }
}

pub(crate) fn remaining<T: Send + 'static>(pipeline: &Pipeline<T>) -> Option<u64> {
    if pipeline.is_terminated() || pipeline.settings.is_past() {
        return Some(0);
    }
    let replica = pipeline.own_replica().ok().filter(|&replica| !pipeline.is_resized(replica))?;
    Some(pipeline.len()?.saturating_sub(pipeline.counts(replica).0))
}

pub(crate) fn checkpoint<T: Send + 'static>(pipeline: &Pipeline<T>) -> Result<Checkpoint> {
    if pipeline.progress.is_none() && pipeline.is_template.load(Relaxed) {
        return Err(Error::checkpoint(
            "this pipeline has not run, and does not know how far the copies from its `epoch` or `fresh` have come: \
             keep the copy in a variable, and call `checkpoint` on that",
        ));
    }
    let run = pipeline.run();
    pipeline.check(&run)?;
    run.check_process()?;
    check_resumable(&run)?;
    let (progress, replica, stages) =
        (pipeline.progress.as_ref(), run.replica, &pipeline.plan.stages);
    let mut finished = progress.is_some_and(|progress| progress.finished);
    let last = progress.and_then(|progress| progress.delivery.last.as_ref());
    let (data, position) = match (last, pipeline.settings.saved()) {
        (Some(last), _) => (run.identities(), last.position()?),
        (None, Some(saved)) if pipeline.settings.is_past() => return Ok(saved.clone()),
        (None, Some(saved)) => {
            finished |= saved.0.part_of(replica).finished;
            (saved.0.data.clone(), saved.position(replica, &tags(stages))?)
        }
        (None, None) => Default::default(),
    };
    let ((delivered, steps), sharing) = (pipeline.counts(replica), sharing::sharing(stages));
    let rank = if sharing == Sharing::Any { 0 } else { replica.rank() };
    Ok(Checkpoint(Content {
        order: run.order,
        seed: pipeline.settings.seed(),
        epoch: pipeline.settings.epoch(),
        stages: tags(stages),
        data,
        world: replica.world_size(),
        sharing,
        uneven: sharing::is_uneven(stages),
        resized: pipeline.is_resized(replica),
        parts: vec![Part { rank, position, delivered, steps, finished }],
    }))
}

impl<T: Send + 'static> Pipeline<T> {
    fn own_replica(&self) -> Result<Replica> {
        self.progress
            .as_ref()
            .map_or_else(|| self.settings.replica(), |progress| Ok(progress.run.replica))
    }

    /// The items delivered and the good ones among them, with those before a resume.
    fn counts(&self, replica: Replica) -> (u64, u64) {
        let before = self.settings.saved().map(|saved| saved.0.part_of(replica));
        let (items, good) = before.map_or((0, 0), |part| (part.delivered, part.steps));
        let since = self
            .progress
            .as_ref()
            .map_or((0, 0), |progress| (progress.delivery.items, progress.delivery.good));
        (items.saturating_add(since.0), good.saturating_add(since.1))
    }

    fn is_resized(&self, replica: Replica) -> bool {
        let length = |world| {
            Some((self.plan.length)(Share { replica: Replica::new(0, world).ok()?, lanes: 1 }))
        };
        let differs = |saved: &Checkpoint| {
            saved.0.resized || length(saved.0.world) != length(replica.world_size())
        };
        self.settings.saved().is_some_and(differs)
    }

    /// The current run, or one that has done nothing.
    pub(crate) fn run(&self) -> Arc<Run> {
        self.progress.as_ref().map_or_else(|| self.fresh_run(), |progress| progress.run.clone())
    }

    pub(crate) fn fresh_run(&self) -> Arc<Run> {
        // `check` reports a replica that cannot be had.
        Run::new(self.stages(), &self.settings, self.settings.replica().unwrap_or(Replica::ALONE))
    }

    /// Finds all that is wrong with the pipeline without reading any data.
    pub(crate) fn check(&self, run: &Run) -> Result<()> {
        self.settings.misuse.map_or(Ok(()), |misuse| Err(Error::setup(misuse)))?;
        positive("the CPU budget", self.settings.cpu_budget.unwrap_or(1))?;
        positive("the byte budget", self.settings.byte_budget.unwrap_or(1))?;
        if self.settings.byte_budget.is_some()
            && !self.plan.stages.iter().any(|stage| stage.execution.size_of.is_some())
        {
            return Err(Error::setup(
                "a `byte_budget` needs the items' sizes: add `weigh` after a stage whose items are large",
            ));
        } else if self.settings.stall_limit == Some(Duration::ZERO) {
            return Err(Error::setup(
                "the stall limit is 0, but must be longer than the slowest item",
            ));
        }
        run.check(|stage| stage.fault.clone().map(Error::setup))?;
        self.settings.replica()?;
        run.check_ranks()?;
        let Some(saved) = &self.settings.resume else { return Ok(()) };
        check_resumable(run)?;
        saved.verify(self.settings.seed(), &tags(&self.plan.stages))
    }

    /// Starts the tasks, unless there is nothing to do.
    fn start(&self, run: &Arc<Run>) -> Result<Option<Driver<T>>> {
        self.check(run)?;
        let settings = &self.settings;
        if settings.is_past() {
            return Ok(None);
        }
        if sharing::needs_vote(&self.plan.stages) && !settings.votes && run.replica.world_size() > 1
        {
            return Err(Error::setup(
                "these lanes end by a vote: read the pipeline through `next_by_vote`",
            ));
        }
        let position = |saved: &Checkpoint| saved.position(run.replica, &tags(&self.plan.stages));
        let position = settings.saved().map_or(Ok(Vec::new()), position)?;
        let identities =
            settings.resume.as_ref().map(|saved| saved.0.data.clone()).unwrap_or_default();
        let start = Start {
            handle: StageHandle::last(run),
            seed: settings.seed(),
            epoch: settings.epoch(),
            lane: Lane::WHOLE,
            position,
        };
        let (opener, lists) = (self.plan.opener.clone(), self.plan.lists.clone());
        Driver::start(opener, lists, start, identities, settings.dedicated_runtime).map(Some)
    }

    #[cold]
    fn first_poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let run = self.run();
        let mut progress = Box::new(Progress::new(run.clone()));
        let started = StallTimer::new(&run, self.settings.dedicated_runtime).and_then(|timer| {
            (progress.stall_timer, progress.driver) = (timer, self.start(&run)?);
            Ok(())
        });
        #[cfg(feature = "progress")]
        if self.settings.shows_progress && run.replica.rank() == 0 && progress.driver.is_some() {
            let (done, len) = (self.counts(run.replica).1, self.remaining().and(self.len()));
            progress.bar = Some(super::bar::start(done, len));
        }
        let progress = self.progress.insert(progress);
        if progress.driver.is_some() { progress.poll(cx) } else { progress.end(started.err()) }
    }
}

fn check_resumable(run: &Run) -> Result<()> {
    run.check(|stage| {
        Some(
            Error::checkpoint(stage.saved.unresumable?).context("this pipeline has no checkpoints"),
        )
    })
}

impl<T: Send + 'static> Stream for Pipeline<T> {
    type Item = Result<T>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        match &mut self.progress {
            Some(progress) => progress.poll(cx),
            None => self.first_poll(cx),
        }
    }
}

impl<T: Send + 'static> FusedStream for Pipeline<T> {
    fn is_terminated(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.driver.is_none())
    }
}

pub(crate) async fn next_by_vote<T: Send + 'static>(
    pipeline: &mut Pipeline<T>,
    all: impl AsyncFnOnce(bool) -> bool,
) -> Option<Result<T>> {
    if futures::stream::FusedStream::is_terminated(pipeline) {
        return None;
    }
    pipeline.settings.votes = true;
    let before = pipeline.progress.as_ref().map(|progress| progress.delivery.clone());
    match pipeline.next().await {
        Some(Ok(item)) => {
            if all(true).await {
                return Some(Ok(item));
            }
            pipeline.progress.as_mut()?.take_back(before.unwrap_or_default());
            None
        }
        Some(Err(bad)) if !bad.is_fatal() => Some(Err(bad)),
        end => {
            all(false).await;
            end
        }
    }
}
