//! Settings of a whole pipeline, and where they make it start.

use std::cmp::Ordering;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::Checkpoint;
use crate::pipeline::ranks::Replica;
use crate::stats::recording::Recording;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub seed: Option<u64>,
    pub epoch: Option<u64>,
    pub resume: Option<Checkpoint>,
    pub cpu_budget: Option<usize>,
    pub byte_budget: Option<usize>,
    pub stall_limit: Option<Duration>,
    pub recording: Option<Recording>,
    pub shows_progress: bool,
    pub dedicated_runtime: bool,
    pub replica: Option<Replica>,
    pub replicated: bool,
    /// Whether the consumer reads through `next_by_vote`.
    pub votes: bool,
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

    /// Takes over what an input of a stage has set for the whole pipeline.
    pub fn absorb(&mut self, other: &Self) {
        let resumed = other.resume.as_ref().map(|_| {
            "`resume` was called on one input of a `chain`, `zip` or mix: call it on the whole pipeline"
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

    /// The checkpoint, unless it is from an earlier epoch than the one to run.
    pub fn saved(&self) -> Option<&Checkpoint> {
        self.resume.as_ref().filter(|saved| saved.epoch() >= self.epoch())
    }

    /// Whether the epoch to run was over before the checkpoint was taken.
    pub fn is_past(&self) -> bool {
        self.resume.as_ref().map(|saved| saved.epoch().cmp(&self.epoch()))
            == Some(Ordering::Greater)
    }
}

/// # Settings
///
/// All but [`named`](Self::named) hold for the whole pipeline, wherever in the chain they are written.
/// A second input keeps a seed and an epoch of its own: see [`chain`](Self::chain).
impl<T: Send + 'static> Pipeline<T> {
    /// Sets the seed of every sampler, shuffle and seeded map. It is 0 by default.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let order = |seed| sampler::random(10).seed(seed).blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(order(42)?, [2, 6, 1, 4, 8, 3, 0, 7, 9, 5]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn seed(self, seed: u64) -> Self {
        self.configure(|settings| settings.seed = Some(seed))
    }

    /// A fresh copy of this pipeline for the given epoch, with orders and draws of its own.
    ///
    /// After [`resume`](Self::resume), epochs before the checkpoint's are empty, the checkpoint's
    /// own continues, and later ones are whole. So a loop over all epochs resumes as it stands.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let train = sampler::random(100);
    /// let order = |epoch| train.epoch(epoch).blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(order(0)?, order(0)?);
    /// assert_ne!(order(0)?, order(1)?);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn epoch(&self, epoch: u64) -> Self {
        self.fresh().configure(|settings| settings.epoch = Some(epoch))
    }

    #[cfg(feature = "burn")]
    pub(crate) fn own_epoch(&self) -> u64 {
        self.settings.epoch()
    }

    /// A copy of this pipeline that has not started, with the same settings, checkpoint included.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let held_out = sampler::random(100).batch(32);
    /// let evaluate = || held_out.fresh().blocking().collect::<Result<Vec<_>, _>>();
    /// assert_eq!(evaluate()?, evaluate()?);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn fresh(&self) -> Self {
        self.is_template.store(true, Relaxed);
        Self::assemble(self.plan.clone(), self.settings.clone())
    }

    /// Continues from a checkpoint with exactly the next item. `None` starts afresh.
    ///
    /// The seed, the data and the stages that decide the order must be those that were saved, or
    /// the first item is an error that says what differs. Concurrency, prefetching, one-to-one
    /// maps and the limits of `take`, `epochs` and `skip_errors` may change, unless that changes a
    /// window that was open. A stage on the samples inside batches holds a place there, so it cannot
    /// be added or removed. `skip_errors` can be added at the end.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let numbers = sampler::sequential(3);
    /// let mut first = numbers.fresh().blocking();
    /// first.next();
    /// let rest = numbers.resume(first.checkpoint()?);
    /// assert_eq!(rest.blocking().collect::<Result<Vec<_>, _>>()?, [1, 2]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn resume(self, checkpoint: impl Into<Option<Checkpoint>>) -> Self {
        self.configure(|settings| settings.resume = checkpoint.into())
    }

    /// Says which rank this is, in place of [what the launcher says](Replica::from_env).
    ///
    /// On several ranks, all data must pass through [`shard`](Pipeline::shard),
    /// [`deal`](Self::deal) or [`lanes`](Self::lanes), unless it is [`replicated`](Self::replicated).
    pub fn replica(self, replica: Replica) -> Self {
        self.configure(|settings| (settings.replica, settings.replicated) = (Some(replica), false))
    }

    /// Gives this process every item, whatever the launcher says, as if it were the only rank.
    pub fn replicated(self) -> Self {
        self.replica(Replica::ALONE).configure(|settings| settings.replicated = true)
    }

    /// Runs at most `threads` workers at once, over all CPU stages together.
    ///
    /// The default is this process's share of the cores: those that its cgroup and affinity allow,
    /// divided among the ranks that the launcher has put on this machine. A stage that asks for more
    /// workers by number raises that default, but not what `Auto` stages take.
    pub fn cpu_budget(self, threads: usize) -> Self {
        self.configure(|settings| settings.cpu_budget = Some(threads))
    }

    /// Stops reading ahead while the items in the pipeline hold this many bytes, all together.
    ///
    /// An item counts for what [`weigh`](Self::weigh) says, from when it is made until the consumer has
    /// it. Its size is only known once it is made, so each worker can pass the limit by one item.
    /// Windows, and buffers whose size you have set, count but never shrink. Each of the other buffers
    /// keeps at least one item.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let clips = sampler::sequential(50).par_map(Auto, |_| vec![0u8; 1 << 20]).weigh(Vec::len);
    /// assert_eq!(clips.prefetch(Auto).byte_budget(8 << 20).blocking().count(), 50);
    /// ```
    pub fn byte_budget(self, bytes: usize) -> Self {
        self.configure(|settings| settings.byte_budget = Some(bytes))
    }

    /// Ends the stream with an error if the consumer waits this long for one item, the first included.
    ///
    /// The error names the stage, the record or file that it is stuck at, and for how long. The
    /// checkpoint stays valid. Watching costs about 100 ns for each call of a closure.
    ///
    /// ```
    /// use std::time::Duration;
    /// use batchline::prelude::*;
    ///
    /// let stuck = sampler::sequential(vec![13]).map_async(1, |_| std::future::pending::<()>()).named("decode");
    /// let error = stuck.stall_limit(Duration::from_millis(200)).blocking().next().unwrap().unwrap_err();
    /// assert_eq!((error.kind(), error.stage()), (batchline::ErrorKind::Stalled, Some("decode")));
    /// ```
    pub fn stall_limit(self, limit: Duration) -> Self {
        self.configure(|settings| settings.stall_limit = Some(limit))
    }

    /// Notes when each stage works, and on which thread, in a [`Recording`].
    pub fn record_into(self, recording: &Recording) -> Self {
        self.configure(|settings| settings.recording = Some(recording.clone()))
    }

    /// Runs the pipeline's tasks on a runtime of its own, and not on the caller's.
    ///
    /// Use it when the training step blocks its thread, which would otherwise stop the loading on
    /// a `current_thread` runtime, or when there is no tokio runtime at all.
    pub fn dedicated_runtime(self) -> Self {
        if self.settings.dedicated_runtime {
            return self;
        }
        self.configure(|settings| settings.dedicated_runtime = true)
    }

    /// Names the last stage, for errors and statistics. Names never change the output.
    pub fn named(self, name: &str) -> Self {
        self.before_parsing(
            |records| records.named(name),
            |items| {
                let (mut plan, settings) = items.dismantle();
                plan.stages.last_mut().expect("there is a source").name = name.into();
                Self::assemble(plan, settings)
            },
        )
    }

    pub(crate) fn configure(self, change: impl FnOnce(&mut Settings)) -> Self {
        let (plan, mut settings) = self.dismantle();
        change(&mut settings);
        Self::assemble(plan, settings)
    }
}
