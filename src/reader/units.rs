//! Checking the units of times in a stream of files.
//!
//! A column is compared with the first file of the listing that has it. That is the same file for
//! every lane, order and resume, and the files after it need not be opened.

use std::sync::Arc;

use async_stream::try_stream;
use futures::TryStreamExt;

use super::files::Shards;
use super::shard::{Blocks, Shard};
use super::split::Split;
use crate::error::{ErrorKind, Result};
use crate::format::units::TimeUnits;

/// A record whose columns may hold times.
pub(super) trait Timed: Send + 'static {
    type Schema: Send + Sync;

    /// Records that share it have the same units.
    fn schema(&self) -> &Arc<Self::Schema>;

    fn time_units(&self) -> TimeUnits;
}

type Open<R> = fn(Shard) -> Blocks<R>;

/// The blocks of `open`, with a failure in place of the first record whose units differ from the listing's.
pub(super) fn in_one_unit<R: Timed>(open: Open<R>, shard: Shard) -> Blocks<R> {
    Box::pin(try_stream! {
        let mut last = None::<Arc<R::Schema>>;
        for await block in open(shard.clone()) {
            let mut block = block?;
            for cut in &mut block.records {
                let is_new = |record: &&R| !last.as_ref().is_some_and(|last| Arc::ptr_eq(last, record.schema()));
                let new = cut.value.as_ref().ok().filter(is_new);
                let Some((schema, units)) = new.map(|record| (record.schema().clone(), record.time_units())) else { continue };
                last = Some(schema);
                if let Err(refusal) = compare(&units, open, &shard).await {
                    cut.value = Err(refusal);
                }
            }
            yield block;
        }
    })
}

async fn compare<R: Timed>(units: &TimeUnits, open: Open<R>, shard: &Shard) -> Result<()> {
    if units.is_empty() {
        return Ok(());
    }
    let listed = shard.handle.listed::<Shards>();
    let mut first = listed.units.lock().await;
    while !first.knows(units)
        && let Some(Split { file, portion, .. }) = listed.splits.get(first.seen)
    {
        if portion.part == 0 {
            let top = Shard { key: None, content: Arc::default(), ..shard.all_of(file) };
            // That file's own faults are reported when its turn comes.
            let _its_own = first.add(&file.path, units_at_top(open(top)).await?);
        }
        first.seen += 1;
    }
    first.check(units)
}

/// The units of the first record that is not bad. A failure to read says nothing of them.
async fn units_at_top<R: Timed>(mut blocks: Blocks<R>) -> Result<TimeUnits> {
    while let Some(block) = blocks.try_next().await? {
        for cut in block.records {
            match cut.value {
                Ok(record) => return Ok(record.time_units()),
                Err(failure) if failure.kind() == ErrorKind::Environment => return Err(failure),
                Err(_) => {}
            }
        }
    }
    Ok(TimeUnits::new())
}
