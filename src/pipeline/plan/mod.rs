//! A pipeline's definition: what its stages are, and how to open them.

pub(crate) mod draws;
pub(crate) mod fillers;
pub(crate) mod sharing;

use std::any::Any;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::error::{Error, Result, catch_panic};
use crate::pipeline::operators::parse::Unparsed;
use crate::pipeline::plan::draws::Pin;
use crate::pipeline::plan::fillers::OriginAccess;
use crate::pipeline::plan::sharing::{Pace, Split};
use crate::pipeline::ranks::Replica;
use crate::pipeline::run::handle::{StageHandle, Start};
use crate::pipeline::run::mark::Marked;
use crate::pipeline::run::metered::Metered;
use crate::pipeline::run::weights::{Scale, Weighing};
use crate::stats::left_out::LeftOut;
use crate::stream::flow::{BoxFlow, Flow};

/// How many items one pass gives when no record is bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Exactly(u64),
    Unknown,
    Endless,
}

impl Length {
    /// Changes a known length. One that overflows becomes unknown.
    pub fn map(self, f: impl FnOnce(u64) -> Option<u64>) -> Self {
        match self {
            Self::Exactly(len) => f(len).map_or(Self::Unknown, Self::Exactly),
            other => other,
        }
    }

    /// The length after a stage that gives any number of outputs for its inputs.
    pub fn unknown(self) -> Self {
        self.map(|_| None)
    }

    pub fn min(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exactly(a), Self::Exactly(b)) => Self::Exactly(a.min(b)),
            (Self::Endless, other) | (other, Self::Endless) => other,
            _ => Self::Unknown,
        }
    }
}

/// The part of the data that a length is wanted for.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub replica: Replica,
    /// How many lanes the stage is inside.
    pub lanes: usize,
}

impl Share {
    pub const WHOLE: Self = Self { replica: Replica::ALONE, lanes: 1 };

    /// Each lane's part of a source's length, which is only known if all have the same.
    pub fn of(self, length: Length) -> Length {
        length.map(|len| {
            len.checked_div(self.lanes as u64).filter(|part| part * self.lanes as u64 == len)
        })
    }
}

pub(crate) type LengthOf = Arc<dyn Fn(Share) -> Length + Send + Sync>;

/// What a stage makes of the order of its input, which decides whether readers shuffle files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// It treats each item alone.
    Ignores,
    /// Which items it picks, pairs or groups depends on their order.
    Needs,
    Shuffles,
}

/// What is known of the number of samples in each of a stage's outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sizes {
    AsInput,
    /// For all but the last, and those that lose a bad record.
    Fixed(usize),
    Varying,
    Unknown,
}

/// What a stage does with the fillers of `Tail::Pad`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fillers {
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

/// What a source learns about its data before the first item.
pub(crate) struct Listing {
    /// Stored in checkpoints, and shown to users when it differs.
    pub identity: String,
    /// By the `shard` of a trace: a file, and the byte from which its records are counted.
    pub files: Vec<(Arc<str>, u64)>,
    /// For the source itself.
    pub details: Box<dyn Any + Send + Sync>,
}

/// It is also told the identity in the checkpoint, if the run resumes.
pub(crate) type List =
    Arc<dyn Fn(StageHandle, Option<String>) -> BoxFuture<'static, Result<Listing>> + Send + Sync>;

/// All that is known of a stage without opening it.
#[derive(Clone)]
pub(crate) struct Description {
    pub name: Arc<str>,
    /// What a checkpoint must match. Stages that leave positions as they are have none.
    pub tag: Option<String>,
    /// What is wrong with its arguments.
    pub fault: Option<String>,
    /// Why it rules out checkpoints.
    pub unresumable: Option<&'static str>,
    pub order: Order,
    pub split: Option<Split>,
    pub pace: Pace,
    /// Whether each lane opens its inputs whole, and takes a part of its outputs.
    pub opens_whole: bool,
    /// Whether its input never ends.
    pub reads_endless: bool,
    /// Whether it is a user's source, which works on the task that polls it.
    pub is_own_source: bool,
    /// Whether it needs the origins of a batch's samples.
    pub wants_members: bool,
    /// It is there if it puts origins into its items.
    pub origins: Option<OriginAccess>,
    /// Whether it adds fillers, and cannot mark them in origins that were made before it.
    pub hides_fillers: bool,
    pub fillers: Fillers,
    /// The names under which mixes know it, the outermost first.
    pub scope: String,
    /// What a mix calls its inputs.
    pub sources: Vec<Arc<str>>,
    /// What it draws random numbers for.
    pub purpose: &'static str,
    /// A seed and a purpose of its own, with which no other stage changes its draws.
    pub seed: Option<(u64, &'static str)>,
    /// For each of its inputs, if it sets anything for them.
    pub pins: Vec<Pin>,
    /// The CPU workers that it asks for by number.
    pub workers: usize,
    /// Whether it reads ahead on a task.
    pub prefetches: bool,
    /// Whether it has a limit in bytes, so that items may be large.
    pub weighs: bool,
    pub is_on_device: bool,
    /// What tells the size of its inputs.
    pub scale: Option<Scale>,
    /// Whether it holds its inputs and gives them as they came, so that they can be weighed before it.
    pub keeps_items: bool,
    pub sizes: Sizes,
    /// What a source calls its records.
    pub unit: &'static str,
    pub list: Option<List>,
    /// The files that its dataset does not read.
    pub left_out: Vec<LeftOut>,
    /// How far back in the plan each of its inputs is.
    pub inputs: Vec<usize>,
    /// The number of stages from the first that feeds it up to itself.
    pub span: usize,
}

impl Description {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            tag: None,
            fault: None,
            unresumable: None,
            order: Order::Ignores,
            split: None,
            pace: Pace::Even,
            opens_whole: false,
            reads_endless: false,
            is_own_source: false,
            wants_members: false,
            origins: None,
            hides_fillers: false,
            fillers: Fillers::Keeps,
            scope: String::new(),
            sources: Vec::new(),
            purpose: "",
            seed: None,
            pins: Vec::new(),
            workers: 0,
            prefetches: false,
            weighs: false,
            is_on_device: false,
            scale: None,
            keeps_items: false,
            sizes: Sizes::AsInput,
            unit: "record",
            list: None,
            left_out: Vec::new(),
            inputs: Vec::new(),
            span: 1,
        }
    }

    /// A stage that checkpoints record, as `name(arguments)`.
    pub fn tagged(name: &str, arguments: impl std::fmt::Display) -> Self {
        Self { tag: Some(format!("{name}({arguments})")), pace: Pace::Own, ..Self::new(name) }
    }

    /// A tagged stage whose output depends on the order of its input.
    pub fn ordered(name: &str, arguments: impl std::fmt::Display) -> Self {
        Self { order: Order::Needs, ..Self::tagged(name, arguments) }
    }

    pub fn paced(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    /// It makes batches, of this size if that is fixed.
    pub fn grouping(self, size: Option<usize>) -> Self {
        Self { sizes: size.map_or(Sizes::Varying, Sizes::Fixed), fillers: Fillers::Groups, ..self }
    }

    /// Its outputs are other things than its inputs, which are their samples unless it says otherwise.
    pub fn remaking(self) -> Self {
        Self { sizes: Sizes::Unknown, fillers: Fillers::Groups, ..self }
    }

    pub fn with_fillers(self, fillers: Fillers) -> Self {
        Self { fillers, ..self }
    }

    pub fn drawing(self, purpose: &'static str) -> Self {
        Self { purpose, ..self }
    }

    /// Keeps the first bad argument, to be reported when the pipeline is used.
    pub fn checked(mut self, check: Result<()>) -> Self {
        self.fault = self.fault.or(check.err().map(|error| error.to_string()));
        self
    }
}

type OpenFn<T> = dyn Fn(Start) -> Result<BoxFlow<Marked<T>>> + Send + Sync;

/// Opens a stage, and through it all that is upstream.
pub(crate) struct Opener<T>(Arc<OpenFn<T>>);

impl<T> Clone for Opener<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Opener<T> {
    pub fn new<F>(open: impl Fn(Start) -> Result<F> + Send + Sync + 'static) -> Self
    where
        F: Flow<Item = Marked<T>> + Send + 'static,
    {
        Self(Arc::new(move |start| {
            let handle = start.handle.clone();
            let opened = catch_panic(|| open(start)).flatten();
            let flow = opened.map_err(|error: Error| error.in_stage(handle.name()))?;
            if handle.has_scale() {
                let weighing = Weighing { flow: Box::new(flow), handle: handle.clone() };
                return Ok(Box::new(Metered::new(weighing, handle)));
            }
            Ok(Box::new(Metered::new(flow, handle)))
        }))
    }

    pub fn open(&self, start: Start) -> Result<BoxFlow<Marked<T>>> {
        (self.0)(start)
    }
}

pub(crate) struct Plan<T> {
    /// Each after its inputs.
    pub stages: Vec<Description>,
    pub length: LengthOf,
    /// The number of samples in the last batch, if the last stage makes batches of a fixed size.
    pub last_batch: Option<LengthOf>,
    pub opener: Opener<T>,
    pub unparsed: Option<Arc<Unparsed<T>>>,
}

impl<T> Clone for Plan<T> {
    fn clone(&self) -> Self {
        Self {
            stages: self.stages.clone(),
            length: self.length.clone(),
            last_batch: self.last_batch.clone(),
            opener: self.opener.clone(),
            unparsed: self.unparsed.clone(),
        }
    }
}

impl<T> Plan<T> {
    pub fn new(stages: Vec<Description>, length: LengthOf, opener: Opener<T>) -> Self {
        Self { stages, length, last_batch: None, opener, unparsed: None }
    }
}

/// A list for a stage's tag, which cannot use `Debug`: its output may change.
pub(crate) fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}
