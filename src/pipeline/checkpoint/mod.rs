//! Checkpoints: what they hold, how they are stored, and how those of several ranks add up.

pub(crate) mod folder;
mod format_1;
mod history;
pub(crate) mod identity;
mod merge;
mod position;
mod snapshot;
mod stored;

pub use history::Change;
pub(crate) use history::{History, Place, Reach, What};
pub(crate) use position::{
    Given, LaneState, LanesState, MixState, Pass, Position, Replay, State, StepsState, rising,
};
pub(crate) use snapshot::{from_value, is_small, misfit, to_value};
pub use stored::Checkpoint;
pub(crate) use stored::{Content, Distributed, ORDER, Part, Scoped, Sharing};
