//! All that is known of a stage without opening it, grouped by who reads it.

use std::any::Any;
use std::sync::Arc;

use super::length::Length;
use super::origins::OriginAccess;
use crate::error::Result;
use crate::pipeline::checkpoint::What;
use crate::stats::left_out::LeftOut;
use crate::stream::concurrency::{Concurrency, PrefetchDepth, Workers};

#[derive(Clone, Default)]
pub(crate) struct StageInfo {
    pub name: Arc<str>,
    /// What is wrong with its arguments.
    pub fault: Option<String>,
    /// How far back in the plan each of its inputs is.
    pub inputs: Vec<usize>,
    /// How many stages feed it, directly or not. They come just before it in the plan.
    pub upstream: usize,
    pub saved: Saved,
    pub draws: Draws,
    pub ranks: Ranks,
    pub execution: Execution,
    pub report: Report,
}

/// What checkpoints need to know.
#[derive(Clone, Default)]
pub(crate) struct Saved {
    /// What a checkpoint must match. Stages that leave positions as they are have none.
    pub tag: Option<String>,
    /// The names under which mixes know it, the outermost first.
    pub scope: String,
    /// Why it rules out checkpoints.
    pub unresumable: Option<&'static str>,
    /// It is there if the stage can change at a resume, with the changes that the program asks for.
    pub changes: Option<Arc<[What]>>,
    /// The sources that a mix knows only by name.
    pub retired: Vec<Arc<str>>,
    /// For each number of a mix's changes, a source that it would not read to the end with only those, and
    /// would with all.
    pub added: Vec<Option<Arc<str>>>,
    /// Whether it can hold items at a checkpoint, and drops those that the resume leaves out.
    pub sifts: bool,
    /// It is there if a sample can be taken out of one of its outputs.
    pub remove_sample: Option<RemoveSample>,
}

/// Takes the sample with some number out of a batch or a row.
pub(crate) type RemoveSample = fn(&mut dyn Any, usize);

/// What decides the order of items, and the random numbers of each stage.
#[derive(Clone, Default)]
pub(crate) struct Draws {
    pub order: Order,
    /// What it draws random numbers for.
    pub purpose: &'static str,
    /// A seed and a purpose of its own, with which no other stage changes its draws.
    pub seed: Option<(u64, &'static str)>,
    /// For each of its inputs, if it sets anything for them.
    pub pins: Vec<Pin>,
    /// If it makes passes over its input, the epoch of the first, given its own.
    pub first_pass: Option<Arc<dyn Fn(u64) -> u64 + Send + Sync>>,
    /// How many it makes, if they end.
    pub passes: Option<u64>,
}

/// What the split among the ranks needs to know.
#[derive(Clone, Default)]
pub(crate) struct Ranks {
    pub split: Option<Split>,
    /// It is there for `distribute`, whose split the pass `steps` fills in.
    pub distribution: Option<Arc<Distribution>>,
    /// Whether the user has let its split's shares differ, though their steps do not.
    pub allows_uneven: bool,
    /// Whether the number of its outputs depends on what its inputs are.
    pub changes_count: bool,
    /// Whether it goes through its input again and again, with no end.
    pub repeats: bool,
    pub pace: Pace,
    pub sizes: Sizes,
    /// Whether each lane opens its inputs whole, and takes a part of its outputs.
    pub opens_whole: bool,
    pub fillers: Fillers,
    /// It is there if the stage puts origins into its items.
    pub origins: Option<OriginAccess>,
    /// Whether it adds fillers, and cannot mark them in origins that were made before it.
    pub hides_fillers: bool,
}

/// What the running stages and their buffers need to know.
#[derive(Clone, Default)]
pub(crate) struct Execution {
    pub runs: Runs,
    /// Whether its input never ends.
    pub reads_endless: bool,
    /// Whether it needs the origins of a batch's samples.
    pub wants_members: bool,
    /// Whether its outputs are so large or scarce that the queue at the end must stay short.
    pub wants_short_queue: bool,
    /// Whether the lanes of a process divide its buffer among them, as those of a reader do.
    pub shares_buffer: bool,
    /// What tells the size of its inputs.
    pub size_of: Option<SizeOf>,
    /// Whether it holds its inputs and gives them as they came, so that they can be weighed before it.
    pub keeps_items: bool,
}

/// What errors and statistics need to know.
#[derive(Clone, Default)]
pub(crate) struct Report {
    /// What a source calls its records, if not "record".
    pub unit: Option<&'static str>,
    /// What a mix calls its inputs.
    pub sources: Vec<Arc<str>>,
    /// The files that its dataset does not read.
    pub left_out: Vec<LeftOut>,
}

/// Where a stage does its work.
#[derive(Clone, Default)]
pub(crate) enum Runs {
    /// On the task that polls it.
    #[default]
    Inline,
    /// Likewise, and it is a user's source, which may compute or block there.
    OwnSource,
    /// It reads files. `shuffles` is what the user has said of their order.
    Reader {
        shuffles: Option<bool>,
    },
    OnWorkers(Workers),
    OnTasks(Concurrency),
    /// A parser that the next stage's workers call.
    InNextStage,
    /// It holds so many items. A worker arranges them if they are more than `inline`.
    Window {
        size: usize,
        inline: usize,
    },
    Prefetch(PrefetchDepth),
    PrefetchBytes(usize),
}

impl Runs {
    pub fn prefetches(&self) -> bool {
        matches!(self, Self::Prefetch(_) | Self::PrefetchBytes(_))
    }
}

/// A user's closure that gives an item's size. It gives `None` for a value of another type.
pub(crate) type SizeOf = Arc<dyn Fn(&dyn Any) -> Option<usize> + Send + Sync>;

/// What a stage sets for one of its inputs, apart from the whole pipeline.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pin {
    pub seed: Option<u64>,
    /// What is added to the epoch.
    pub epoch: Option<u64>,
}

/// What a stage makes of the order of its input, which decides whether readers shuffle files.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Order {
    /// It treats each item alone.
    #[default]
    Ignores,
    /// Which items it picks, pairs or groups depends on their order.
    Needs,
    Shuffles,
}

/// What is known of the number of samples in each of a stage's outputs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Sizes {
    #[default]
    AsInput,
    /// For all but the last, and those that lose a bad record.
    Fixed(usize),
    Varying,
    Unknown,
}

/// What a stage does with the fillers of `Tail::Pad`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Fillers {
    #[default]
    Keeps,
    AddsItems,
    AddsSamples,
    /// Its inputs become the samples of its outputs.
    Groups,
    /// The samples of its inputs become its outputs.
    Ungroups,
    /// It keeps track of whole items, and not of their samples.
    KeepsItems,
    Loses,
}

/// What the user and the stages upstream say of a `distribute`.
pub(crate) struct Distribution {
    pub batch: usize,
    pub lanes: Option<usize>,
    pub is_uneven: bool,
    /// Whether its input is so cheap that every rank can make all of it.
    pub is_of_indices: bool,
    /// A length that none of so many lanes exceeds in an epoch.
    pub longest: Box<dyn Fn(usize, u64) -> Length + Send + Sync>,
}

/// How a stage divides its input among the ranks.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub lanes: Option<usize>,
    /// The size of the batches that it must cut into equal shares.
    pub batch: Option<usize>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// All ranks end at one step, or never.
    Together,
    Uneven,
    Vote,
    /// Each rank decides where its own steps end.
    Apart,
    /// They would end unevenly, and the user has not said so.
    Unplanned,
}

/// Whether a stage that comes after a split keeps the ranks in step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Pace {
    /// One output for each input.
    #[default]
    Even,
    /// Likewise, but it can make a bad record of one.
    MayFail,
    /// One good output for each good input, with bad records of its own in between.
    AddsErrors,
    /// It drops bad records.
    Skips,
    /// One output for so many inputs.
    Batches(usize),
    /// It acts on the end of an input.
    Restarts,
    /// What it does depends on this rank's own items.
    Own,
}

impl StageInfo {
    /// A stage that makes one output of each input, and has no state.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A stage that checkpoints record, as `name(arguments)`.
    pub fn tagged(name: &str, arguments: impl std::fmt::Display) -> Self {
        let tag = Some(format!("{name}({arguments})"));
        Self::new(name).paced(Pace::Own).with(|it| it.saved.tag = tag)
    }

    /// A tagged stage whose output depends on the order of its input.
    pub fn ordered(name: &str, arguments: impl std::fmt::Display) -> Self {
        Self::tagged(name, arguments).with(|it| it.draws.order = Order::Needs)
    }

    /// Whether checkpoints record it under this name.
    pub fn is(&self, name: &str) -> bool {
        self.saved.tag.as_ref().is_some_and(|tag| tag.split('(').next() == Some(name))
    }

    /// The number of lanes that it splits the data into.
    pub fn lanes(&self) -> Option<usize> {
        self.ranks.split?.lanes
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn paced(self, pace: Pace) -> Self {
        self.with(|it| it.ranks.pace = pace)
    }

    pub fn runs(self, runs: Runs) -> Self {
        self.with(|it| it.execution.runs = runs)
    }

    /// It makes batches, of this size if that is fixed.
    pub fn grouping(self, size: Option<usize>) -> Self {
        self.with_fillers(Fillers::Groups)
            .with(|it| it.ranks.sizes = size.map_or(Sizes::Varying, Sizes::Fixed))
    }

    /// Its outputs are other things than its inputs, which are their samples unless it says otherwise.
    pub fn remaking(self) -> Self {
        self.with_fillers(Fillers::Groups).with(|it| it.ranks.sizes = Sizes::Unknown)
    }

    pub fn with_fillers(self, fillers: Fillers) -> Self {
        self.with(|it| it.ranks.fillers = fillers)
    }

    pub fn wanting_members(self) -> Self {
        self.with(|it| it.execution.wants_members = true)
    }

    pub fn sharing_buffer(self) -> Self {
        self.with(|it| it.execution.shares_buffer = true)
    }

    pub fn keeping_items(self) -> Self {
        self.with(|it| it.execution.keeps_items = true)
    }

    pub fn drawing(self, purpose: &'static str) -> Self {
        self.with(|it| it.draws.purpose = purpose)
    }

    /// It can change at a resume.
    pub fn changing(self, asked: impl IntoIterator<Item = What>) -> Self {
        self.with(|it| it.saved.changes = Some(asked.into_iter().collect()))
    }

    /// It holds items, and counts its outputs so that it can drop those that are left out from some place on.
    pub fn sifting(self) -> Self {
        self.with(|it| {
            it.saved.sifts = true;
            it.saved.changes.get_or_insert_default();
        })
    }

    /// Likewise, and its outputs are batches of its inputs.
    pub fn sifting_batches<T: 'static>(self) -> Self {
        let remove: RemoveSample = |batch, at| {
            batch.downcast_mut::<Vec<T>>().expect("the outputs are batches").remove(at);
        };
        self.sifting().with(|it| it.saved.remove_sample = Some(remove))
    }

    /// It rules out checkpoints, if there is a reason.
    pub fn unresumable(self, reason: impl Into<Option<&'static str>>) -> Self {
        self.with(|it| it.saved.unresumable = reason.into())
    }

    /// Keeps the first bad argument, to be reported when the pipeline is used.
    pub fn checked(mut self, check: Result<()>) -> Self {
        self.fault = self.fault.or(check.err().map(|error| error.to_string()));
        self
    }
}

/// A list for a stage's tag, which cannot use `Debug`: its output may change.
pub(crate) fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}
