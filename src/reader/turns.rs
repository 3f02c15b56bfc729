//! The share of a lane, for readers that see all the records of a file themselves.

use super::decode::{Block, Dealing, Restart};
use super::shard::Shard;
use crate::format::cut::Cut;

impl Shard {
    /// Whether record `number` is this lane's or is to be dealt, and was not given before.
    #[inline]
    pub(super) fn wants(&self, number: u64) -> bool {
        number > self.after && (self.deals || self.split.portion.takes(number - 1))
    }

    /// A block of the records that it [wants](Self::wants), if there are any.
    #[cfg(any(feature = "npy", feature = "webdataset"))]
    pub(super) fn in_turn<R>(
        &self,
        restart: Restart,
        mut records: Vec<Cut<R>>,
        size_of: impl Fn(&R) -> usize,
    ) -> Option<Block<R>> {
        records.retain(|record| self.wants(record.number) || record.is_fatal());
        (!records.is_empty()).then(|| self.block(restart, records, size_of))
    }

    /// A block of records that it wants, which says whose they are if they are to be dealt.
    pub(super) fn block<R>(
        &self,
        restart: Restart,
        records: Vec<Cut<R>>,
        size_of: impl Fn(&R) -> usize,
    ) -> Block<R> {
        let dealing = self.deals.then(|| Dealing {
            owners: records.iter().map(|cut| self.split.portion.owner(cut.number - 1)).collect(),
            bytes: records.iter().flat_map(|cut| &cut.value).map(size_of).sum(),
            dropped: Vec::new(),
        });
        Block { restart, records, dealing }
    }
}
