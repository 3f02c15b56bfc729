//! Which slots of a round are one rank's.

use std::ops::Range;

use crate::pipeline::ranks::{Replica, Tail};

/// The rank's run of `size` slots. The lengths of the runs differ by at most one.
pub(super) fn run(replica: Replica, size: usize) -> Range<usize> {
    let edge = |rank: usize| (rank as u64 * size as u64 / replica.world_size() as u64) as usize;
    edge(replica.rank())..edge(replica.rank() + 1)
}

/// A rank's slots when the ranks take turns.
pub(super) struct Turns {
    replica: Replica,
    /// The slots in which every rank has had a turn.
    whole: usize,
    /// Its slot among the others, which are fewer than the ranks.
    pub last: Option<usize>,
    /// Whether that is another rank's, and is only repeated here.
    pub is_padded: bool,
    /// How many slots no rank has.
    pub dropped: usize,
}

impl Turns {
    pub fn new(replica: Replica, size: usize, tail: Tail) -> Self {
        let (rank, left) = (replica.rank(), size % replica.world_size());
        let whole = size - left;
        let last = match tail {
            Tail::Pad => rank.checked_rem(left),
            Tail::Uneven if rank < left => Some(rank),
            Tail::Drop | Tail::Uneven => None,
        };
        Self {
            replica,
            whole,
            last: last.map(|at| whole + at),
            is_padded: last.is_some_and(|at| at != rank),
            dropped: if tail == Tail::Drop { left } else { 0 },
        }
    }

    /// Leaves only the rank's own among the `items` in all the slots.
    pub fn keep<T>(&self, items: &mut Vec<T>) {
        let is_own =
            |at| if at < self.whole { self.replica.takes(at) } else { self.last == Some(at) };
        let mut slots = 0..;
        items.retain(|_| slots.next().is_some_and(is_own));
        items.shrink_to_fit();
    }
}
