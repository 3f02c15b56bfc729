//! One global order, of which ranks take parts with no communication.

#[cfg(feature = "burn")]
pub(crate) mod items;
mod lane;
mod launcher;
mod replica;
pub(crate) mod tally;
mod threads;

pub(crate) use lane::{Lane, LanesHere, MOST_LANES, check_lanes, gcd};
pub use replica::Replica;
pub use threads::ThreadVote;

/// What [`shard`](crate::Pipeline::shard) and [`deal`](crate::Pipeline::deal) do with the items
/// that are left when there are fewer than ranks.
///
/// ```
/// use batchline::prelude::*;
///
/// let last_rank = |tail| sampler::sequential(10).deal(tail).replica(Replica::new(3, 4).unwrap()).blocking().count();
/// assert_eq!([Tail::Drop, Tail::Pad, Tail::Uneven].map(last_rank), [2, 3, 2]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tail {
    /// Leaves them out, and counts them as dropped. Every rank gets the same number.
    Drop,
    /// Gives each rank that has none a repeat of one, which is marked as a
    /// [filler](crate::Origin::is_filler) and counted. Every rank gets the same number.
    Pad,
    /// Gives them to the first ranks, so that each item is seen exactly once, as evaluation needs.
    Uneven,
}

impl Tail {
    /// As a checkpoint records it.
    pub(crate) fn tag(self) -> &'static str {
        match self {
            Self::Drop => "drop",
            Self::Pad => "pad",
            Self::Uneven => "uneven",
        }
    }
}
