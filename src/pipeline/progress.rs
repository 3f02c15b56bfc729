//! The consumer's side of a running pipeline.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::pipeline::run::{Driver, Mark, Run, StageHandle, StallTimer, Waits};
use crate::stats::Stats;
use crate::stats::recording::Place;
use crate::stream::flow::CoopBudget;

/// The consumer's side of a pipeline that has been polled.
pub(crate) struct Progress<T> {
    pub run: Arc<Run>,
    /// `None` once the stream has ended or failed.
    pub driver: Option<Driver<T>>,
    pub delivery: Delivery,
    pub finished: bool,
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
}

impl<T: Send + 'static> Progress<T> {
    /// It has ended until it is given a driver.
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            run,
            driver: None,
            delivery: Delivery::default(),
            finished: false,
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

    /// Ends the stream as if the last item had not come.
    pub fn take_back(&mut self, before: Delivery) {
        self.delivery = before;
        StageHandle::last(&self.run).counters().dropped.add(1);
        let _ended = self.end(None);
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
        self.end_wait();
        #[cfg(feature = "progress")]
        drop(self.bar.take());
        (self.driver, self.finished, self.ended) = (None, failure.is_none(), Some(Instant::now()));
        Poll::Ready(failure.map(Err))
    }
}
