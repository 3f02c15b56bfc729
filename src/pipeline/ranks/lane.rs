//! Which part of a source's data belongs to a lane.

use std::collections::BTreeSet;

use crate::error::{Result, positive, require};

pub(crate) const MOST_LANES: usize = 1 << 16;

pub(crate) fn check_lanes(count: usize) -> Result<()> {
    positive("the number of lanes", count)?;
    require!(count <= MOST_LANES, "there are {count} lanes, but the most is {MOST_LANES}")
}

/// One of `count` openings of the stages before a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub index: usize,
    pub count: usize,
}

impl Lane {
    /// Outside any lanes.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The first of an epoch's `splits` that is this lane's; so is every `count`th after it.
    ///
    /// The dealing goes on from where the last epoch stopped, so that no lane always has one split
    /// fewer and repeats its data sooner. When it comes round to the first lane it moves on by
    /// one, so that within `count` epochs each lane has had each place, whatever the splits' sizes.
    pub fn first_of(self, splits: usize, epoch: u64) -> usize {
        let (splits, epoch, count) = (splits as u128, u128::from(epoch), self.count as u128);
        let period = count / gcd(splits, count);
        let dealt = (epoch * splits % count + epoch / period) % count;
        ((self.index as u128 + count - dealt) % count) as usize
    }

    /// Its number among the equal stretches of an epoch's data. Each pass gives it the one before,
    /// which evens out what their sizes do not tell.
    #[inline]
    pub fn stretch(self, epoch: u64) -> usize {
        (self.index + self.count - (epoch % self.count as u64) as usize) % self.count
    }

    /// Whether record number `record` is this lane's, in a sequence whose length is not known.
    #[inline]
    pub fn takes(self, record: u64, epoch: u64) -> bool {
        self.count == 1 || record.wrapping_add(epoch) % self.count as u64 == self.index as u64
    }
}

/// The lanes that one process runs: `count` of them, `step` apart.
#[derive(Clone, Copy)]
pub(crate) struct LanesHere {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

impl LanesHere {
    /// For a lane that is opened by itself.
    pub const NONE: Self = Self { first: 0, step: 1, count: 0 };

    /// Those from the lowest of `indices` to the highest.
    pub fn around(indices: &BTreeSet<usize>) -> Self {
        let ends = indices.first().zip(indices.last());
        ends.map_or(Self::NONE, |(&first, last)| Self { first, step: 1, count: last + 1 - first })
    }

    pub fn has(self, index: usize) -> bool {
        let after = index.checked_sub(self.first);
        after.is_some_and(|after| after % self.step == 0 && after / self.step < self.count)
    }
}

pub(crate) fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_has_each_place_once_in_as_many_epochs() {
        for (count, splits) in (1..13).flat_map(|count| (0..30).map(move |splits| (count, splits)))
        {
            let first = |index, epoch| Lane { index, count }.first_of(splits, epoch as u64);
            for fixed in 0..count {
                let mut by_lane = Vec::from_iter((0..count).map(|index| first(index, fixed)));
                let mut by_epoch = Vec::from_iter((0..count).map(|epoch| first(fixed, epoch)));
                by_lane.sort();
                by_epoch.sort();
                assert_eq!([by_lane, by_epoch], [(); 2].map(|()| Vec::from_iter(0..count)));
            }
        }
    }
}
