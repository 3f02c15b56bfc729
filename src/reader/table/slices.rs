//! Whole groups as items, where each lane has a slice of every group.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::{fetch, for_lane};
use crate::error::Result;
use crate::format::cut::Cut;
use crate::format::table::Table;
use crate::format::table::group::Group;
use crate::reader::decode::{Block, Dealing};
use crate::reader::kept::Keep;
use crate::reader::portion::Portion;
use crate::reader::shard::Shard;
use crate::stats::counters::Counters;
use crate::storage::file::Listed;
use crate::stream::pool::Pool;

/// A lane's rows of a group, which are still to be read.
pub(super) struct Slice {
    group: Group,
    source: Arc<Source>,
    /// All of the group, if other lanes of the process want it too. It is `None` if it cannot be decoded.
    whole: Option<Arc<OnceCell<Option<Table>>>>,
}

/// What reading a file takes. It has no hold on the run, which holds the slices that wait for a lane.
struct Source {
    file: Listed,
    io: Arc<Pool>,
    cpu: Arc<Pool>,
    counters: Arc<Counters>,
}

impl Keep for Slice {}

impl Slice {
    /// The group, and the bytes that its decoder needs.
    pub async fn read(self) -> Result<(Group, Vec<Bytes>)> {
        let (Self { group, whole, .. }, Source { file, io, cpu, counters }) =
            (&self, &*self.source);
        let decode_whole = async || {
            let (group, counters) = (group.clone().with_rows(0..group.rows), counters.clone());
            let bytes = fetch(file, &group, io).await?;
            cpu.run(move || Ok(counters.work(|| group.table(bytes).ok()))).await
        };
        if let Some(whole) = whole
            && let Some(table) = whole.get_or_try_init(decode_whole).await?
        {
            return Ok((group.clone().decoded_as(table), Vec::new()));
        }
        let bytes = fetch(file, group, io).await?;
        Ok((self.group, bytes))
    }
}

/// Turns a block of one group into the slices that `shard` wants, if there are any.
pub(super) fn slicer(shard: Shard) -> impl Fn(Block<Group>) -> Option<Block<Slice>> {
    let Shard { split, handle, .. } = &shard;
    let source = Arc::new(Source {
        file: split.file.clone(),
        io: handle.run.io.clone(),
        cpu: handle.run.cpu.clone(),
        counters: handle.counters().clone(),
    });
    move |Block { restart, mut records, dealing }| {
        let Some(Cut { number, origin, end, value }) = records.pop() else {
            return Some(Block::new(restart, Vec::new()));
        };
        let group = match value {
            Ok(group) => for_lane(group, &shard),
            Err(bad) => {
                let records = vec![Cut { number, origin, end, value: Err(bad) }];
                return Some(Block { restart, records, dealing });
            }
        };
        let whole = shard.deals.then(Arc::default);
        let slice = |portion: Portion| {
            let group = match group.is_common {
                true => group.clone().with_rows(portion.slice(group.rows, number)),
                false => group.clone(),
            };
            let origin = origin + group.own.start as u64;
            let slice = (!group.own.is_empty()).then(|| Slice {
                group,
                source: source.clone(),
                whole: whole.clone(),
            })?;
            Some((portion.part as u32, Cut { number, origin, end, value: Ok(slice) }))
        };
        let (owners, records): (_, Vec<_>) = shard.portions().filter_map(slice).unzip();
        let dealing = dealing.map(|dealing| Dealing { owners, ..dealing });
        (!records.is_empty()).then_some(Block { restart, records, dealing })
    }
}
