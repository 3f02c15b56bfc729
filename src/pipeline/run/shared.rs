//! What the stages of one running pipeline share.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};
use crate::pipeline::checkpoint::ORDER;
use crate::pipeline::checkpoint::identity::is_same;
use crate::pipeline::plan::draws::{duplicates, ordinals};
use crate::pipeline::plan::fillers::{Shown, lost, shown_in_inputs};
use crate::pipeline::plan::sharing::{Pace, after_split};
use crate::pipeline::plan::{Description, Listing, Order};
use crate::pipeline::ranks::Replica;
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::watch::Watch;
use crate::pipeline::settings::Settings;
use crate::stats::counters::{Counters, SourceCounters};
use crate::stream::bytes::ByteBudget;
use crate::stream::pool::Pool;
use crate::system::cores::cores;

/// Words about some of the stages, in order, by their scope.
pub(crate) type Scoped = BTreeMap<String, Vec<String>>;

/// File reads wait on the disk and not on a core, so they have threads outside the CPU budget.
const READ_THREADS: usize = 8;

pub(crate) struct Run {
    pub(crate) nodes: Vec<Node>,
    /// The nodes with no input, from the left.
    pub(crate) sources: Vec<usize>,
    pub replica: Replica,
    pub cpu: Arc<Pool>,
    pub io: Arc<Pool>,
    /// The threads of the runtime, on which inline stages run.
    pub(crate) task_threads: OnceLock<usize>,
    /// The version of the algorithms that turn its seed into draws.
    pub(crate) order: u64,
    /// The lanes of the split that has the most, or 1.
    pub most_lanes: usize,
    pub(crate) byte_budget: Option<Arc<ByteBudget>>,
    pub(crate) watch: Option<Watch>,
}

pub(crate) struct Node {
    pub stage: Description,
    pub counters: Arc<Counters>,
    /// Of the queue that follows it if it ends the pipeline or a lane.
    pub queue: Arc<Counters>,
    /// Where its own sources start in `Run::sources`.
    pub first_source: usize,
    /// Tells its draws from those of the other stages with its purpose.
    pub nth: u64,
    /// Whether it or a stage upstream tells the size of items.
    pub follows_scale: bool,
    /// Where its inputs show their fillers.
    fillers: Shown,
    /// Whether those are among their samples, and a later stage must show them.
    pub needs_samples: bool,
    pub below: Below,
    pub listing: OnceLock<Listing>,
}

/// What follows a stage.
#[derive(Clone, Copy)]
pub(crate) struct Below {
    pub shuffled: bool,
    pub keeps_members: bool,
    shows_origins: bool,
    /// The stage that tells the size of its outputs.
    pub scale: Option<usize>,
    /// How many lanes share its data, and how many open it.
    pub lanes: usize,
    copies: usize,
    is_split: bool,
}

impl Below {
    const NOTHING: Self = Self {
        shuffled: false,
        keeps_members: false,
        shows_origins: false,
        scale: None,
        lanes: 1,
        copies: 1,
        is_split: false,
    };

    /// What follows the inputs of `stage`, which is number `at`.
    fn with(self, stage: &Description, at: usize) -> Self {
        let lanes = stage.split.and_then(|split| split.lanes);
        Self {
            shuffled: stage.order == Order::Shuffles
                || (stage.order == Order::Ignores && self.shuffled),
            keeps_members: self.keeps_members || stage.wants_members,
            shows_origins: self.shows_origins || stage.origins.is_some(),
            scale: stage.scale.as_ref().map(|_| at).or(self.scale.filter(|_| stage.keeps_items)),
            lanes: lanes.unwrap_or(if stage.opens_whole { 1 } else { self.lanes }),
            copies: lanes.unwrap_or(self.copies),
            is_split: self.is_split || stage.split.is_some(),
        }
    }
}

impl Run {
    pub(crate) fn new(stages: &[Description], settings: &Settings, replica: Replica) -> Arc<Self> {
        let mut below = vec![Below::NOTHING; stages.len()];
        for (at, stage) in stages.iter().enumerate().rev() {
            for back in &stage.inputs {
                below[at - back] = below[at].with(stage, at);
            }
        }
        let sources: Vec<usize> =
            (0..stages.len()).filter(|&at| stages[at].inputs.is_empty()).collect();
        let ordinals = ordinals(stages);
        let duplicates = duplicates(stages, &ordinals);
        // Order 1 gave duplicates the same draws, and a run keeps the draws that it began with.
        let is_affected =
            stages.iter().zip(&duplicates).any(|(stage, &n)| n > 0 && !stage.purpose.is_empty());
        let order =
            settings.resume.as_ref().filter(|_| is_affected).map_or(ORDER, |saved| saved.0.order);
        let (fillers, has_fillers) = (shown_in_inputs(stages), replica.world_size() > 1);
        let mut uses = HashMap::<&str, usize>::new();
        let nodes = stages.iter().enumerate().map(|(at, stage)| {
            let first = at + 1 - stage.span;
            let name = match uses.entry(&stage.name).and_modify(|n| *n += 1).or_insert(1) {
                1 => stage.name.clone(),
                n => format!("{} {n}", stage.name).into(),
            };
            let source =
                |name: &Arc<str>| SourceCounters { name: name.clone(), ..Default::default() };
            let counters = |name, sources| {
                let recording = settings.recording.clone();
                Arc::new(Counters { name, sources, recording, ..Counters::default() })
            };
            let own = counters(name.clone(), stage.sources.iter().map(source).collect());
            if stage.list.is_none() {
                own.left_out.get_or_init(|| stage.left_out.clone());
            }
            Node {
                counters: own,
                queue: counters(format!("stages up to {name}").into(), Vec::new()),
                stage: Description { name, ..stage.clone() },
                first_source: sources.partition_point(|&source| source < first),
                nth: ordinals[at] + if order > 1 { duplicates[at] << 32 } else { 0 },
                follows_scale: stages[first..=at].iter().any(|up| up.scale.is_some()),
                fillers: fillers[at],
                needs_samples: has_fillers
                    && fillers[at] == Shown::InSamples
                    && below[at].shows_origins,
                below: below[at],
                listing: OnceLock::new(),
            }
        });
        let budget = settings.cpu_budget.unwrap_or_else(cores);
        let wanted = stages.iter().map(|stage| stage.workers).fold(budget, usize::max);
        let (cpu, io) = (
            Pool::until_closed(settings.cpu_budget.unwrap_or(wanted), budget),
            Pool::until_closed(READ_THREADS, READ_THREADS),
        );
        Arc::new(Self {
            nodes: nodes.collect(),
            sources,
            replica,
            cpu,
            io,
            task_threads: OnceLock::new(),
            order,
            most_lanes: below.iter().map(|below| below.lanes).fold(1, usize::max),
            byte_budget: settings.byte_budget.map(ByteBudget::new),
            watch: settings.stall_limit.map(Watch::new),
        })
    }

    /// The last stage.
    pub fn root(self: &Arc<Self>) -> StageHandle {
        StageHandle { run: self.clone(), node: self.nodes.len() - 1 }
    }

    /// Fails on the first stage of which `problem` has something to say.
    pub fn check(&self, problem: impl Fn(&Description) -> Option<Error>) -> Result<()> {
        let found = |node: &Node| Some(problem(&node.stage)?.in_stage(&node.stage.name));
        self.nodes.iter().find_map(found).map_or(Ok(()), Err)
    }

    /// Lists every source's data once, so that all epochs see the same, and compares it with `saved`.
    pub async fn list(self: &Arc<Self>, saved: &Scoped) -> Result<()> {
        let mut saved: HashMap<_, _> =
            saved.iter().map(|(scope, data)| (scope, data.iter())).collect();
        for &node in &self.sources {
            let Node { stage, listing, .. } = &self.nodes[node];
            let then = saved.get_mut(&stage.scope).and_then(Iterator::next);
            let Some(list) = &stage.list else { continue };
            let handle = StageHandle { run: self.clone(), node };
            let listed = list(handle, then.cloned()).await;
            let listed = listed.map_err(|error| error.in_stage(&stage.name))?;
            let now = &listing.get_or_init(|| listed).identity;
            if let Some(then) = then.filter(|then| !is_same(then, now)) {
                let message = format!(
                    "the data has changed: the checkpoint has [{then}], and there is now [{now}]; \
                     restore the data, or start afresh"
                );
                return Err(Error::checkpoint(message).in_stage(&stage.name));
            }
        }
        Ok(())
    }

    pub fn identities(&self) -> Scoped {
        let mut all = Scoped::new();
        for Node { stage, listing, .. } in self.sources.iter().map(|&node| &self.nodes[node]) {
            let identity = listing.get().map(|listing| listing.identity.clone());
            all.entry(stage.scope.clone()).or_default().push(identity.unwrap_or_default());
        }
        all
    }

    /// Refuses a world that the stages cannot be shared among.
    pub fn check_ranks(&self) -> Result<()> {
        self.check(|stage| stage.split?.problem(self.replica).map(Error::setup))?;
        let world = self.replica.world_size();
        let hides = |node: &&Node| node.stage.hides_fillers && !node.below.shows_origins;
        if let Some(split) = self.nodes.iter().find(hides).filter(|_| world > 1) {
            return Err(Error::setup(
                "`Tail::Pad` cannot mark its fillers in the origins of an earlier `with_origin`, because a stage in \
                 between has put those into another type: move `with_origin` after this stage, where \
                 `Origin::samples` gives the origins in a batch, or add a second one there",
            )
            .in_stage(&split.stage.name));
        }
        for node in self.nodes.iter().filter(|node| world > 1 && node.stage.origins.is_some()) {
            if let Shown::Lost(at) = node.fillers {
                return Err(lost().in_stage(&self.nodes[at].stage.name));
            }
        }
        let is_whole = |node: &&Node| !node.below.is_split && node.stage.split.is_none();
        match self.sources.iter().map(|&node| &self.nodes[node]).find(is_whole) {
            Some(whole) if world > 1 => Err(Error::setup(format!(
                "each of the {world} ranks would get all of this data: split it with `shard`, `deal` or \
                 `lanes`, or call `replicated()` if that is meant"
            ))
            .in_stage(&whole.stage.name)),
            _ => Ok(()),
        }
    }

    /// How many times this rank opens a stage at once.
    pub(crate) fn copies(&self, node: usize) -> usize {
        self.nodes[node].below.copies.div_ceil(self.replica.world_size()).max(1)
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

/// What a checkpoint must match.
pub(crate) fn tags(stages: &[Description]) -> Scoped {
    let mut all = Scoped::new();
    for (stage, is_split) in stages.iter().zip(after_split(stages)) {
        let Some(tag) = &stage.tag else { continue };
        let tag = match stage.pace {
            // A rank's part of a global batch changes with the number of ranks.
            Pace::Batches(size) if is_split => {
                tag.replacen(&format!("({size})"), "(on each rank)", 1)
            }
            _ => tag.clone(),
        };
        all.entry(stage.scope.clone()).or_default().push(tag);
    }
    all
}
