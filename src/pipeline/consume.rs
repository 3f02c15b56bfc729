//! Starting a pipeline, and asking how far it has come.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use futures::stream::FusedStream;

use crate::error::{Error, Origin, Result, positive, require};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::folder::{CheckpointFolder, Saver};
use crate::pipeline::checkpoint::{Checkpoint, Content, History, Part, Sharing, State, StepsState};
use crate::pipeline::plan::passes::changes::{check_replay, retired};
use crate::pipeline::plan::passes::reach::reach;
use crate::pipeline::plan::passes::sharing;
use crate::pipeline::plan::passes::tags::tags;
use crate::pipeline::plan::{End, Length, Share, StageInfo};
use crate::pipeline::progress::Progress;
use crate::pipeline::ranks::{Lane, LanesHere, Replica};
use crate::pipeline::run::{Driver, Mark, Opening, Run, StageHandle, StallTimer, Start};
use crate::pipeline::settings::Settings;

pub(crate) fn remaining<T: Send + 'static>(pipeline: &Pipeline<T>) -> Option<u64> {
    if pipeline.is_terminated() || pipeline.settings.is_past() {
        return Some(0);
    }
    // The length is that of the last global batch.
    if pipeline.settings.replayed().is_some_and(|later| later.0.distributed.is_some()) {
        return None;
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
    let (progress, replica) = (pipeline.progress.as_ref(), run.replica);
    let stages = &*pipeline.settings.resolved(pipeline.stages());
    let mut is_filling = progress.is_some_and(|progress| progress.delivery.fillers > 0);
    let mut finished = progress.is_some_and(|progress| progress.finished);
    let last = progress.and_then(|progress| progress.delivery.last.as_ref());
    let (data, position) = match (last, pipeline.settings.saved()) {
        (Some(last), _) => (run.identities(), last.position()?),
        (None, Some(saved)) if pipeline.settings.is_past() => return Ok(saved.clone()),
        (None, Some(saved)) => {
            let part = saved.0.part_of(replica, run.has_new_batch());
            (finished, is_filling) = (finished || part.finished, is_filling || part.is_filling);
            (saved.0.data.clone(), saved.position(replica, &tags(stages), run.has_new_batch())?)
        }
        (None, None) => Default::default(),
    };
    let ((delivered, steps), sharing) = (pipeline.counts(replica), sharing::sharing(stages));
    let uneven = sharing::is_uneven(stages);
    let end = if uneven && (is_filling || finished) { pipeline.steps_end()? } else { None };
    let rank = if sharing == Sharing::Any { 0 } else { replica.rank() };
    Ok(Checkpoint(Content {
        order: run.order,
        seed: pipeline.settings.seed(),
        epoch: pipeline.settings.epoch(),
        stages: tags(stages),
        data,
        world: replica.world_size(),
        sharing,
        uneven,
        resized: pipeline.is_resized(replica),
        distributed: pipeline.settings.distributed(stages),
        history: history(&pipeline.settings, &run, stages, last, finished || is_filling)?,
        parts: vec![Part { rank, position, delivered, steps, finished, is_filling, end }],
    }))
}

pub(crate) fn save_to<T: Send + 'static>(
    pipeline: &Pipeline<T>,
    folder: &CheckpointFolder,
) -> Result<()> {
    let (checkpoint, settings) = (checkpoint(pipeline)?, &pipeline.settings);
    // That is the checkpoint of the resume, with the parts of all its ranks.
    if settings.is_past() {
        return Ok(());
    }
    let (run, resumed) = (pipeline.run(), settings.resume.as_ref());
    folder.save(&checkpoint, Saver { replica: run.replica, resumed, can_fill: run.can_fill })
}

/// The changes of this rank's lanes, and how far those have reached with the item at `last`.
fn history(
    settings: &Settings,
    run: &Run,
    stages: &[StageInfo],
    last: Option<&Mark>,
    has_ended: bool,
) -> Result<History> {
    let (none, saved) = (History::default(), settings.saved().map(|saved| &saved.0));
    let before = saved.map_or(&none, |saved| &saved.history);
    let reach = match last.filter(|_| run.nodes.iter().any(|node| node.key.is_some())) {
        Some(last) => {
            let mut furthest = last.furthest()?;
            furthest.extend(has_ended.then_some(State::Ended));
            reach(stages, &furthest, (run.epoch, run.replica.rank()), &before.reach)
        }
        None => before.reach.clone(),
    };
    let (mut changes, has_own_lanes) =
        (run.changes.to_vec(), sharing::sharing(stages) == Sharing::All);
    for change in &mut changes {
        if let Some(own) = reach.get(&change.key).filter(|_| has_own_lanes) {
            change.places.retain(|lane, _| own.contains_key(lane));
        }
    }
    let is_uncounted =
        saved.is_some_and(|saved| saved.lead().delivered > 0 && before.reach.is_empty());
    let counts_late = settings.resume.as_ref().is_some_and(|saved| saved.0.history.counts_late)
        || is_uncounted && stages.iter().any(|stage| stage.is("pack"));
    Ok(History { changes, reach, counts_late })
}

impl<T: Send + 'static> Pipeline<T> {
    pub(crate) fn own_replica(&self) -> Result<Replica> {
        self.progress.as_ref().map_or_else(|| self.settings.replica(), |now| Ok(now.run.replica))
    }

    /// The items delivered and the good ones among them, with those before a resume.
    fn counts(&self, replica: Replica) -> (u64, u64) {
        let before =
            self.settings.saved().map(|saved| saved.0.part_of(replica, self.run().has_new_batch()));
        let (items, good) = before.map_or((0, 0), |part| (part.delivered, part.steps));
        let since = self.progress.as_ref().map(|progress| &progress.delivery);
        let since = since.map_or((0, 0), |since| (since.items, since.good));
        (items.saturating_add(since.0), good.saturating_add(since.1))
    }

    /// The good items so far, with those before a resume.
    pub(crate) fn steps(&self) -> u64 {
        self.counts(self.own_replica().unwrap_or(Replica::ALONE)).1
    }

    /// Where this rank's `distribute` has ended, if it has, with the number of the step after its fillers so far.
    pub(crate) fn steps_end(&self) -> Result<Option<StepsState>> {
        let run = self.run();
        let saved = self
            .settings
            .saved()
            .and_then(|it| it.0.part_of(run.replica, run.has_new_batch()).end.as_ref());
        let Some(State::Steps(end)) =
            run.steps_end.get().map_or(Ok(Vec::new()), Mark::position)?.pop()
        else {
            return Ok(saved.cloned());
        };
        let last = self.progress.as_ref().and_then(|progress| progress.delivery.count);
        let filled = last.map_or(0, |last| last.number + 1);
        let number = end.number.max(filled).max(saved.map_or(0, |saved| saved.number));
        Ok(Some(StepsState { number, ..end }))
    }

    fn is_resized(&self, replica: Replica) -> bool {
        let length = |world| Replica::new(0, world).ok().map(|first| self.length_on(first));
        let Some(Checkpoint(saved)) = self.settings.saved() else { return false };
        saved.resized
            || saved.distributed != self.settings.distributed(self.stages())
            || length(saved.world) != length(replica.world_size())
    }

    pub(crate) fn length_on(&self, replica: Replica) -> Length {
        let distributed = self.settings.distributed(self.stages()).map_or(1, |it| it.lanes);
        (self.plan.length)(Share { replica, lanes: 1, distributed, epoch: self.settings.epoch() })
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

pub(crate) async fn records_of_step<T: Send + 'static>(
    pipeline: &Pipeline<T>,
    step: u64,
) -> Result<Vec<Origin>> {
    let has_steps = pipeline.settings.distributed(pipeline.stages()).is_some();
    require!(has_steps, "only a pipeline with `distribute` has steps to list")?;
    let settings = Settings {
        search: Some(step),
        shows_progress: false,
        stall_limit: None,
        ..pipeline.settings.clone()
    };
    let mut search = Pipeline::assemble(pipeline.plan.clone(), settings);
    let mut failure = None;
    while let Some(item) = search.next().await {
        failure = item.err().filter(Error::is_fatal);
    }
    match search.run().search.as_ref().and_then(|search| search.found.get()) {
        Some((found, origins)) if *found == step => Ok(origins.clone()),
        Some((first, _)) => Err(Error::setup(format!(
            "the checkpoint lies before step {first}, so it cannot tell of step {step}: resume from an earlier one"
        ))),
        None => {
            Err(failure
                .unwrap_or_else(|| Error::setup(format!("the data ends before step {step}"))))
        }
    }
}
