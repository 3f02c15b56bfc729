//! The share of a lane, for readers that see all the records of a file themselves.

use super::decode::{Block, Restart};
use super::shard::Shard;
use crate::error::Error;
use crate::format::cut::Cut;

impl Shard {
    /// A block of the records that are this lane's and were not given before, if there are any.
    pub(super) fn in_turn<R>(
        &self,
        restart: Restart,
        mut records: Vec<Cut<R>>,
    ) -> Option<Block<R>> {
        records.retain(|record| {
            let is_own = self.split.portion.takes(record.number - 1);
            (is_own && record.number > self.after)
                || record.value.as_ref().is_err_and(Error::is_fatal)
        });
        (!records.is_empty()).then_some(Block { restart, records })
    }
}
