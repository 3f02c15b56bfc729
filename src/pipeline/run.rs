//! What the stages of one running pipeline share, and what each is opened with.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;

use super::mark::{Marked, Position};
use super::plan::{Listing, Order, Stage};
use crate::counters::Counters;
use crate::error::{BoxError, Error, ErrorKind, Result, catch_panic};
use crate::origin::{Origin, Trace};
use crate::rng::Key;
use crate::stats::StageStats;
use crate::stream::concurrency::cores;
use crate::stream::pool::Pool;

/// File reads wait on the disk and not on a core, so they have threads outside the CPU budget.
const READ_THREADS: usize = 8;

pub(crate) struct Run {
    nodes: Vec<Node>,
    /// The nodes with no input, from the left.
    sources: Vec<usize>,
    pub cpu: Arc<Pool>,
    pub io: Arc<Pool>,
}

struct Node {
    stage: Stage,
    counters: Arc<Counters>,
    /// Where its own sources start in `Run::sources`.
    first_source: usize,
    /// How many stages upstream draw for the same purpose.
    nth: u64,
    shuffled: bool,
    listing: OnceLock<Listing>,
}

impl Run {
    pub fn new(stages: &[Stage], cpu_budget: Option<usize>) -> Arc<Self> {
        let mut shuffled = vec![false; stages.len()];
        for (at, stage) in stages.iter().enumerate().rev() {
            for back in &stage.inputs {
                shuffled[at - back] = stage.order == Order::Shuffles
                    || (stage.order == Order::Ignores && shuffled[at]);
            }
        }
        let sources: Vec<usize> =
            (0..stages.len()).filter(|&at| stages[at].inputs.is_empty()).collect();
        let mut uses = HashMap::<&str, usize>::new();
        let nodes = stages.iter().enumerate().map(|(at, stage)| {
            let first = at + 1 - stage.span;
            let name = match uses.entry(&stage.name).and_modify(|n| *n += 1).or_insert(1) {
                1 => stage.name.clone(),
                n => format!("{} {n}", stage.name).into(),
            };
            Node {
                stage: Stage { name, ..stage.clone() },
                counters: Arc::default(),
                first_source: sources.partition_point(|&source| source < first),
                nth: stages[first..at].iter().filter(|up| up.purpose == stage.purpose).count()
                    as u64,
                shuffled: shuffled[at],
                listing: OnceLock::new(),
            }
        });
        let wanted = stages.iter().map(|stage| stage.workers).fold(cores(), usize::max);
        let (cpu, io) = (Pool::new(cpu_budget.unwrap_or(wanted)), Pool::new(READ_THREADS));
        Arc::new(Self { nodes: nodes.collect(), sources, cpu, io })
    }

    /// The last stage.
    pub fn root(self: &Arc<Self>) -> Site {
        Site { run: self.clone(), node: self.nodes.len() - 1 }
    }

    /// Fails on the first stage of which `problem` has something to say.
    pub fn check(&self, problem: impl Fn(&Stage) -> Option<Error>) -> Result<()> {
        let found = |node: &Node| Some(problem(&node.stage)?.in_stage(&node.stage.name));
        self.nodes.iter().find_map(found).map_or(Ok(()), Err)
    }

    /// Lists every source's data once, so that all epochs see the same, and compares it with `saved`.
    pub async fn list(self: &Arc<Self>, saved: &[String]) -> Result<()> {
        for (source, &node) in self.sources.iter().enumerate() {
            let Node { stage, listing, .. } = &self.nodes[node];
            let Some(list) = &stage.list else { continue };
            let listed = list(Site { run: self.clone(), node }).await;
            let listed = listed.map_err(|error| error.in_stage(&stage.name))?;
            let now = &listing.get_or_init(|| listed).identity;
            if let Some(then) = saved.get(source).filter(|&then| then != now) {
                let message = format!(
                    "the data has changed: the checkpoint has [{then}], and there is now [{now}]; \
                     restore the data, or start afresh"
                );
                return Err(Error::checkpoint(message).in_stage(&stage.name));
            }
        }
        Ok(())
    }

    pub fn identities(&self) -> Vec<String> {
        let identity = |&node: &usize| Some(self.nodes[node].listing.get()?.identity.clone());
        self.sources.iter().map(|node| identity(node).unwrap_or_default()).collect()
    }

    pub fn stats(&self) -> Vec<StageStats> {
        let row = |node: &Node| StageStats::read(node.stage.name.clone(), &node.counters);
        self.nodes.iter().map(row).collect()
    }

    /// Whether the pipeline was dropped, and its tasks are about to be.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.cpu.is_closed()
    }

    /// Never returns once the pipeline was dropped, so that no more user code starts.
    pub async fn proceed(&self) {
        if self.is_closed() {
            std::future::pending().await
        }
    }

    pub fn close(&self) {
        self.cpu.close();
        self.io.close();
    }
}

/// One stage of a run. It runs user code, and puts the stage and the record on what goes wrong.
#[derive(Clone)]
pub(crate) struct Site {
    pub run: Arc<Run>,
    node: usize,
}

impl Site {
    #[inline]
    fn node(&self) -> &Node {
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
        self.node().shuffled
    }

    /// The details that this source's listing left.
    pub fn listed<D: 'static>(&self) -> &D {
        let details = self.node().listing.get().and_then(|listing| listing.details.downcast_ref());
        details.expect("sources are listed before any stage opens")
    }

    /// The key of this stage's draws.
    pub fn key(&self, seed: u64, epoch: u64) -> Key {
        Key::new(seed, epoch, self.node().stage.purpose, self.node().nth)
    }

    pub fn origin(&self, trace: &Trace) -> Origin {
        let source = self.run.sources[self.node().first_source + usize::from(trace.source)];
        let Node { stage, listing, .. } = &self.run.nodes[source];
        let file =
            listing.get().and_then(|listing| listing.files.get(trace.shard as usize)).cloned();
        Origin { source: stage.name.clone(), file, unit: stage.unit, trace: *trace }
    }

    /// Puts this stage and a record on an error, and counts it if it is a new bad record.
    #[cold]
    pub fn blame(&self, error: Error, trace: &Trace) -> Error {
        self.counters().errors.add(u64::from(!error.is_fatal() && error.stage().is_none()));
        error.in_stage(self.name()).at(self.origin(trace))
    }

    /// Runs user code that cannot fail but may panic.
    #[inline]
    pub fn guard<R>(&self, trace: &Trace, code: impl FnOnce() -> R) -> Result<R> {
        catch_panic(code).map_err(|panic| self.blame(panic, trace))
    }

    /// Sorts the result of user code: the outer error ends the stream, the inner is a bad record.
    #[inline]
    pub fn settle<U>(&self, trace: &Trace, result: Result<U, BoxError>) -> Result<Result<U>> {
        match result.map_err(|error| self.blame(Error::adopt(ErrorKind::BadRecord, error), trace)) {
            Err(error) if error.is_fatal() => Err(error),
            value => Ok(value),
        }
    }

    /// Maps a good item by user code, and passes a bad record on.
    #[inline]
    pub fn apply<T, U>(
        &self,
        Marked { value, mark, trace }: Marked<T>,
        f: impl FnOnce(T, &Trace) -> Result<U, BoxError>,
    ) -> Result<Marked<U>> {
        let value = match value {
            Ok(value) => self.settle(&trace, self.guard(&trace, || f(value, &trace))?)?,
            Err(bad) => Err(bad),
        };
        Ok(Marked { value, mark, trace })
    }
}

/// Where and how to open a stage.
#[derive(Clone)]
pub(crate) struct Start {
    pub site: Site,
    pub seed: u64,
    pub epoch: u64,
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

    /// The start of input number `which`, which takes over what is left of the position.
    pub fn input(&mut self, which: usize) -> Self {
        Self {
            site: self.site.input(which),
            seed: self.seed,
            epoch: self.epoch,
            position: std::mem::take(&mut self.position),
        }
    }

    pub fn key(&self) -> Key {
        self.site.key(self.seed, self.epoch)
    }
}
