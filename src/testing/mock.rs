//! Data that is slow, fails or stalls on request, and counts how it is read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};

use crate::error::{BoxError, Error};
use crate::pipeline::dataset::{Dataset, out_of_range};
use crate::pipeline::source::{Entry, Opening, Source};
use crate::system::sync::lock;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Bad,
    Fail,
    Stall,
    Panic,
}

#[derive(Debug, Default)]
struct Counts {
    reads: Vec<usize>,
    under_way: usize,
    most_at_once: usize,
}

/// The numbers `0..len` as a [`Dataset`], a [`Source`] or a plain stream. Clones share its counts.
///
/// It waits on tokio's clock, so on the paused one its delays are exact and take no real time. See
/// [the module](super) for an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct Mock {
    len: usize,
    delay: Duration,
    delays: HashMap<usize, Duration>,
    faults: HashMap<usize, Fault>,
    counts: Arc<Mutex<Counts>>,
}

impl Mock {
    /// With no delay and no fault.
    pub fn new(len: usize) -> Self {
        let (delays, faults, counts) = Default::default();
        Self { len, delay: Duration::ZERO, delays, faults, counts }
    }

    /// Makes each read take this long.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Makes the read of one index take this long instead.
    pub fn delay_at(mut self, index: usize, delay: Duration) -> Self {
        self.delays.insert(index, delay);
        self
    }

    /// Makes a bad record of this index.
    pub fn bad_at(self, index: usize) -> Self {
        self.with(index, Fault::Bad)
    }

    /// Makes the read of this index an [`Error::fatal`].
    pub fn fail_at(self, index: usize) -> Self {
        self.with(index, Fault::Fail)
    }

    /// Makes the read of this index wait for ever.
    pub fn stall_at(self, index: usize) -> Self {
        self.with(index, Fault::Stall)
    }

    /// Makes the read of this index panic.
    pub fn panic_at(self, index: usize) -> Self {
        self.with(index, Fault::Panic)
    }

    fn with(mut self, index: usize, fault: Fault) -> Self {
        self.faults.insert(index, fault);
        self
    }

    /// The index of each read, in the order in which they started.
    pub fn reads(&self) -> Vec<usize> {
        lock(&self.counts).reads.clone()
    }

    /// How many reads have started, and have neither ended nor been dropped.
    pub fn under_way(&self) -> usize {
        lock(&self.counts).under_way
    }

    /// The most that [`under_way`](Self::under_way) has been.
    pub fn most_at_once(&self) -> usize {
        lock(&self.counts).most_at_once
    }

    /// The numbers in order, for [`Pipeline::from_source`](crate::Pipeline::from_source).
    pub fn source(&self) -> impl Source<Item = usize, Position = usize> + use<> {
        InOrder(self.clone())
    }

    /// The numbers in order, each read when it is polled for. It ends after a failure.
    pub fn stream(&self) -> impl Stream<Item = Result<usize, BoxError>> + Send + Unpin + use<> {
        self.stream_from(0).map(|(_, result)| result)
    }

    fn stream_from(
        &self,
        first: usize,
    ) -> impl Stream<Item = (usize, Result<usize, BoxError>)> + Unpin + use<> {
        let mock = self.clone();
        Box::pin(async_stream::stream! {
            for index in first..mock.len {
                yield (index, mock.get(index).await);
                if mock.fails_at(index) {
                    break;
                }
            }
        })
    }

    /// Counts a read as under way until the result is dropped.
    fn start_read(&self, index: usize) -> impl Send {
        let mut counts = lock(&self.counts);
        counts.reads.push(index);
        counts.under_way += 1;
        counts.most_at_once = counts.most_at_once.max(counts.under_way);
        scopeguard::guard(&self.counts, |counts| lock(counts).under_way -= 1)
    }

    fn fails_at(&self, index: usize) -> bool {
        matches!(self.faults.get(&index), Some(Fault::Fail))
    }
}

impl Dataset for Mock {
    type Item = usize;

    fn len(&self) -> usize {
        self.len
    }

    async fn get(&self, index: usize) -> Result<usize, BoxError> {
        let _reading = self.start_read(index);
        let delay = *self.delays.get(&index).unwrap_or(&self.delay);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        match self.faults.get(&index) {
            _ if index >= self.len => Err(out_of_range(index, self.len)),
            None => Ok(index),
            Some(Fault::Bad) => Err(format!("record {index} is bad").into()),
            Some(Fault::Fail) => {
                Err(Error::fatal(format!("the read of record {index} failed")).into())
            }
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::Panic) => panic!("the read of record {index} panicked"),
        }
    }
}

struct InOrder(Mock);

impl Source for InOrder {
    type Item = usize;
    type Position = usize;

    fn open(
        &self,
        at: Opening<usize>,
    ) -> impl Stream<Item = Result<Entry<usize, usize>, BoxError>> + Send {
        let reads = self.0.stream_from(at.position().copied().unwrap_or(0));
        reads.map(|(index, result)| match result {
            Ok(number) => Ok(Entry::new(number, index + 1)),
            Err(failure) if self.0.fails_at(index) => Err(failure),
            Err(bad) => Ok(Entry::bad(bad, index + 1)),
        })
    }

    fn len(&self) -> Option<u64> {
        Some(self.0.len as u64)
    }
}
