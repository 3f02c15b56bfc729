//! Data that is read in sequence, from a position of its own.

use crate::pipeline::run::Writer;
use std::sync::{Arc, Mutex};

use async_stream::try_stream;
use futures::{FutureExt, Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{BoxError, Error, ErrorKind, Result, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{State, from_value, to_value};
use crate::pipeline::plan::{Length, Runs, StageInfo};
use crate::pipeline::ranks::Lane;
use crate::pipeline::run::{
    Anchor, Listing, Mark, Marked, StageHandle, Start, Subject, take_state,
};
use crate::random::rng::SeededRng;
use crate::stats::counters::Stopwatch;
use crate::stream::flow::{Flow, Generated};
use crate::system::sync::lock;

/// A sequence of your own that can be opened at a position, for
/// [`Pipeline::from_source`]: a database cursor, a log, a generator.
///
/// Opened at the position of one of its entries, it must give exactly the entries after that one.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::source::{Entry, Opening};
/// use futures::{Stream, stream};
///
/// struct Countdown(u32);
///
/// impl Source for Countdown {
///     type Item = u32;
///     type Position = u32;
///
///     fn open(&self, at: Opening<u32>) -> impl Stream<Item = Result<Entry<u32, u32>, BoxError>> + Send {
///         let below = at.position().copied().unwrap_or(self.0);
///         stream::iter((0..below).rev().map(|n| Ok(Entry::new(n, n))))
///     }
/// }
///
/// let mut first = Pipeline::from_source(Countdown(3)).blocking();
/// assert_eq!(first.next().unwrap()?, 2);
/// let rest = Pipeline::from_source(Countdown(3)).resume(first.checkpoint()?);
/// assert_eq!(rest.blocking().collect::<Result<Vec<_>, _>>()?, [1, 0]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[expect(clippy::len_without_is_empty, reason = "the length is often unknown")]
pub trait Source: Send + Sync + 'static {
    /// One record.
    type Item: Send + 'static;
    /// A place in the sequence. It is stored in checkpoints as JSON, which has no NaN or infinity.
    type Position: Serialize + DeserializeOwned + Send + Sync + 'static;

    /// The entries from `at` on. An `Err` is a failure that ends the pipeline; a record that is
    /// merely bad is an [`Entry::bad`].
    fn open(
        &self,
        at: Opening<Self::Position>,
    ) -> impl Stream<Item = Result<Entry<Self::Item, Self::Position>, BoxError>> + Send;

    /// Describes the data, such as a table's name and version. A resume is refused if it differs.
    fn identity(&self) -> String {
        String::new()
    }

    /// Whether [`open`](Self::open) gives only the part that belongs to its [lane](Opening::lane).
    /// Otherwise each lane reads all entries and keeps its share.
    fn splits(&self) -> bool {
        false
    }

    /// The number of entries in one pass, if that is known.
    fn len(&self) -> Option<u64> {
        None
    }
}

/// Where a [`Source`] is to start.
#[derive(Debug)]
pub struct Opening<P> {
    position: Option<P>,
    epoch: u64,
    lane: Lane,
    rng: SeededRng,
}

impl<P> Opening<P> {
    /// The position of the last entry already given, or `None` at the start.
    pub fn position(&self) -> Option<&P> {
        self.position.as_ref()
    }

    /// The epoch of this pass.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Which part a source that [splits](Source::splits) is to give, counted from 0.
    pub fn lane(&self) -> usize {
        self.lane.index
    }

    /// How many such parts there are.
    pub fn lanes(&self) -> usize {
        self.lane.count
    }

    /// A generator that depends on the seed and the epoch, and not on the position or the lane.
    pub fn rng(&self) -> SeededRng {
        self.rng.clone()
    }
}

/// One record of a [`Source`], with the position just after it.
#[derive(Debug)]
pub struct Entry<T, P> {
    value: Result<T, BoxError>,
    after: P,
}

impl<T, P> Entry<T, P> {
    /// A good record.
    pub fn new(item: T, after: P) -> Self {
        Self { value: Ok(item), after }
    }

    /// A bad record, which the pipeline reports or skips.
    pub fn bad(error: impl Into<BoxError>, after: P) -> Self {
        Self { value: Err(error.into()), after }
    }
}

struct After<P>(P);

impl<P: Serialize + DeserializeOwned + Send + Sync> Anchor for After<P> {
    fn write(&self, records: u64, position: &mut Writer) -> Result<()> {
        position.push(State::Source { records, position: to_value(&self.0)? });
        Ok(())
    }
}

/// A user's stream, whose polls are timed and watched, since it may compute or block in them.
fn own_code<T>(handle: StageHandle, stream: impl Stream<Item = Result<T>>) -> impl Flow<Item = T> {
    let (mut stream, mut watch) = (Box::pin(stream), Stopwatch::default());
    let name: Arc<str> = "the source".into();
    Generated(Box::pin(futures::stream::poll_fn(move |cx| {
        let _listed = handle.at(|| Subject::File(name.clone()));
        watch.time(handle.counters(), || stream.as_mut().poll_next(cx))
    })))
}

pub(crate) fn from_source<T: Send + 'static, S: Source<Item = T>>(source: S) -> Pipeline<T> {
    let length = source.len().map_or(Length::Unknown, Length::Exactly);
    let (identity, source) = (source.identity(), Arc::new(source));
    let list = move |_, _| {
        let listing = Listing {
            identity: identity.clone(),
            files: vec![],
            known_empty: None,
            named: Arc::default(),
            details: Box::new(()),
        };
        std::future::ready(Ok(listing)).boxed()
    };
    let stage = StageInfo::tagged("source", if source.splits() { "splits" } else { "" });
    let stage = stage.drawing("source").runs(Runs::OwnSource);
    Pipeline::source(stage, length, move |start| open(source.clone(), start)).listed_by(list)
}

fn open<S: Source>(source: Arc<S>, mut start: Start) -> Result<impl Flow<Item = Marked<S::Item>>> {
    let saved = take_state!(start, State::Source { records, position } => (records, position));
    let position = saved.as_ref().map(|(_, position)| from_value(position)).transpose()?;
    let (mut records, rng) = (saved.map_or(0, |saved| saved.0), start.shared_key().rng(0));
    let Start { handle, epoch, lane, .. } = start;
    let (theirs, ours) = if source.splits() { (lane, Lane::WHOLE) } else { (Lane::WHOLE, lane) };
    let timed = handle.clone();
    let entries = try_stream! {
        for await entry in source.open(Opening { position, epoch, lane: theirs, rng }) {
            let trace = Trace { shard: theirs.index as u32, ..Trace::new(epoch, records) };
            let failed = |error| handle.locate(Error::adopt(ErrorKind::Environment, error), &trace);
            let Entry { value, after } = entry.map_err(failed)?;
            records += 1;
            if ours.takes(trace.record, epoch) {
                yield Marked::new(handle.classify(&trace, value)?, Mark::new(After(after), records), trace);
            }
        }
    };
    Ok(own_code(timed, entries))
}

pub(crate) fn from_stream<T: Send + 'static>(
    stream: impl Stream<Item = T> + Send + 'static,
) -> Pipeline<T> {
    let reason = "a plain stream cannot be opened again; implement `Source` for it";
    let stream = Mutex::new(Some(stream));
    let stage = StageInfo::new("stream").runs(Runs::OwnSource).unresumable(reason);
    Pipeline::source(stage, Length::Unknown, move |Start { handle, lane, epoch, .. }| {
        let twice = "a plain stream can be read only once; implement `Source` for it";
        let stream = lock(&stream).take().ok_or_else(|| Error::setup(twice))?;
        let ours = stream.enumerate().filter_map(move |(record, item)| {
            let item = Marked::unmarked(Ok(item), Trace::new(epoch, record as u64));
            std::future::ready(lane.takes(record as u64, epoch).then_some(Ok(item)))
        });
        Ok(own_code(handle, ours))
    })
}
