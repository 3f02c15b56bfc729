//! Consuming a pipeline, and asking how far it has come.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use futures::stream::FusedStream;
use tokio::time::Instant;

use crate::error::{Error, Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{Checkpoint, Content, Part};
use crate::pipeline::plan::sharing::{self, Sharing};
use crate::pipeline::plan::{Length, Share};
use crate::pipeline::ranks::Replica;
use crate::pipeline::ranks::lane::Lane;
use crate::pipeline::run::driver::Driver;
use crate::pipeline::run::handle::Start;
use crate::pipeline::run::mark::Mark;
use crate::pipeline::run::report::Waits;
use crate::pipeline::run::shared::{Run, tags};
use crate::pipeline::run::watch::Alarm;
use crate::stats::Stats;
use crate::stats::recording::Place;
use crate::stream::flow::CoopBudget;

/// The consumer's side of a pipeline that has been polled.
pub(crate) struct Progress<T> {
    run: Arc<Run>,
    /// `None` once the stream has ended or failed.
    driver: Option<Driver<T>>,
    pub delivery: Delivery,
    finished: bool,
    coop: CoopBudget,
    began: Instant,
    ended: Option<Instant>,
    waiting_since: Option<Instant>,
    waited: Duration,
    start_up: Duration,
    alarm: Option<Alarm>,
    #[cfg(feature = "progress")]
    bar: Option<indicatif::ProgressBar>,
}

/// What the consumer has had in this run.
#[derive(Clone, Default)]
pub(crate) struct Delivery {
    /// The mark of the last item, which is why read-ahead never affects a checkpoint.
    last: Option<Mark>,
    items: u64,
    good: u64,
}

impl<T: Send + 'static> Progress<T> {
    /// Ends the stream as if the last item had not come.
    pub fn take_back(&mut self, before: Delivery) {
        self.delivery = before;
        self.run.root().counters().dropped.add(1);
        let _ended = self.end(None);
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Some(driver) = &mut self.driver else { return Poll::Ready(None) };
        std::task::ready!(self.coop.poll(cx));
        let Poll::Ready(item) = driver.poll_item(cx) else {
            self.waiting_since.get_or_insert_with(Instant::now);
            let Some(alarm) = &mut self.alarm else { return Poll::Pending };
            let stall = std::task::ready!(alarm.poll(&self.run, cx));
            return self.end(Some(stall));
        };
        if self.waiting_since.is_some() {
            self.end_wait();
        }
        match item {
            Some(Ok(item)) => {
                self.delivery.last = Some(item.mark);
                self.delivery.items += 1;
                self.delivery.good += u64::from(item.value.is_ok());
                #[cfg(feature = "progress")]
                if let Some(bar) = self.bar.as_ref().filter(|_| item.value.is_ok()) {
                    bar.inc(1);
                }
                Poll::Ready(Some(item.value))
            }
            Some(Err(failure)) => self.end(Some(failure)),
            None => self.end(None),
        }
    }

    fn end_wait(&mut self) {
        let Some(since) = self.waiting_since.take() else { return };
        let took = self.run.wait(since, Instant::now());
        self.waited += took;
        if self.delivery.items == 0 {
            self.start_up = self.waited;
        }
        self.alarm.iter_mut().for_each(Alarm::reset);
        if let Some(recording) = &self.run.nodes[0].counters.recording {
            recording.add(&"waiting for an item".into(), Place::Consumer, since.into_std(), took);
        }
    }

    fn end(&mut self, failure: Option<Error>) -> Poll<Option<Result<T>>> {
        self.end_wait();
        #[cfg(feature = "progress")]
        drop(self.bar.take());
        (self.driver, self.finished, self.ended) = (None, failure.is_none(), Some(Instant::now()));
        Poll::Ready(failure.map(Err))
    }
}

/// # Consuming
impl<T: Send + 'static> Pipeline<T> {
    /// The next item. Dropping the future before it is ready loses nothing.
    #[expect(clippy::should_implement_trait, reason = "it is the async `next`, as on `StreamExt`")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<T>>> + Send + Unpin {
        futures::StreamExt::next(self)
    }

    /// [`next`](Self::next) with the error on the outside, for `?`.
    pub fn try_next(&mut self) -> impl Future<Output = Result<Option<T>>> + Send + Unpin {
        futures::TryStreamExt::try_next(self)
    }

    /// How many items the pipeline gives this rank from its start, if no record is bad. It is `None` when
    /// that depends on the data, as for files and filters, or when there is no end.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// assert_eq!(sampler::random(46).batch(8).epochs(2).len(), Some(12));
    /// assert_eq!(sampler::random(46).filter(|i| i % 2 == 0).len(), None);
    /// ```
    #[expect(clippy::len_without_is_empty, reason = "the length is often unknown")]
    pub fn len(&self) -> Option<u64> {
        match (self.plan.length)(Share { replica: self.own_replica().ok()?, lanes: 1 }) {
            Length::Exactly(len) => Some(len),
            Length::Unknown | Length::Endless => None,
        }
    }

    /// [`len`](Self::len) less the items delivered, those before a resume included. It is
    /// `None` after a resume on a number of ranks that changes the length. Bad records count as
    /// delivered, so after one it can be too low.
    pub fn remaining(&self) -> Option<u64> {
        match self.is_terminated() || self.settings.is_past() {
            true => Some(0),
            false => {
                let replica =
                    self.own_replica().ok().filter(|&replica| !self.is_resized(replica))?;
                Some(self.len()?.saturating_sub(self.counts(replica).0))
            }
        }
    }

    /// The place just after the last item delivered, however far the stages have read ahead.
    ///
    /// It is cheap, and stays valid after an error has ended the stream.
    ///
    /// # Errors
    ///
    /// Names the stage if one is unordered, timed or a foreign stream. That is known before the
    /// first item, so call it once early to find out. A pipeline that only serves to make
    /// [`epoch`](Self::epoch) or [`fresh`](Self::fresh) copies has no place of its own: ask the copy
    /// that runs.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        if self.progress.is_none() && self.is_template.load(Relaxed) {
            return Err(Error::checkpoint(
                "this pipeline has not run, and does not know how far the copies from its `epoch` or `fresh` have come: \
                 keep the copy in a variable, and call `checkpoint` on that",
            ));
        }
        let run = self.run();
        self.check(&run)?;
        check_resumable(&run)?;
        let (progress, replica, stages) = (self.progress.as_ref(), run.replica, &self.plan.stages);
        let mut finished = progress.is_some_and(|progress| progress.finished);
        let last = progress.and_then(|progress| progress.delivery.last.as_ref());
        let (data, position) = match (last, self.settings.saved()) {
            (Some(last), _) => (run.identities(), last.position()?),
            (None, Some(saved)) if self.settings.is_past() => return Ok(saved.clone()),
            (None, Some(saved)) => {
                finished |= saved.0.part_of(replica).finished;
                (saved.0.data.clone(), saved.position(replica, &tags(stages))?)
            }
            (None, None) => Default::default(),
        };
        let ((delivered, steps), sharing) = (self.counts(replica), sharing::sharing(stages));
        let rank = if sharing == Sharing::Any { 0 } else { replica.rank() };
        Ok(Checkpoint(Content {
            order: run.order,
            seed: self.settings.seed(),
            epoch: self.settings.epoch(),
            stages: tags(stages),
            data,
            world: replica.world_size(),
            sharing,
            uneven: sharing::is_uneven(stages),
            resized: self.is_resized(replica),
            parts: vec![Part { rank, position, delivered, steps, finished }],
        }))
    }

    /// What each stage has done so far, and how long the consumer has waited.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut even = sampler::sequential(10).filter(|i| i % 2 == 0).named("even").blocking();
    /// assert_eq!(even.by_ref().count(), 5);
    /// assert_eq!(even.stats().stage("even").unwrap().dropped(), 5);
    /// ```
    pub fn stats(&self) -> Stats {
        let now =
            self.progress.as_ref().and_then(|progress| progress.ended).unwrap_or_else(Instant::now);
        let waits = self.progress.as_ref().map_or_else(Waits::default, |progress| {
            let waiting = progress
                .waiting_since
                .map_or(Duration::ZERO, |since| progress.run.wait(since, now));
            Waits {
                elapsed: now - progress.began,
                waited: progress.waited + waiting,
                start_up: progress.start_up,
            }
        });
        self.run().stats(now, waits)
    }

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
    fn run(&self) -> Arc<Run> {
        // `check` reports a replica that cannot be had.
        let replica = || self.settings.replica().unwrap_or(Replica::ALONE);
        let fresh = || Run::new(&self.plan.stages, &self.settings, replica());
        self.progress.as_ref().map_or_else(fresh, |progress| progress.run.clone())
    }

    /// Finds all that is wrong with the pipeline without reading any data.
    fn check(&self, run: &Run) -> Result<()> {
        self.settings.misuse.map_or(Ok(()), |misuse| Err(Error::setup(misuse)))?;
        positive("the CPU budget", self.settings.cpu_budget.unwrap_or(1))?;
        positive("the byte budget", self.settings.byte_budget.unwrap_or(1))?;
        if self.settings.byte_budget.is_some()
            && !self.plan.stages.iter().any(|stage| stage.scale.is_some())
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
            handle: run.root(),
            seed: settings.seed(),
            epoch: settings.epoch(),
            lane: Lane::WHOLE,
            position,
        };
        Driver::start(&self.plan, start, identities, settings.dedicated_runtime).map(Some)
    }

    #[cold]
    fn first_poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let (run, began) = (self.run(), Instant::now());
        let started = Alarm::new(&run, self.settings.dedicated_runtime)
            .and_then(|alarm| Ok((self.start(&run)?, alarm)));
        #[cfg(feature = "progress")]
        let bar = (self.settings.shows_progress
            && run.replica.rank() == 0
            && matches!(started, Ok((Some(_), _))))
        .then(|| {
            crate::pipeline::bar::start(
                self.counts(run.replica).1,
                self.remaining().and(self.len()),
            )
        });
        let progress = self.progress.insert(Box::new(Progress {
            run,
            driver: None,
            delivery: Delivery::default(),
            finished: false,
            coop: CoopBudget::default(),
            began,
            ended: None,
            waiting_since: None,
            waited: Duration::ZERO,
            start_up: Duration::ZERO,
            alarm: None,
            #[cfg(feature = "progress")]
            bar,
        }));
        match started {
            Ok((Some(driver), alarm)) => (progress.driver, progress.alarm) = (Some(driver), alarm),
            Ok((None, _)) => return progress.end(None),
            Err(failure) => return progress.end(Some(failure)),
        }
        progress.poll(cx)
    }
}

fn check_resumable(run: &Run) -> Result<()> {
    run.check(|stage| {
        Some(Error::checkpoint(stage.unresumable?).context("this pipeline has no checkpoints"))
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
