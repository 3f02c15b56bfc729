//! What the stages of one running pipeline share.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::mark::Mark;
use super::watch::Watch;
use crate::error::{Error, Origin, Result, require};
use crate::pipeline::checkpoint::{Change, ORDER, Scoped};
use crate::pipeline::plan::passes::changes::{Fault, keys};
use crate::pipeline::plan::passes::downstream::{Downstream, downstream};
use crate::pipeline::plan::passes::draws::{duplicates, ordinals};
use crate::pipeline::plan::passes::ends::{takes_steps, unequal_steps};
use crate::pipeline::plan::passes::fillers::{Shown, lost, shown_in_inputs};
use crate::pipeline::plan::passes::sharing::{after_split, can_fill};
use crate::pipeline::plan::passes::shuffle_files::shuffled;
use crate::pipeline::plan::{Runs, StageInfo};
use crate::pipeline::ranks::{Lane, Replica};
use crate::pipeline::settings::Settings;
use crate::stats::counters::{Counters, SourceCounters};
use crate::stream::buffer::Backlogs;
use crate::stream::bytes::ByteBudget;
use crate::stream::pool::Pool;
use crate::system::cores::cores;
use crate::system::fork::Process;

/// File reads wait on the disk and not on a core, so they have threads outside the CPU budget.
const READ_THREADS: usize = 8;

pub(crate) struct Run {
    pub(crate) nodes: Vec<Node>,
    /// The nodes with no input, from the left.
    pub(crate) sources: Vec<usize>,
    pub replica: Replica,
    pub process: Process,
    pub cpu: Arc<Pool>,
    pub io: Arc<Pool>,
    /// The threads of the runtime, on which inline stages run.
    pub(crate) task_threads: OnceLock<usize>,
    /// The version of the algorithms that turn its seed into draws.
    pub(crate) order: u64,
    /// The lanes of the split that has the most, or 1.
    pub most_lanes: usize,
    pub(crate) byte_budget: Option<Arc<ByteBudget>>,
    pub backlogs: Arc<Backlogs>,
    pub(crate) watch: Option<Watch>,
    /// Whether a rank whose data has ended can go on with fillers.
    pub can_fill: bool,
    /// The stage that could give the ranks different numbers of steps.
    unequal_steps: Option<usize>,
    pub search: Option<Search>,
    /// The epoch of the whole pipeline.
    pub epoch: u64,
    /// Those that the run has had or is to have, unless the program does not fit them.
    pub changes: Arc<[Change]>,
    misfit: Option<Fault>,
    /// How many of them the checkpoint to resume from has had.
    made: usize,
    /// Whether the others are those of a later checkpoint.
    is_replay: bool,
    /// The place before the first step of `distribute` for which this rank has nothing. That is
    /// later than the mark of the last item if steps were skipped in between.
    pub steps_end: OnceLock<Mark>,
}

/// A run that gives nothing, and only finds the origins of the samples in one step of `distribute`.
pub(crate) struct Search {
    pub step: u64,
    /// With the number of the step that they are of, which is later if the run began there.
    pub found: OnceLock<(u64, Vec<Origin>)>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub stage: StageInfo,
    pub counters: Arc<Counters>,
    /// Of the queue that follows it if it ends the pipeline or a lane.
    pub queue: Arc<Counters>,
    /// Where its own sources start in `Run::sources`.
    pub first_source: usize,
    /// Tells its draws from those of the other stages with its purpose.
    pub nth: u64,
    /// Whether it or a stage upstream tells the size of items.
    pub follows_weigh: bool,
    /// Where its inputs show their fillers.
    fillers: Shown,
    /// Whether those are among their samples, and a later stage must show them.
    pub needs_samples: bool,
    /// Whether a shuffle follows, with nothing in between that needs the order.
    pub is_shuffled: bool,
    pub downstream: Downstream,
    /// Whether each of its inputs is a step of `distribute`.
    pub takes_steps: bool,
    /// What checkpoints call it, if it can change at a resume.
    pub key: Option<String>,
    pub is_after_split: bool,
    pub listing: Arc<OnceLock<Listing>>,
    /// The sample with which it fills empty steps, for its later openings.
    pub stand_in: Arc<Mutex<Option<Box<dyn Any + Send>>>>,
}

type KnownEmpty = fn(&dyn Any, Lane, u64) -> u64;

/// For a file's split and one of its records, or all of them, the number of the reader's first change that names it.
pub(crate) type Named = HashMap<(u32, Option<u64>), usize>;

/// What a source learns about its data before the first item.
pub(crate) struct Listing {
    /// Stored in checkpoints, and shown to users when it differs.
    pub identity: String,
    /// By the `shard` of a trace: a file, and the byte from which its records are counted.
    pub files: Vec<(Arc<str>, u64)>,
    /// Tells from `details` how many of a lane's passes, from an epoch on, are known to be empty.
    pub known_empty: Option<KnownEmpty>,
    /// What it leaves out.
    pub named: Arc<Named>,
    /// For the source itself.
    pub details: Box<dyn Any + Send + Sync>,
}

impl Run {
    pub(crate) fn new(stages: &[StageInfo], settings: &Settings, replica: Replica) -> Arc<Self> {
        let mut stages = settings.resolved(stages);
        let (keys, changes) = (keys(&stages), settings.changes(&stages));
        let sifts = |at: usize| {
            changes.iter().flatten().any(|it| it.is_sift() && Some(&it.key) == keys[at].as_ref())
        };
        let sifts = Vec::from_iter((0..stages.len()).map(sifts));
        for at in (0..stages.len()).filter(|&at| sifts[at]) {
            stages.to_mut()[at].execution.wants_members = true;
        }
        if settings.search.is_some() {
            let splits = stages.to_mut().iter_mut().filter(|it| it.ranks.distribution.is_some());
            splits.for_each(|split| split.execution.wants_members = true);
        }
        let stages = &*stages;
        let (downstream, shuffled) = (downstream(stages), shuffled(stages));
        let (takes_steps, unequal_steps) = (takes_steps(stages), unequal_steps(stages));
        let sources: Vec<usize> =
            (0..stages.len()).filter(|&at| stages[at].inputs.is_empty()).collect();
        let ordinals = ordinals(stages);
        let duplicates = duplicates(stages, &ordinals);
        // A run keeps the order that it began with, if a later one would treat any of its stages otherwise.
        let is_affected = |at: usize| {
            let has_lanes = stages[at].ranks.split.is_some_and(|split| split.lanes.is_some());
            let draws_alike = duplicates[at] > 0 && !stages[at].draws.purpose.is_empty();
            draws_alike || has_lanes || unequal_steps == Some(at)
        };
        let saved = settings.earlier_run().filter(|_| (0..stages.len()).any(is_affected));
        let order = saved.map_or(ORDER, |saved| saved.0.order);
        let (fillers, has_fillers) = (shown_in_inputs(stages), replica.world_size() > 1);
        let after_split = after_split(stages);

        let mut uses = HashMap::<&str, usize>::new();
        let nodes = stages.iter().enumerate().map(|(at, stage)| {
            let first = at - stage.upstream;
            let name = match uses.entry(&stage.name).and_modify(|n| *n += 1).or_insert(1) {
                1 => stage.name.clone(),
                n => format!("{} {n}", stage.name).into(),
            };
            let counters = |name, sources| {
                let recording = settings.recording.clone();
                Arc::new(Counters { name, sources, recording, ..Counters::default() })
            };
            let names = stage.report.sources.iter().cloned();
            let mixed = names.map(|name| SourceCounters { name, ..Default::default() });
            let own = counters(name.clone(), mixed.collect());
            if !stage.report.left_out.is_empty() {
                own.left_out.get_or_init(|| stage.report.left_out.clone());
            }
            Node {
                counters: own,
                queue: counters(format!("stages up to {name}").into(), Vec::new()),
                stage: StageInfo { name, ..stage.clone() },
                first_source: sources.partition_point(|&source| source < first),
                nth: ordinals[at] + if order > 1 { duplicates[at] << 32 } else { 0 },
                follows_weigh: stages[first..=at].iter().any(|up| up.execution.size_of.is_some()),
                fillers: fillers[at],
                needs_samples: has_fillers
                    && fillers[at] == Shown::InSamples
                    && downstream[at].shows_origins,
                is_shuffled: shuffled[at],
                downstream: Downstream {
                    wants_members: downstream[at].wants_members || sifts[at],
                    ..downstream[at]
                },
                takes_steps: takes_steps[at],
                key: keys[at].clone(),
                is_after_split: after_split[at],
                listing: Arc::default(),
                stand_in: Arc::default(),
            }
        });
        let budget = settings.cpu_budget.unwrap_or_else(cores);
        let claim = |stage: &StageInfo| match &stage.execution.runs {
            Runs::OnWorkers(workers) => workers.claim(),
            _ => 0,
        };
        let wanted = stages.iter().map(claim).fold(budget, usize::max);

        Arc::new(Self {
            nodes: nodes.collect(),
            sources,
            replica,
            process: Process::current(),
            cpu: Pool::until_closed(settings.cpu_budget.unwrap_or(wanted), budget),
            io: Pool::until_closed(READ_THREADS, READ_THREADS),
            task_threads: OnceLock::new(),
            order,
            most_lanes: downstream.iter().map(|after| after.lanes).fold(1, usize::max),
            byte_budget: settings.byte_budget.map(ByteBudget::new),
            backlogs: Backlogs::new(),
            watch: settings.stall_limit.map(Watch::new),
            can_fill: can_fill(stages),
            unequal_steps: unequal_steps.filter(|_| order >= 3),
            search: settings.search.map(|step| Search { step, found: OnceLock::new() }),
            epoch: settings.epoch(),
            made: settings.resume.as_ref().map_or(0, |saved| saved.0.history.changes.len()),
            is_replay: settings.replayed().is_some(),
            misfit: changes.as_ref().err().cloned(),
            changes: changes.unwrap_or_default().into(),
            steps_end: OnceLock::new(),
        })
    }

    /// The same run with counters of its own, for reading that is not to show in the statistics.
    pub fn uncounted(&self) -> Arc<Self> {
        let uncounted = |node: &Node| {
            let sources = node.counters.sources.iter().map(|_| SourceCounters::default()).collect();
            let counters = Arc::new(Counters { sources, ..Counters::default() });
            Node { counters, queue: Arc::default(), ..node.clone() }
        };
        Arc::new(Self {
            nodes: self.nodes.iter().map(uncounted).collect(),
            sources: self.sources.clone(),
            cpu: self.cpu.clone(),
            io: self.io.clone(),
            task_threads: self.task_threads.clone(),
            byte_budget: self.byte_budget.clone(),
            backlogs: self.backlogs.clone(),
            watch: None,
            search: None,
            changes: self.changes.clone(),
            misfit: None,
            steps_end: OnceLock::new(),
            ..*self
        })
    }

    /// Fails on the first stage of which `problem` has something to say.
    pub fn check(&self, problem: impl Fn(&StageInfo) -> Option<Error>) -> Result<()> {
        let found = |node: &Node| Some(problem(&node.stage)?.in_stage(&node.stage.name));
        self.nodes.iter().find_map(found).map_or(Ok(()), Err)
    }

    /// The changes that the checkpoint to resume from has not had.
    pub fn new_changes(&self) -> &[Change] {
        self.changes.get(self.made..).unwrap_or_default()
    }

    /// The changes that were made at or before the checkpoint which it resumes from.
    pub fn past_changes(&self) -> &[Change] {
        self.changes.get(..self.made).filter(|_| self.is_replay).unwrap_or(&self.changes)
    }

    pub fn has_new_batch(&self) -> bool {
        self.new_changes().iter().any(Change::is_of_batch)
    }

    /// Refuses a program whose changes do not continue those of its checkpoint.
    pub fn check_changes(&self) -> Result<()> {
        let Some((at, misfit)) = &self.misfit else { return Ok(()) };
        Err(Error::checkpoint(misfit.clone()).in_stage(&self.nodes[*at].stage.name))
    }

    pub fn identities(&self) -> Scoped {
        let mut all = Scoped::new();
        for Node { stage, listing, .. } in self.sources.iter().map(|&node| &self.nodes[node]) {
            let identity = listing.get().map(|listing| listing.identity.clone());
            all.entry(stage.saved.scope.clone()).or_default().push(identity.unwrap_or_default());
        }
        all
    }

    /// Refuses a world that the stages cannot be shared among.
    pub fn check_ranks(&self) -> Result<()> {
        let world = self.replica.world_size();
        let split =
            |stage: &StageInfo| stage.ranks.split.filter(|_| stage.ranks.distribution.is_none());
        self.check(|stage| split(stage)?.check(world).err())?;
        if world == 1 {
            return Ok(());
        }
        if let Some(at) = self.unequal_steps {
            return Err(Error::setup(
                "this stage comes after the split and can give each rank another number of steps, which would hang a \
                 collective: move it before the split, or end by a vote, as `Lanes::voted` does. If your loop has no \
                 collective, split with `Tail::Uneven` or `GlobalBatch::uneven`",
            )
            .in_stage(&self.nodes[at].stage.name));
        }
        let hides = |node: &&Node| node.stage.ranks.hides_fillers && !node.downstream.shows_origins;
        if let Some(split) = self.nodes.iter().find(hides) {
            return Err(Error::setup(
                "`Tail::Pad` cannot mark its fillers in the origins of an earlier `with_origin`, because a stage in \
                 between has put those into another type: move `with_origin` after this stage, where \
                 `Origin::samples` gives the origins in a batch, or add a second one there",
            )
            .in_stage(&split.stage.name));
        }
        for node in self.nodes.iter().filter(|node| node.stage.ranks.origins.is_some()) {
            if let Shown::Lost(at) = node.fillers {
                return Err(lost().in_stage(&self.nodes[at].stage.name));
            }
        }
        let is_whole = |node: &&Node| !node.downstream.is_split && node.stage.ranks.split.is_none();
        match self.sources.iter().map(|&node| &self.nodes[node]).find(is_whole) {
            Some(whole) => Err(Error::setup(format!(
                "each of the {world} ranks would get all of this data: split it with `distribute`, `shard`, \
                 `deal` or `lanes`, or call `replicated()` if that is meant"
            ))
            .in_stage(&whole.stage.name)),
None => Ok(()),
        }
    }

    /// How many times this rank opens a stage at once.
    pub(crate) fn copies(&self, node: usize) -> usize {
        self.nodes[node].downstream.copies.div_ceil(self.replica.world_size()).max(1)
    }

    /// Refuses a forked child, which has none of the run's threads, and may find its locks held for ever.
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        require!(
            self.process.is_current(),
            "this pipeline was started before a fork, and only runs in the parent: take its checkpoint \
             before the fork, and resume a `fresh` copy in the child"
        )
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
