//! Settings of a whole pipeline, and where they make it start.

use std::borrow::Cow;
use std::time::Duration;

use crate::error::Result;
use crate::pipeline::checkpoint::{Change, Checkpoint, Distributed};
use crate::pipeline::plan::StageInfo;
use crate::pipeline::plan::passes::changes::{Fault, changes};
use crate::pipeline::plan::passes::steps;
use crate::pipeline::ranks::Replica;
use crate::stats::recording::Recording;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub seed: Option<u64>,
    pub epoch: Option<u64>,
    pub resume: Option<Checkpoint>,
    /// A later checkpoint, whose changes are to be made again.
    pub replay: Option<Checkpoint>,
    pub cpu_budget: Option<usize>,
    pub byte_budget: Option<usize>,
    pub stall_limit: Option<Duration>,
    pub recording: Option<Recording>,
    pub shows_progress: bool,
    pub dedicated_runtime: bool,
    pub replica: Option<Replica>,
    pub replicated: bool,
    /// Whether the consumer reads through a vote.
    pub votes: bool,
    /// Whether checkpoints stay before the bad records since the last good item.
    pub retries_errors: bool,
    /// The step whose records are all that is wanted.
    pub search: Option<u64>,
    /// A wrong order of calls, reported when the pipeline is used.
    pub misuse: Option<&'static str>,
}

impl Settings {
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.or(self.resume.as_ref().map(Checkpoint::epoch)).unwrap_or(0)
    }

    pub fn replica(&self) -> Result<Replica> {
        self.replica.map_or_else(Replica::from_env, Ok)
    }

    fn world_size(&self) -> usize {
        self.replica().map_or(1, |replica| replica.world_size())
    }

    /// The lanes and the batch of the `distribute` among `stages`.
    pub fn distributed(&self, stages: &[StageInfo]) -> Option<Distributed> {
        steps::distributed(
            stages,
            || self.world_size(),
            self.earlier_run().and_then(|it| it.0.distributed),
        )
    }

    /// The stages, with all that `distribute` leaves to the run.
    pub fn resolved<'a>(&self, stages: &'a [StageInfo]) -> Cow<'a, [StageInfo]> {
        let Some(now) = self.distributed(stages) else { return stages.into() };
        let saved = self.earlier_run().and_then(|saved| saved.0.distributed);
        steps::resolved(stages, now.lanes, self.world_size(), saved).into()
    }

    /// All the changes of a run of these stages, which are [`resolved`](Self::resolved).
    pub fn changes(&self, stages: &[StageInfo]) -> Result<Vec<Change>, Fault> {
        changes(stages, self.earlier_run().map(|saved| &saved.0), self.epoch())
    }

    /// Takes over what an input of a stage has set for the whole pipeline.
    pub fn absorb(&mut self, other: &Self) {
        let resumed = other.earlier_run().map(|_| {
            "`resume` or `replay` was called on one input of a `chain`, `zip` or mix: call it on the whole pipeline"
        });
        let two_replicas = self.replica.zip(other.replica).filter(|(ours, theirs)| ours != theirs);
        let two_replicas = two_replicas
            .map(|_| "two inputs have different replicas: set one, on the whole pipeline");
        let half_replicated = (self.replicated != other.replicated).then_some(
            "`replicated` was called on one input of a `chain`, `zip` or mix, but holds for all: split each input among the ranks, \
             or call it on the whole pipeline",
        );
        self.misuse = self.misuse.or(other.misuse).or(resumed).or(half_replicated).or(two_replicas);
        self.dedicated_runtime |= other.dedicated_runtime;
        self.cpu_budget = self.cpu_budget.or(other.cpu_budget);
        self.byte_budget = self.byte_budget.or(other.byte_budget);
        self.stall_limit = self.stall_limit.or(other.stall_limit);
        self.recording = self.recording.take().or_else(|| other.recording.clone());
        self.shows_progress |= other.shows_progress;
        self.replica = self.replica.or(other.replica);
    }

    /// The checkpoint to replay, unless the one to resume from has passed it.
    pub fn replayed(&self) -> Option<&Checkpoint> {
        let resumed = self.resume.as_ref().map(Checkpoint::moment);
        self.replay.as_ref().filter(|later| resumed <= Some(later.moment()))
    }

    /// The checkpoint that knows most of the run which this one continues or replays.
    pub fn earlier_run(&self) -> Option<&Checkpoint> {
        self.replayed().or(self.resume.as_ref())
    }

    /// The checkpoint, unless it is from an earlier epoch than the one to run.
    pub fn saved(&self) -> Option<&Checkpoint> {
        self.resume.as_ref().filter(|saved| saved.epoch() >= self.epoch())
    }

    /// Whether the epoch to run was over before the checkpoint was taken.
    pub fn is_past(&self) -> bool {
        self.resume.as_ref().is_some_and(|saved| saved.epoch() > self.epoch())
    }
}
