//! The consumer's side of a running pipeline.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::pipeline::run::{Driver, Mark, Marked, Run, StageHandle, StallTimer, Waits};
use crate::pipeline::step::StepCount;
use crate::stats::Stats;
use crate::stats::recording::Place;
use crate::stream::flow::{CoopBudget, Polled};

/// The consumer's side of a pipeline that has been polled.
pub(crate) struct Progress<T> {
    pub run: Arc<Run>,
    /// `None` once the stream has ended or failed.
    pub driver: Option<Driver<T>>,
    pub delivery: Delivery,
    pub finished: bool,
    pub retries_errors: bool,
    /// If it does, the last of the bad records that `delivery` does not count yet, and their number.
    uncounted: Option<(Mark, u64)>,
    pub vote: Vote,
    /// The checkpoint folders into which it has saved a step of its own.
    pub folders: Mutex<Vec<PathBuf>>,
    coop: CoopBudget,
    began: Instant,
    ended: Option<Instant>,
    waiting_since: Option<Instant>,
    /// Those that are over.
    waits: Waits,
    pub stall_timer: Option<StallTimer>,
    #[cfg(feature = "progress")]
    pub bar: Option<indicatif::ProgressBar>,
}

/// What the consumer has had in this run.
#[derive(Clone, Default)]
pub(crate) struct Delivery {
    /// The mark of the last item, which is why read-ahead never affects a checkpoint.
    pub last: Option<Mark>,
    pub items: u64,
    pub good: u64,
    /// The steps among those that came after this rank's data had ended.
    pub fillers: u64,
    /// Of the last good item, if it is a step of `distribute`.
    pub count: Option<StepCount>,
}

impl Delivery {
    pub fn add_filler(&mut self, count: Option<StepCount>) {
        self.count = count;
        (self.items, self.good, self.fillers) = (self.items + 1, self.good + 1, self.fillers + 1);
    }
}

/// Where the ranks' votes stand.
#[derive(Default)]
pub(crate) struct Vote {
    /// Whether the end of this rank's data leaves the stream running, for a vote to decide on.
    pub awaits_end: bool,
    /// Whether one is under way.
    pub is_open: bool,
    /// Whether the opening for fillers has given none yet. A call can be dropped while it waits for one.
    pub has_new_opening: bool,
    /// The real samples of the last step, over all ranks.
    pub real: Option<u64>,
}

impl<T: Send + 'static> Progress<T> {
    /// It has ended until it is given a driver.
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            run,
            driver: None,
            delivery: Delivery::default(),
            finished: false,
            retries_errors: false,
            uncounted: None,
            vote: Vote::default(),
            folders: Mutex::default(),
            coop: CoopBudget::default(),
            began: Instant::now(),
            ended: None,
            waiting_since: None,
            waits: Waits::default(),
            stall_timer: None,
            #[cfg(feature = "progress")]
            bar: None,
        }
    }

    pub fn stats(&self) -> Stats {
        let now = self.ended.unwrap_or_else(Instant::now);
        let waiting = self.waiting_since.map_or(Duration::ZERO, |since| self.run.wait(since, now));
        let (elapsed, waited) = (now - self.began, self.waits.waited + waiting);
        self.run.stats(now, Waits { elapsed, waited, ..self.waits })
    }

    /// Counts an item that has lost its vote.
    pub fn count_dropped(&self) {
        StageHandle::last(&self.run).counters().dropped.add(1);
    }

    /// The next item of the opening for fillers, which has none before it is made.
    pub fn poll_filler(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        let polled = self.driver.as_mut().map_or(Poll::Ready(None), |it| it.poll_filler(cx));
        match &mut self.stall_timer {
            Some(timer) if polled.is_pending() => {
                timer.poll(&self.run, cx).map(|stall| Some(Err(stall)))
            }
            timer => {
                timer.iter_mut().for_each(StallTimer::reset);
                polled
            }
        }
    }

    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Some(driver) = &mut self.driver else { return Poll::Ready(None) };
        std::task::ready!(self.coop.poll(cx));
        let Poll::Ready(item) = driver.poll_item(cx) else {
            self.waiting_since.get_or_insert_with(Instant::now);
            let Some(stall_timer) = &mut self.stall_timer else { return Poll::Pending };
            let stall = std::task::ready!(stall_timer.poll(&self.run, cx));
            return self.end(Some(stall));
        };
        if self.waiting_since.is_some() {
            self.end_wait();
        }
        match item {
            Some(Ok(bad)) if self.retries_errors && bad.value.is_err() => {
                let before = self.uncounted.take().map_or(0, |(_, count)| count);
                self.uncounted = Some((bad.mark, before + 1));
                Poll::Ready(Some(bad.value))
            }
            Some(Ok(item)) => {
                self.count_errors();
                self.delivery.last = Some(item.mark);
                self.delivery.count = item
                    .extra
                    .and_then(|extra| extra.count)
                    .or(self.delivery.count.filter(|_| item.value.is_err()));
                self.delivery.items += 1;
                self.delivery.good += u64::from(item.value.is_ok());
                #[cfg(feature = "progress")]
                if let Some(bar) = self.bar.as_ref().filter(|_| item.value.is_ok()) {
                    bar.inc(1);
                }
                Poll::Ready(Some(item.value))
            }
            Some(Err(failure)) => self.end(Some(failure)),
            None => {
                self.count_errors();
                if self.vote.awaits_end { Poll::Ready(None) } else { self.end(None) }
            }
        }
    }

    #[inline]
    fn count_errors(&mut self) {
        if let Some((mark, count)) = self.uncounted.take() {
            (self.delivery.last, self.delivery.items) = (Some(mark), self.delivery.items + count);
        }
    }

    fn end_wait(&mut self) {
        let Some(since) = self.waiting_since.take() else { return };
        let took = self.run.wait(since, Instant::now());
        self.waits.waited += took;
        if self.delivery.items == 0 {
            self.waits.start_up = self.waits.waited;
        }
        self.stall_timer.iter_mut().for_each(StallTimer::reset);
        if let Some(recording) = &self.run.nodes[0].counters.recording {
            recording.add(&"waiting for an item".into(), Place::Consumer, since.into_std(), took);
        }
    }

    pub fn end(&mut self, failure: Option<Error>) -> Poll<Option<Result<T>>> {
        Poll::Ready(self.end_with(failure))
    }

    pub fn end_with(&mut self, failure: Option<Error>) -> Option<Result<T>> {
        self.end_wait();
        #[cfg(feature = "progress")]
        drop(self.bar.take());
        (self.driver, self.finished, self.ended) = (None, failure.is_none(), Some(Instant::now()));
        failure.map(Err)
    }
}
