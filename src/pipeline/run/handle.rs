//! One stage of a running pipeline, and what it is opened with.

use std::sync::Arc;

use super::mark::{Mark, Marked};
use super::shared::{Node, Run};
use super::watch::{Noted, Subject};
use crate::error::{BoxError, Error, ErrorKind, Origin, Result, Trace, catch_panic};
use crate::pipeline::checkpoint::Position;
use crate::pipeline::plan::Pace;
use crate::pipeline::plan::passes::fillers::lost;
use crate::pipeline::ranks::{Lane, LanesHere};
use crate::random::rng::Key;
use crate::stage::Context;
use crate::stats::counters::Counters;

/// One stage of a run. It runs user code, and puts the stage and the record on what goes wrong.
#[derive(Clone)]
pub(crate) struct StageHandle {
    pub run: Arc<Run>,
    pub(crate) node: usize,
}

impl StageHandle {
    /// The last stage.
    pub fn last(run: &Arc<Run>) -> Self {
        Self { run: run.clone(), node: run.nodes.len() - 1 }
    }

    #[inline]
    pub(crate) fn node(&self) -> &Node {
        &self.run.nodes[self.node]
    }

    /// The stage that is input number `which` of this one.
    pub fn input(&self, which: usize) -> Self {
        Self { run: self.run.clone(), node: self.node - self.node().stage.inputs[which] }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.node().stage.name
    }

    #[inline]
    pub fn counters(&self) -> &Arc<Counters> {
        &self.node().counters
    }

    /// Whether a shuffle follows, with nothing in between that needs the order.
    pub fn is_shuffled(&self) -> bool {
        self.node().is_shuffled
    }

    /// How many lanes share this stage's data.
    pub fn lanes(&self) -> usize {
        self.node().downstream.lanes
    }

    /// The source of this stage, if a pass in which that has no records gives no items here either.
    pub fn only_source(&self) -> Option<Self> {
        let stage = &self.node().stage;
        let adds_nothing = stage.saved.tag.is_none()
            || stage.execution.keeps_items
            || ["filter", "flat_map", "skip_errors", "batch", "pack"].iter().any(|it| stage.is(it));
        match stage.inputs.len() {
            0 => Some(self.clone()),
            1 if adds_nothing && stage.draws.pins.is_empty() => self.input(0).only_source(),
            _ => None,
        }
    }

    /// How many of a lane's passes over this source, from `epoch` on, are known to be empty.
    pub fn known_empty(&self, lane: Lane, epoch: u64) -> u64 {
        let listing = self.node().listing.get();
        listing.and_then(|it| Some(it.known_empty?(&*it.details, lane, epoch))).unwrap_or(0)
    }

    /// Whether a bad record takes a slot. Among steps it does not, since only some ranks would have it.
    pub fn counts_bad(&self) -> bool {
        !self.node().takes_steps
    }

    /// Whether a later stage needs the origins of a batch's samples.
    pub fn keeps_members(&self) -> bool {
        self.node().downstream.wants_members
    }

    /// The details that this source's listing left.
    pub fn listed<D: 'static>(&self) -> &D {
        let details = self.node().listing.get().and_then(|listing| listing.details.downcast_ref());
        details.expect("sources are listed before any stage opens")
    }

    /// The key of this stage's draws.
    pub fn key(&self, seed: u64, epoch: u64) -> Key {
        match self.node().stage.draws.seed {
            Some((own, purpose)) => Key::new(own, epoch, purpose, 0),
            None => Key::new(seed, epoch, self.node().stage.draws.purpose, self.node().nth),
        }
    }

    pub fn origin(&self, trace: &Trace) -> Origin {
        // A trace from a checkpoint can hold any number.
        let source = self.node().first_source + usize::from(trace.source);
        let source = self.run.sources[source.min(self.run.sources.len() - 1)];
        let Node { stage, listing, .. } = &self.run.nodes[source];
        let file = listing.get().and_then(|it| it.files.get(trace.shard as usize)).cloned();
        let (file, counted_from) = file.map_or((None, 0), |(name, from)| (Some(name), from));
        let (source, unit) = (stage.name.clone(), stage.report.unit.unwrap_or("record"));
        Origin { source, file, counted_from, unit, trace: *trace, samples: Vec::new() }
    }

    /// An item's origin, with those of its samples if they were kept.
    pub fn origin_with_samples<T>(&self, item: &Marked<T>) -> Origin {
        let samples = item.members().unwrap_or_default().iter().map(|sample| self.origin(sample));
        Origin { samples: samples.collect(), ..self.origin(&item.trace) }
    }

    /// Puts this stage and a record on an error, and counts it if it is a new bad record.
    #[cold]
    pub fn locate(&self, error: Error, trace: &Trace) -> Error {
        self.counters().errors.add(u64::from(!error.is_fatal() && error.stage().is_none()));
        error.in_stage(self.name()).at(self.origin(trace))
    }

    #[inline]
    pub fn is_watched(&self) -> bool {
        self.run.watch.is_some()
    }

    /// Notes that this stage is at `subject`, if there is a stall limit.
    #[inline]
    pub fn at(&self, subject: impl FnOnce() -> Subject) -> Option<Noted<'_>> {
        self.run.watch.as_ref().map(|watch| watch.note(self.node, subject()))
    }

    /// Refuses to take a batch of these `samples` apart into another `count` of items, if a filler
    /// among them would have to be shown. It does not wait for one, which only comes at the end.
    #[inline]
    pub fn check_samples(&self, samples: Option<&[Trace]>, count: Option<usize>) -> Result<()> {
        let fits = |count| count == 0 || samples.is_some_and(|all| all.len() == count);
        if self.node().needs_samples && !count.is_some_and(fits) { Err(lost()) } else { Ok(()) }
    }

    /// Runs user code that cannot fail but may panic.
    #[inline]
    pub fn guard<R>(&self, trace: &Trace, code: impl FnOnce() -> R) -> Result<R> {
        let _listed = self.at(|| Subject::Record(*trace));
        catch_panic(code).map_err(|panic| self.locate(panic, trace))
    }

    /// Sorts the result of user code: the outer error ends the stream, the inner is a bad record.
    #[inline]
    pub fn classify<U>(&self, trace: &Trace, result: Result<U, BoxError>) -> Result<Result<U>> {
        match result.map_err(|error| self.locate(self.adopt(error), trace)) {
            Err(error) if error.is_fatal() => Err(error),
            value => Ok(value),
        }
    }

    /// What user code has failed with. Leaving out a whole step would put this rank ahead of the others.
    #[cold]
    fn adopt(&self, cause: BoxError) -> Error {
        let (error, node) = (Error::adopt(ErrorKind::BadRecord, cause), self.node());
        match node.takes_steps && node.stage.ranks.pace == Pace::MayFail && !error.is_fatal() {
            true => Error::fatal(error)
                .context("a whole step has failed, which cannot be skipped as a sample can"),
            false => error,
        }
    }

    /// Maps a good item by user code, and passes a bad record on.
    #[inline]
    pub fn apply<T, U>(
        &self,
        Marked { value, mark, trace, extra }: Marked<T>,
        f: impl FnOnce(T, &Trace) -> Result<U, BoxError>,
    ) -> Result<Marked<U>> {
        let value = match value {
            Ok(value) => self.classify(&trace, self.guard(&trace, || f(value, &trace))?)?,
            Err(bad) => Err(bad),
        };
        Ok(Marked { value, mark, trace, extra })
    }
}

/// Where and how to open a stage.
#[derive(Clone)]
pub(crate) struct Start {
    pub handle: StageHandle,
    pub seed: u64,
    pub epoch: u64,
    pub lane: Lane,
    /// Those that are opened beside it, and so can share its work.
    pub here: LanesHere,
    pub position: Position,
    pub opening: Opening,
    /// Whether it is opened once more, from the start, for items to fill with.
    pub is_for_fillers: bool,
}

/// What the stages from the split on are opened for. Those before it are always opened for their data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    Data,
    /// For a rank whose data has ended after so many `steps`. The next has this `number`.
    Fillers {
        steps: u64,
        number: u64,
    },
    /// For a sample to fill an empty step with.
    StandIn,
}

impl Start {
    /// The place that the stage's input starts from, once the stage has taken its own state.
    pub fn mark(&self) -> Mark {
        Mark::new(self.position.clone(), 0)
    }

    /// The start of input number `which`, which takes over what is left of the position.
    pub fn input(&mut self, which: usize) -> Self {
        let position = std::mem::take(&mut self.position);
        Self { handle: self.handle.input(which), position, ..*self }
    }

    /// A copy for a stage to keep. The position can hold large states.
    pub fn without_position(&self) -> Self {
        Self { handle: self.handle.clone(), position: Position::new(), ..*self }
    }

    /// What a stage on the [`Stage`](crate::stage::Stage) contract is opened with.
    pub fn context(&self) -> Context {
        Context { key: self.key(), epoch: self.epoch, lane: self.lane.index }
    }

    /// The key of draws that this lane makes for itself.
    pub fn key(&self) -> Key {
        let shared = self.shared_key();
        if self.lane.count > 1 { shared.in_lane(self.lane.index as u64) } else { shared }
    }

    /// The key of an order of which each lane takes a part.
    pub fn shared_key(&self) -> Key {
        self.handle.key(self.seed, self.epoch)
    }
}

/// Takes a stage's own state off the position in a [`Start`]. It is `None` at the start of a pass.
macro_rules! take_state {
    ($start:expr, $kind:pat => $state:expr) => {
        match $start.position.pop() {
            None => None,
            Some($kind) => Some($state),
            Some(_) => return Err($crate::pipeline::checkpoint::misfit("it is of another kind")),
        }
    };
}

pub(crate) use take_state;
