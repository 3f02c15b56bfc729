//! How many items a pipeline gives.

use std::sync::Arc;

use crate::pipeline::ranks::Replica;

/// How many items one pass gives when no record is bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Exactly(u64),
    Unknown,
    Endless,
}

impl Length {
    pub fn known(self) -> Option<u64> {
        if let Self::Exactly(len) = self { Some(len) } else { None }
    }

    /// Changes a known length. One that overflows becomes unknown.
    pub fn map(self, f: impl FnOnce(u64) -> Option<u64>) -> Self {
        self.known().map_or(self, |len| f(len).map_or(Self::Unknown, Self::Exactly))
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
    /// The lanes that the run gives `distribute`.
    pub distributed: usize,
    /// The epoch of the whole pipeline.
    pub epoch: u64,
}

impl Share {
    pub const WHOLE: Self = Self { replica: Replica::ALONE, lanes: 1, distributed: 1, epoch: 0 };

    /// Each lane's part of a source's length, which is only known if all have the same.
    pub fn of(self, length: Length) -> Length {
        let lanes = self.lanes as u64;
        length.map(|len| len.checked_div(lanes).filter(|part| part * lanes == len))
    }
}

pub(crate) type LengthOf = Arc<dyn Fn(Share) -> Length + Send + Sync>;
