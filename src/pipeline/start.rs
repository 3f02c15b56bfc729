//! Checking a pipeline, and starting it at the first poll.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use futures::stream::FusedStream;

use crate::error::{Error, Result, positive, require};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{Checkpoint, Sharing};
use crate::pipeline::plan::passes::changes::{check_replay, retired};
use crate::pipeline::plan::passes::tags::tags;
use crate::pipeline::plan::{End, StageInfo};
use crate::pipeline::progress::Progress;
use crate::pipeline::ranks::{Lane, LanesHere, Replica};
use crate::pipeline::run::{Driver, Opening, Run, StageHandle, StallTimer, Start};
use crate::pipeline::settings::Settings;

impl<T: Send + 'static> Pipeline<T> {
    pub(crate) fn own_replica(&self) -> Result<Replica> {
        self.progress.as_ref().map_or_else(|| self.settings.replica(), |now| Ok(now.run.replica))
    }

    /// The current run, or one that has done nothing.
    pub(crate) fn run(&self) -> Arc<Run> {
        self.progress.as_ref().map_or_else(|| self.fresh_run(), |progress| progress.run.clone())
    }

    pub(crate) fn fresh_run(&self) -> Arc<Run> {
        // `check` reports a replica that cannot be had.
        let replica = self.settings.replica().ok().filter(|_| self.settings.search.is_none());
        Run::new(self.stages(), &self.settings, replica.unwrap_or(Replica::ALONE))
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
        let (settings, stages) = (&self.settings, self.stages());
        for saved in settings.resume.iter().chain(settings.replayed()) {
            check_resumable(run)?;
            saved.verify(settings.seed(), &tags(stages), &retired(stages))?;
        }
        run.check_changes()?;
        let Some(Checkpoint(later)) = settings.replayed() else { return Ok(()) };
        if later.sharing != Sharing::Any {
            later.check_complete().map_err(|error| error.context("cannot replay"))?;
        }
        let earlier = settings.resume.as_ref().map(|saved| &saved.0);
        check_replay(&run.changes, earlier, later).map_err(Error::checkpoint)
    }

    /// Starts the tasks, unless there is nothing to do.
    fn start(&self, run: &Arc<Run>) -> Result<Option<Driver<T>>> {
        self.check(run)?;
        let settings = &self.settings;
        if settings.is_past() {
            return Ok(None);
        }
        if !settings.votes && run.replica.world_size() > 1 {
            run.check(refusal_with_no_vote)?;
        }
        let position = |saved: &Checkpoint| {
            saved.position(run.replica, &tags(self.stages()), run.has_new_batch())
        };
        let position = settings.saved().map_or(Ok(Vec::new()), position)?;
        let start = Start { position, ..self.start_of(run, Opening::Data) };
        Driver::start(&self.plan, settings, start).map(Some)
    }

    /// The start of the last stage, at the start of the epoch.
    pub(crate) fn start_of(&self, run: &Arc<Run>, opening: Opening) -> Start {
        let (handle, seed, epoch) =
            (StageHandle::last(run), self.settings.seed(), self.settings.epoch());
        Start {
            handle,
            seed,
            epoch,
            lane: Lane::WHOLE,
            here: LanesHere::NONE,
            position: Vec::new(),
            opening,
            is_for_fillers: false,
        }
    }

    #[cold]
    fn first_poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let run = self.run();
        let mut progress = Box::new(Progress::new(run.clone()));
        progress.vote.awaits_end = self.settings.votes;
        progress.retries_errors = self.settings.retries_errors;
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

fn refusal_with_no_vote(stage: &StageInfo) -> Option<Error> {
    stage.ranks.split.filter(|split| split.end == End::Vote)?;
    Some(Error::setup(match stage.ranks.distribution {
        Some(_) => {
            "the ranks cannot know at which step this data ends, and one that ended early would hang a collective: \
             read the pipeline through `next_voted`, or put `repeat()` before this stage and count steps. If your \
             loop has no collective, use `GlobalBatch::uneven`"
        }
        None => {
            "these lanes end by a vote: read the pipeline through `next_voted` or `next_by_vote`"
        }
    }))
}

pub(super) fn check_resumable(run: &Run) -> Result<()> {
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
