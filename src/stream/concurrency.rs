//! How much of a stage runs at once.

use std::time::Duration;

use super::threads::Threads;
use crate::error::{Result, positive};

/// Leaves a number to the library, which finds it as the stream runs. It never changes the output.
///
/// | For | It is |
/// |---|---|
/// | CPU work | as many workers as keep what follows from waiting, within the CPU budget |
/// | async work | 16 at once, and up to 128 while that helps and calls get no slower |
/// | a `prefetch` | enough items to bridge the longest recent gap |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Auto;

/// How many items a parallel stage works on at once, and how many it may hold.
///
/// Methods take a plain number of workers or [`Auto`] in its place. Neither setting ever changes
/// what an ordered stage puts out.
///
/// ```
/// use batchline::prelude::*;
///
/// // Two workers, and never more than eight of these large items inside the stage.
/// let frames = sampler::sequential(20).par_map(Concurrency::from(2).in_flight(8), |_| vec![0u8; 1 << 20]);
/// assert_eq!(frames.blocking().count(), 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concurrency {
    pub(crate) workers: Option<usize>,
    pub(crate) in_flight: Option<usize>,
}

impl Concurrency {
    /// For one of so many lanes that divide the items in flight among them. Two keep a lane busy.
    pub(super) fn among(self, lanes: usize) -> Self {
        Self { in_flight: self.in_flight.map(|all| (all / lanes).max(all.min(2))), ..self }
    }

    /// Holds at most `items` that are queued, running, or finished and waiting for their turn.
    /// That is also how far the work can run ahead of one slow item.
    ///
    /// Without it, async stages hold 4 items (or bulk reads) a worker, or 2 once [`Auto`] has
    /// grown. `par_map` holds as many as
    /// leave it in about 16 ms: at least 2 for each worker that it needs, and at most 1,024 a worker, or 4,096 if neither
    /// input nor output owns heap memory. Both hold fewer items that are known to be large, and
    /// only one for each worker while a batcher with a [`max_wait`](crate::Budget::max_wait) before them has no backlog.
    #[must_use]
    pub fn in_flight(self, items: usize) -> Self {
        Self { in_flight: Some(items), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        positive("the concurrency", self.workers.unwrap_or(1))?;
        positive("the limit on items in flight", self.in_flight.unwrap_or(1))
    }
}

impl From<usize> for Concurrency {
    fn from(workers: usize) -> Self {
        Self { workers: Some(workers), in_flight: None }
    }
}

impl From<Auto> for Concurrency {
    fn from(_: Auto) -> Self {
        Self { workers: None, in_flight: None }
    }
}

/// Who does the work of a CPU stage. Give a number, [`Auto`], a [`Concurrency`] or [`Threads`] in its place.
#[derive(Clone, Debug)]
pub struct Workers {
    pub(crate) concurrency: Concurrency,
    pub(crate) threads: Option<Threads>,
    /// How many it starts with, if it may take more.
    pub(crate) first: Option<usize>,
    pub(crate) chunk_time: Duration,
}

impl Workers {
    /// As [`Concurrency::in_flight`], for a stage on [`Threads`].
    #[must_use]
    pub fn in_flight(self, items: usize) -> Self {
        Self { concurrency: self.concurrency.in_flight(items), ..self }
    }

    /// Starts with only so many of the workers, and doubles them for as long as that helps: while an item
    /// takes 0.2 ms or more, and more at once make none slower. It suits blocking calls that may wait.
    ///
    /// ```
    /// use batchline::prelude::*;
    /// use batchline::{Threads, Workers};
    ///
    /// let workers = Workers::from(Threads::new(8)).starting_with(1);
    /// let slow = sampler::sequential(20).par_map(workers, |_| std::thread::sleep(std::time::Duration::from_millis(1)));
    /// assert_eq!(slow.blocking().count(), 20);
    /// ```
    #[must_use]
    pub fn starting_with(self, workers: usize) -> Self {
        Self { first: Some(workers), ..self }
    }

    /// Hands a worker about this much work at a time, and not a millisecond's. The stage then holds
    /// the items of about four times as long. It suits [`try_par_map_many`](crate::Pipeline::try_par_map_many) with a dear call.
    #[must_use]
    pub fn chunk_time(self, time: Duration) -> Self {
        Self { chunk_time: time.clamp(Duration::from_micros(1), Duration::from_secs(60)), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        positive("the number of workers to start with", self.first.unwrap_or(1))?;
        self.concurrency.check()
    }

    /// How many it asks of the CPU budget by number.
    pub(crate) fn claim(&self) -> usize {
        self.concurrency.workers.filter(|_| self.threads.is_none()).unwrap_or(0)
    }
}

impl<C: Into<Concurrency>> From<C> for Workers {
    fn from(concurrency: C) -> Self {
        // That is long enough to hide a hand-over, and short enough to share the work out evenly.
        let chunk_time = Duration::from_millis(1);
        Self { concurrency: concurrency.into(), threads: None, first: None, chunk_time }
    }
}

impl From<Threads> for Workers {
    fn from(threads: Threads) -> Self {
        let plain = Self::from(threads.count);
        Self { threads: Some(threads), ..plain }
    }
}

impl From<&Threads> for Workers {
    fn from(threads: &Threads) -> Self {
        threads.clone().into()
    }
}

/// How far a `prefetch` reads ahead. Give a number of items, or [`Auto`], in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrefetchDepth(pub(crate) Option<usize>);

impl From<usize> for PrefetchDepth {
    fn from(items: usize) -> Self {
        Self(Some(items))
    }
}

impl From<Auto> for PrefetchDepth {
    fn from(_: Auto) -> Self {
        Self(None)
    }
}
