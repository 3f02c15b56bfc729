//! Starting a pipeline, and asking how far it has come.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use futures::stream::FusedStream;

use crate::error::{Error, Result, positive, require};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{Checkpoint, Content, Part, Sharing};
use crate::pipeline::plan::passes::sharing;
use crate::pipeline::plan::passes::tags::tags;
use crate::pipeline::plan::{Length, Share};
use crate::pipeline::progress::Progress;
use crate::pipeline::ranks::{Lane, Replica};
use crate::pipeline::run::{Driver, Run, StageHandle, StallTimer, Start};
use crate::pipeline::settings::Settings;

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
    let (progress, replica, stages) = (pipeline.progress.as_ref(), run.replica, pipeline.stages());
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
    pub(crate) fn own_replica(&self) -> Result<Replica> {
        self.progress.as_ref().map_or_else(|| self.settings.replica(), |now| Ok(now.run.replica))
    }

    /// The items delivered and the good ones among them, with those before a resume.
    fn counts(&self, replica: Replica) -> (u64, u64) {
        let before = self.settings.saved().map(|saved| saved.0.part_of(replica));
        let (items, good) = before.map_or((0, 0), |part| (part.delivered, part.steps));
        let since = self.progress.as_ref().map(|progress| &progress.delivery);
        let since = since.map_or((0, 0), |since| (since.items, since.good));
        (items.saturating_add(since.0), good.saturating_add(since.1))
    }

    fn is_resized(&self, replica: Replica) -> bool {
        let length = |world| Replica::new(0, world).ok().map(|first| self.length_on(first));
        let Some(Checkpoint(saved)) = self.settings.saved() else { return false };
        saved.resized || length(saved.world) != length(replica.world_size())
    }

    pub(crate) fn length_on(&self, replica: Replica) -> Length {
        (self.plan.length)(Share { replica, lanes: 1 })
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
        let Settings { misuse, cpu_budget, byte_budget, stall_limit, .. } = self.settings;
        misuse.map_or(Ok(()), |misuse| Err(Error::setup(misuse)))?;
        positive("the CPU budget", cpu_budget.unwrap_or(1))?;
        positive("the byte budget", byte_budget.unwrap_or(1))?;
        require!(
            byte_budget.is_none() || self.stages().iter().any(|it| it.execution.size_of.is_some()),
            "a `byte_budget` needs the items' sizes: add `weigh` after a stage whose items are large"
        )?;
        let is_zero = stall_limit == Some(Duration::ZERO);
        require!(!is_zero, "the stall limit is 0, but must be longer than the slowest item")?;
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
        let votes = sharing::needs_vote(self.stages()) && run.replica.world_size() > 1;
        require!(
            settings.votes || !votes,
            "these lanes end by a vote: read the pipeline through `next_by_vote`"
        )?;
        let position = |saved: &Checkpoint| saved.position(run.replica, &tags(self.stages()));
        let position = settings.saved().map_or(Ok(Vec::new()), position)?;
        let (handle, seed, epoch) = (StageHandle::last(run), settings.seed(), settings.epoch());
        let start = Start { handle, seed, epoch, lane: Lane::WHOLE, position };
        Driver::start(&self.plan, settings, start).map(Some)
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
    let refusal = |reason| Error::checkpoint(reason).context("this pipeline has no checkpoints");
    run.check(|stage| stage.saved.unresumable.map(refusal))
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
    if pipeline.is_terminated() {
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
