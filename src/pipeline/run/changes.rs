//! A stage's changes, as one opening of it sees them.

use std::cmp::Ordering;

use super::handle::{StageHandle, Start};
use crate::pipeline::checkpoint::{Change, Place, What};

/// Values that each hold from some count of the stage's own on, in the order in which they were asked for.
#[derive(Clone)]
pub(crate) struct Changes<V>(pub Vec<(u64, V)>);

impl<V> Changes<V> {
    /// The one that holds at `count`, with the count at which it began.
    #[inline]
    pub fn at(&self, count: u64) -> Option<&(u64, V)> {
        self.0.iter().rfind(|(from, _)| *from <= count)
    }

    /// Those that begin after `count`, in this opening.
    pub fn after(&self, count: u64) -> impl Iterator<Item = &(u64, V)> {
        self.0.iter().filter(move |(from, _)| count < *from && *from < u64::MAX)
    }
}

impl StageHandle {
    /// All that this stage has had, and is still to have in a replay.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.run.changes.iter().filter(|change| Some(&change.key) == self.node().key.as_ref())
    }
}

impl Start {
    /// What `value` makes of each change of this stage that it knows.
    pub fn changes<V>(&self, mut value: impl FnMut(&What) -> Option<V>) -> Changes<V> {
        let known = |change: &Change| Some((self.beginning_of(change), value(&change.what)?));
        Changes(self.handle.changes().filter_map(known).collect())
    }

    /// It is 0 for a change that began before this opening, and `u64::MAX` for one that begins after it.
    fn beginning_of(&self, change: &Change) -> u64 {
        let run = &self.handle.run;
        let lane =
            if self.handle.node().is_after_split { run.replica.rank() } else { self.lane.index };
        let Place(epoch, count) = change.places.get(&lane).copied().unwrap_or(Place(self.epoch, 0));
        match change.epoch.cmp(&run.epoch).then(epoch.cmp(&self.epoch)) {
            // A filler is taken from the start of the data, and must not be what was left out since.
            _ if self.is_for_fillers => 0,
            Ordering::Less => 0,
            Ordering::Equal => count,
            Ordering::Greater => u64::MAX,
        }
    }
}
