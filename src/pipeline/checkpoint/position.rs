//! A place in a pipeline, as a tree with a node for each stage that has state.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The states of a chain of stages, the source first. A stage with further inputs holds their
/// positions in its own state. The empty position is the start.
pub(crate) type Position = Vec<State>;

/// Where one stage is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// The draws that a sampler has made, or a timeline's position in samples.
    Sampler(u64),
    /// The records that a reader has given. How it finds that place again depends on where it last resumed.
    Files {
        records: u64,
        reader: Value,
    },
    /// A user's `Source`.
    Source {
        #[serde(deserialize_with = "rising")]
        records: u64,
        position: Value,
    },
    /// A stage on the `Stage` contract, or another that makes some outputs again at a resume.
    Stage(Replay),
    /// The items that have passed `take` or `enumerate`.
    Count(#[serde(deserialize_with = "rising")] u64),
    /// The bad records that `skip_errors` has dropped.
    Skipped(#[serde(deserialize_with = "rising")] u64),
    Pass(Pass),
    Chain {
        second: bool,
    },
    /// The stages before it in the list are those of its left input.
    Zip {
        #[serde(deserialize_with = "rising")]
        pairs: u64,
        right: Position,
    },
    /// The bad records that have been given since the last whole round.
    Deal {
        errors: u64,
    },
    Mix(MixState),
    Lanes(LanesState),
    Steps(StepsState),
    /// The source of a mix in a checkpoint of format 1, which does not tell apart sources of one name.
    /// It has a position for each that it could be, with the number of tags in their scope up to its end.
    Ambiguous(Vec<(usize, Position)>),
    /// The outputs of a stage that holds items. Only the furthest position has it, which is never stored.
    #[serde(skip)]
    Given(u64),
    /// Likewise. The stage before it has been read to its end.
    #[serde(skip)]
    Ended,
}

/// The position before it in the list is that of the stage's input when it took `snapshot`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replay {
    /// Null before the first.
    pub snapshot: Value,
    /// The outputs that have been given since, and a digest of their origins if one was kept.
    #[serde(deserialize_with = "rising")]
    pub given: u64,
    pub digest: Option<u64>,
    /// The outputs before the snapshot. Only users' stages and those that hold items count them.
    #[serde(default, deserialize_with = "rising")]
    pub earlier: u64,
    /// Whether the clock chose the moment of the snapshot, so that other ranks have other ones.
    #[serde(default)]
    pub timed: bool,
}

/// The pass that `repeat` or `epochs` is in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pass {
    pub epoch: u64,
    /// The number of passes, where that decides their epochs.
    pub count: Option<u64>,
    /// Only while this pass has given no good item: how many just before it gave none.
    pub empty_passes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MixState {
    /// A digest of the phases so far.
    pub past: u64,
    pub sources: BTreeMap<String, (Given, Position)>,
}

/// What one source of a mix has given. Its position is its own, and never worked out from the weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Given {
    /// The lane's draws up to and with this source's last.
    #[serde(deserialize_with = "rising")]
    pub draws: u64,
    /// The items or tokens that it gave in the phase of that draw.
    #[serde(deserialize_with = "rising")]
    pub in_phase: u64,
    #[serde(deserialize_with = "rising")]
    pub items: u64,
    #[serde(deserialize_with = "rising")]
    pub tokens: u64,
    #[serde(deserialize_with = "rising")]
    pub passes: u64,
    pub epoch: u64,
    pub ended: bool,
    /// The lane's draws up to and with the last that it was picked for and gave a bad record.
    #[serde(default, deserialize_with = "rising", skip_serializing_if = "is_zero")]
    pub tried: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LanesState {
    /// One rank's lanes, or all after a merge. Those that are missing are at their start.
    pub lanes: BTreeMap<usize, LaneState>,
    /// The items that this rank has given.
    pub step: u64,
    /// In a world of this size, rank `r` has the lanes that leave `r + shift` over.
    pub world: usize,
    pub shift: usize,
}

/// Where `distribute` is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StepsState {
    /// One rank's lanes before step `number`, or all after a merge. Those that are missing are at their start.
    pub lanes: BTreeMap<usize, LaneState>,
    #[serde(deserialize_with = "rising")]
    pub number: u64,
    /// The slots that each lane has had in the steps so far, whether it filled them or not.
    #[serde(deserialize_with = "rising")]
    pub filled: u64,
    /// The bad records of these lanes that have been given since, with a global batch of `batch`.
    pub errors: u64,
    pub batch: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaneState {
    #[serde(deserialize_with = "rising")]
    pub taken: u64,
    pub position: Position,
}

/// Reads a count that goes on rising. No run reaches 2^63, so below that it cannot overflow.
pub(crate) fn rising<'de, D: Deserializer<'de>>(saved: D) -> Result<u64, D::Error> {
    match u64::deserialize(saved)? {
        count if count < 1 << 63 => Ok(count),
        count => Err(D::Error::custom(format!("no run reaches a count of {count}"))),
    }
}
