//! One stage of a running pipeline, and what it is opened with.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::error::origin::{Origin, Trace};
use crate::error::{BoxError, Error, ErrorKind, Result, catch_panic};
use crate::pipeline::ranks::lane::Lane;
use crate::pipeline::run::mark::{Marked, Position, Rising};
use crate::pipeline::run::shared::{Node, Run};
use crate::pipeline::run::watch::Subject;
use crate::random::rng::Key;
use crate::stats::counters::Counters;

/// One stage of a run. It runs user code, and puts the stage and the record on what goes wrong.
#[derive(Clone)]
pub(crate) struct StageHandle {
    pub run: Arc<Run>,
    pub(crate) node: usize,
}

impl StageHandle {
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
        self.node().below.shuffled
    }

    /// How many lanes share this stage's data.
    pub fn lanes(&self) -> usize {
        self.node().below.lanes
    }

    /// Whether a later stage needs the origins of a batch's samples.
    pub fn keeps_members(&self) -> bool {
        self.node().below.keeps_members
    }

    /// The details that this source's listing left.
    pub fn listed<D: 'static>(&self) -> &D {
        let details = self.node().listing.get().and_then(|listing| listing.details.downcast_ref());
        details.expect("sources are listed before any stage opens")
    }

    /// The key of this stage's draws.
    pub fn key(&self, seed: u64, epoch: u64) -> Key {
        match self.node().stage.seed {
            Some((own, purpose)) => Key::new(own, epoch, purpose, 0),
            None => Key::new(seed, epoch, self.node().stage.purpose, self.node().nth),
        }
    }

    pub fn origin(&self, trace: &Trace) -> Origin {
        let source = self.run.sources[self.node().first_source + usize::from(trace.source)];
        let Node { stage, listing, .. } = &self.run.nodes[source];
        let file =
            listing.get().and_then(|listing| listing.files.get(trace.shard as usize)).cloned();
        let (file, counted_from) = file.map_or((None, 0), |(name, from)| (Some(name), from));
        Origin {
            source: stage.name.clone(),
            file,
            counted_from,
            unit: stage.unit,
            trace: *trace,
            samples: Vec::new(),
        }
    }

    /// Puts this stage and a record on an error, and counts it if it is a new bad record.
    #[cold]
    pub fn locate(&self, error: Error, trace: &Trace) -> Error {
        self.counters().errors.add(u64::from(!error.is_fatal() && error.stage().is_none()));
        error.in_stage(self.name()).at(self.origin(trace))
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
        match result.map_err(|error| self.locate(Error::adopt(ErrorKind::BadRecord, error), trace))
        {
            Err(error) if error.is_fatal() => Err(error),
            value => Ok(value),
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
    pub position: Position,
}

impl Start {
    /// Takes this stage's own state off the position. There is none at the start.
    pub fn take_state<S: DeserializeOwned>(&mut self) -> Result<Option<S>> {
        let state = self.position.pop().map(serde_json::from_value).transpose();
        state.map_err(|error| {
            Error::checkpoint(error).context("the saved state does not fit this stage")
        })
    }

    /// Takes a state that is one count, which is 0 at the start.
    pub fn take_count(&mut self) -> Result<u64> {
        Ok(self.take_state::<Rising>()?.unwrap_or_default().0)
    }

    /// The start of input number `which`, which takes over what is left of the position.
    pub fn input(&mut self, which: usize) -> Self {
        Self {
            handle: self.handle.input(which),
            seed: self.seed,
            epoch: self.epoch,
            lane: self.lane,
            position: std::mem::take(&mut self.position),
        }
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
