//! Consuming a pipeline, and asking how far it has come.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use futures::stream::FusedStream;
use tokio::time::Instant;

use super::Pipeline;
use super::checkpoint::{Checkpoint, Content};
use super::driver::Driver;
use super::mark::Mark;
use super::plan::Length;
use super::run::{Run, Start};
use crate::error::{Error, Result};
use crate::stats::Stats;
use crate::stream::flow::Courtesy;
use crate::stream::limits::positive;

/// The consumer's side of a pipeline that has been polled.
pub(super) struct Progress<T> {
    run: Arc<Run>,
    /// `None` once the stream has ended or failed.
    driver: Option<Driver<T>>,
    /// The mark of the last item delivered, which is why read-ahead never affects a checkpoint.
    last: Option<Mark>,
    delivered: u64,
    finished: bool,
    courtesy: Courtesy,
    began: Instant,
    ended: Option<Instant>,
    waiting_since: Option<Instant>,
    waited: Duration,
}

impl<T: Send + 'static> Progress<T> {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Some(driver) = &mut self.driver else { return Poll::Ready(None) };
        std::task::ready!(self.courtesy.poll(cx));
        let Poll::Ready(item) = driver.poll_item(cx) else {
            self.waiting_since.get_or_insert_with(Instant::now);
            return Poll::Pending;
        };
        if let Some(since) = self.waiting_since.take() {
            self.waited += since.elapsed();
        }
        match item {
            Some(Ok(item)) => {
                self.last = Some(item.mark);
                self.delivered += 1;
                Poll::Ready(Some(item.value))
            }
            Some(Err(failure)) => self.end(Some(failure)),
            None => self.end(None),
        }
    }

    fn end(&mut self, failure: Option<Error>) -> Poll<Option<Result<T>>> {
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

    /// How many items the pipeline gives from its start, if no record is bad. It is `None` when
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
        match self.plan.length {
            Length::Exactly(len) => Some(len),
            Length::Unknown | Length::Endless => None,
        }
    }

    /// [`len`](Self::len) less the items delivered, those before a resume included.
    pub fn remaining(&self) -> Option<u64> {
        match self.is_terminated() || self.settings.is_past() {
            true => Some(0),
            false => Some(self.len()?.saturating_sub(self.delivered())),
        }
    }

    /// The place just after the last item delivered, however far the stages have read ahead.
    ///
    /// It is cheap, and stays valid after an error has ended the stream.
    ///
    /// # Errors
    ///
    /// Names the stage if one is unordered, timed or a foreign stream. That is known before the
    /// first item, so call it once early to find out.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let run = self.run();
        self.check(&run)?;
        check_resumable(&run)?;
        let progress = self.progress.as_ref();
        let finished = progress.is_some_and(|progress| progress.finished);
        let (data, position) =
            match (progress.and_then(|progress| progress.last.as_ref()), self.settings.saved()) {
                (Some(last), _) => (run.identities(), last.position()?),
                (None, Some(saved)) if !finished || self.settings.is_past() => {
                    return Ok(saved.clone());
                }
                (None, Some(saved)) => (saved.0.data.clone(), saved.0.position.clone()),
                (None, None) => Default::default(),
            };
        Ok(Checkpoint(Content {
            seed: self.settings.seed(),
            epoch: self.settings.epoch(),
            stages: self.plan.tags(),
            data,
            position,
            delivered: self.delivered(),
            finished,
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
        let (elapsed, waited) = self.progress.as_ref().map_or_else(Default::default, |progress| {
            let waiting = progress.waiting_since.map_or(Duration::ZERO, |since| since.elapsed());
            (
                progress.ended.unwrap_or_else(Instant::now) - progress.began,
                progress.waited + waiting,
            )
        });
        Stats { stages: self.run().stats(), elapsed, waited }
    }

    fn delivered(&self) -> u64 {
        let before = self.settings.saved().map_or(0, Checkpoint::delivered);
        before.saturating_add(self.progress.as_ref().map_or(0, |progress| progress.delivered))
    }

    /// The current run, or one that has done nothing.
    fn run(&self) -> Arc<Run> {
        let fresh = || Run::new(&self.plan.stages, self.settings.cpu_budget);
        self.progress.as_ref().map_or_else(fresh, |progress| progress.run.clone())
    }

    /// Finds all that is wrong with the pipeline without reading any data.
    fn check(&self, run: &Run) -> Result<()> {
        self.settings.misuse.map_or(Ok(()), |misuse| Err(Error::setup(misuse)))?;
        positive("the CPU budget", self.settings.cpu_budget.unwrap_or(1))?;
        run.check(|stage| stage.fault.clone().map(Error::setup))?;
        let Some(saved) = &self.settings.resume else { return Ok(()) };
        check_resumable(run)?;
        saved.verify(self.settings.seed(), &self.plan.tags())
    }

    /// Starts the tasks, unless there is nothing to do.
    fn start(&self, run: &Arc<Run>) -> Result<Option<Driver<T>>> {
        self.check(run)?;
        let settings = &self.settings;
        if settings.is_past() {
            return Ok(None);
        }
        let position = settings.saved().map(|saved| saved.0.position.clone()).unwrap_or_default();
        let identities =
            settings.resume.as_ref().map(|saved| saved.0.data.clone()).unwrap_or_default();
        let start =
            Start { site: run.root(), seed: settings.seed(), epoch: settings.epoch(), position };
        Driver::start(&self.plan, start, identities, settings.dedicated_runtime).map(Some)
    }

    #[cold]
    fn first_poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let (run, began) = (self.run(), Instant::now());
        let started = self.start(&run);
        let progress = self.progress.insert(Box::new(Progress {
            run,
            driver: None,
            last: None,
            delivered: 0,
            finished: false,
            courtesy: Courtesy::default(),
            began,
            ended: None,
            waiting_since: None,
            waited: Duration::ZERO,
        }));
        match started {
            Ok(Some(driver)) => progress.driver = Some(driver),
            Ok(None) => return progress.end(None),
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
