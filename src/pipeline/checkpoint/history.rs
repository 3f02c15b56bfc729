//! The changes that a run has had at its resumes, and where the next one could begin.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Something that a run did otherwise from some step on, as [`Checkpoint::changes`](crate::Checkpoint::changes)
/// lists it. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// The stage, as the pass `changes` knows it, and its name.
    pub(crate) key: String,
    pub(crate) stage: String,
    pub(crate) what: What,
    pub(crate) epoch: u64,
    pub(crate) step: u64,
    /// Where in that epoch it begins in each lane. In those that are missing, that is the start.
    pub(crate) places: BTreeMap<usize, Place>,
}

impl Change {
    /// The epoch of the checkpoint at which it was made.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The [number](crate::Step::number) of the first step after that checkpoint. With no `distribute`,
    /// it is the checkpoint's [steps](crate::Checkpoint::steps).
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The name of the stage that it changed.
    pub fn stage(&self) -> &str {
        &self.stage
    }

    pub(crate) fn is_of_batch(&self) -> bool {
        matches!(self.what, What::Batch(_))
    }

    pub(crate) fn is_sift(&self) -> bool {
        matches!(self.what, What::Sift(_))
    }

    /// Whether the two differ at most in when they were made.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.key, &self.what) == (&other.key, &other.what)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { epoch, step, stage, what, .. } = self;
        write!(f, "epoch {epoch}, step {step}, stage \"{stage}\": {what}")
    }
}

/// What a change does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum What {
    /// As text, since a float may not come back from JSON as it was.
    Weights(String),
    Width(usize),
    LeaveOut(Vec<String>),
    /// A later stage takes what the change with this number leaves out from the items that it holds.
    Sift(usize),
    /// A stage's first is the global batch that it began with.
    Batch(usize),
    /// All the steps that are skipped from then on.
    Skip(Vec<Range<u64>>),
}

impl fmt::Display for What {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weights(weights) => write!(f, "weights {weights}"),
            Self::Width(width) => write!(f, "rows of {width} tokens"),
            Self::LeaveOut(names) => write!(f, "leave out {}", names.join("; ")),
            Self::Sift(change) => write!(f, "drop what change {change} leaves out"),
            Self::Batch(size) => write!(f, "a global batch of {size}"),
            Self::Skip(ranges) if ranges.is_empty() => f.write_str("skip no steps"),
            Self::Skip(ranges) => {
                let ranges = ranges.iter().map(|Range { start, end }| format!("{start}..{end}"));
                write!(f, "skip steps {}", Vec::from_iter(ranges).join(", "))
            }
        }
    }
}

/// A place in one stage's work: the epoch that it was opened for, and what it has counted since.
/// A mix counts draws, a reader records, a stage that holds items outputs, and `distribute` steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place(pub u64, pub u64);

/// For each stage that can change, and each of its lanes, the first place on which nothing that was
/// delivered depends. It is `None` where a checkpoint of an earlier release has left that unknown.
pub(crate) type Reach = BTreeMap<String, BTreeMap<usize, Option<Place>>>;

/// In one rank's checkpoint, it has only that rank's lanes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    pub changes: Vec<Change>,
    pub reach: Reach,
    /// Whether the run began with a release in which packers and windows did not count their outputs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_late: bool,
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The changes that a program has asked for, without the global batch that each `distribute` began with.
    pub fn listed(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().enumerate().filter_map(move |(at, change)| {
            let mut before = self.changes[..at].iter().filter(|it| it.key == change.key);
            let is_first_batch = change.is_of_batch() && !before.any(Change::is_of_batch);
            (!is_first_batch && !change.is_sift()).then_some(change)
        })
    }

    /// Whether it begins with the changes of `other`.
    pub fn extends(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.changes, &other.changes);
        ours.len() >= theirs.len() && ours.iter().zip(theirs).all(|(one, other)| one.is_like(other))
    }

    /// Adds the lanes of another rank, which has the same changes. Where two ranks share a lane and differ,
    /// the data of one had ended earlier, and the other is right.
    pub fn add(&mut self, other: Self) {
        for (ours, theirs) in self.changes.iter_mut().zip(other.changes) {
            ours.step = ours.step.max(theirs.step);
            add_lanes(&mut ours.places, theirs.places);
        }
        for (key, theirs) in other.reach {
            add_lanes(self.reach.entry(key).or_default(), theirs);
        }
        self.counts_late |= other.counts_late;
    }
}

fn add_lanes<P: Ord + Copy>(ours: &mut BTreeMap<usize, P>, theirs: BTreeMap<usize, P>) {
    for (lane, place) in theirs {
        ours.entry(lane).and_modify(|own| *own = place.max(*own)).or_insert(place);
    }
}
