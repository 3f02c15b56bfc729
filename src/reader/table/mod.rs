//! Readers of Parquet and Arrow, by rows and by whole groups of them.

mod dataset;
#[cfg(feature = "parquet")]
mod footers;
mod groups;
mod slices;

use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures::future::{ready, try_join_all};
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;

pub use self::dataset::TableRows;
use self::slices::{Slice, slicer};
use super::decode::Block;
use super::files::Files;
use super::kept::Keep;
use super::shard::{Blocks, Kind, Shard, read_files};
use super::units::{Timed, in_one_unit};
use crate::error::{ErrorKind, Result};
use crate::format::cut::Cut;
use crate::format::options::Options;
use crate::format::table::Table;
use crate::format::table::group::Group;
use crate::format::table::selection::{Request, Selection};
use crate::format::units::TimeUnits;
use crate::format::wanted::fields_of;
use crate::pipeline::Pipeline;
use crate::pipeline::build::Raw;
use crate::pipeline::plan::StageInfo;
use crate::storage::file::Listed;
use crate::stream::concurrency::{Auto, Concurrency};
use crate::stream::pool::Pool;
use crate::system::cores::cores;

/// How many rows are decoded at a time.
const ROWS: usize = 1024;
/// How many whole groups are being read at once.
const READS: usize = 4;

/// The groups of a shard that have rows after its `after`, numbered by the rows up to their end.
type FindGroups = fn(Shard) -> Blocks<Group>;

/// The rows of Parquet files, as any `serde` type or as a [`Value`](super::Value). See [`arrow`] for an
/// example, and for how columns are matched.
///
/// Only the columns that `T` names are read. When the files are shuffled, so are the row groups of each.
#[cfg(feature = "parquet")]
pub fn parquet<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    rows("parquet", files.into(), groups::of_parquet)
}

/// The row groups of Parquet files, which stay columnar. See [`arrow_tables`] for an example.
#[cfg(feature = "parquet")]
pub fn parquet_tables(files: impl Into<Files>) -> Pipeline<Table> {
    tables("parquet_tables", files.into(), groups::of_parquet)
}

/// The rows of Arrow IPC files or streams, which their first bytes tell apart, as any `serde` type
/// or as a [`Value`](super::Value). Hugging Face's `datasets` saves such streams.
///
/// Only the columns that `T` names are decoded, and they are matched by name in each file. Dates and
/// times are counts of their unit, which must be the same in all files. Hive's `key=value` folders
/// are columns too.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Row {
///     id: i64,
///     score: Option<f32>,
/// }
///
/// # let path = "tests/fixtures/data/ids.arrows";
/// let row = batchline::reader::arrow::<Row>(path).blocking().nth(1).unwrap()?;
/// assert_eq!((row.id, row.score), (1, None));
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn arrow<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    rows("arrow", files.into(), groups::of_arrow)
}

/// The record batches of Arrow IPC files or streams, which stay columnar.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::data::Record;
///
/// # let path = "tests/fixtures/data/ids.arrow";
/// let tables = batchline::reader::arrow_tables(Files::from(path).columns(["id"]));
/// let records = tables.try_par_map(Auto, |table| -> batchline::Result<Record> {
///     let features = table.matrix::<f32>(["id"])?;
///     Ok(Record::new().with("x", features).with("y", table.column::<i64>("id")?))
/// });
/// // The rows of ten groups at a time, in batches of 8.
/// let batch = records.shuffle_samples(10, 8).blocking().next().unwrap()?;
/// assert_eq!((batch["x"].len(), batch["x"].sample_shape()), (8, &[1][..]));
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn arrow_tables(files: impl Into<Files>) -> Pipeline<Table> {
    tables("arrow_tables", files.into(), groups::of_arrow)
}

/// These files, with only the columns of `T` unless the user has named some.
fn for_type<T: DeserializeOwned>(mut files: Files) -> Files {
    files.options.table.columns = files.options.table.columns.or_else(fields_of::<T>);
    files
}

fn request(file: &Listed, options: &Arc<Options>) -> Request {
    Request { options: options.clone(), partition: file.partition.clone() }
}

impl Timed for Group {
    type Schema = Selection;

    fn schema(&self) -> &Arc<Selection> {
        &self.selection
    }

    fn time_units(&self) -> TimeUnits {
        self.selection.time_units.clone()
    }
}

async fn fetch(file: &Listed, group: &Group, pool: &Arc<Pool>) -> Result<Vec<Bytes>> {
    try_join_all(group.ranges.iter().map(|range| file.read(range.clone(), pool))).await
}

/// The group as one lane reads it for itself.
///
/// One large read suits a server, and the only lane of a process. Several lanes would each hold a whole
/// group, so they read a local file by pages.
fn for_lane(group: Group, shard: &Shard) -> Group {
    let Shard { split, handle, deals, .. } = shard;
    match split.file.remote.is_none() && !deals && handle.run.copies(handle.node) > 1 {
        true => group.by_pages(|| Arc::new(split.file.reader())),
        false => group,
    }
}

fn tables(name: &'static str, files: Files, find: FindGroups) -> Pipeline<Table> {
    let found = read_files(Kind::new(name, "the group at row"), files, move |shard| {
        let slices = slicer(shard.clone());
        in_one_unit(find, shard).try_filter_map(move |block| ready(Ok(slices(block)))).boxed()
    });
    // Groups are large, so few may wait.
    let reads = Concurrency::from(READS).in_flight(READS);
    let read = found.map_on_tasks(StageInfo::new("read").sharing_buffer(), reads, Slice::read);
    let workers = Concurrency::from(Auto).in_flight(2 * cores());
    read.add_workers(
        StageInfo::new("decode").sharing_buffer(),
        workers.into(),
        |(group, bytes), _, _| Ok(group.table(bytes)?.with_partition()?),
    )
}

fn rows<T: DeserializeOwned + Send + 'static>(
    name: &'static str,
    files: Files,
    find: FindGroups,
) -> Pipeline<T> {
    let rows = read_files(Kind::new(name, "row"), for_type::<T>(files), move |shard| {
        rows_of(in_one_unit(find, shard.clone()), shard)
    });
    rows.decoded(|(table, row): (Arc<Table>, usize)| Ok(table.parse(row)?))
}

fn rows_of(groups: Blocks<Group>, shard: Shard) -> Blocks<(Arc<Table>, usize)> {
    Box::pin(try_stream! {
        for await block in groups {
            let Block { restart, records, .. } = block?;
            if records.is_empty() {
                yield Block::new(restart, Vec::new());
            }
            for Cut { number, origin, value, .. } in records {
                let bad = |number, origin, error| shard.block(restart, vec![Cut { origin, ..Cut::new(number, 0, Err(error)) }], |_| 0);
                let mut group = match value {
                    Ok(group) => for_lane(group, &shard),
                    Err(error) => {
                        yield bad(number, origin, error);
                        continue;
                    }
                };
                let before = number - group.rows as u64;
                group.own.start = group.own.start.max(shard.after.saturating_sub(before) as usize);
                if group.own.is_empty() {
                    continue;
                }
                let wants = |row: u64| !group.is_common || shard.wants(before + row + 1);
                let (mut done, end) = (group.own.start as u64, group.own.end as u64);
                let mut next = group.decoder(fetch(&shard.split.file, &group, &shard.handle.run.io).await?, Some(ROWS));
                while done < end {
                    let table;
                    (table, next) = shard.work(next, |next| next()).await?;
                    let table = match table {
                        Ok(table) => table,
                        Err(failure) if failure.kind() == ErrorKind::Environment => Err(failure)?,
                        Err(error) => {
                            let error = error.context(format_args!("rows up to {} cannot be read", origin + end - 1));
                            if wants(end - 1) {
                                yield bad(before + end, origin + done, error);
                            }
                            break;
                        }
                    };
                    let row_bytes = if shard.deals { table.row_bytes() } else { 0 };
                    // An Arrow batch comes whole.
                    for first in (0..table.len()).step_by(ROWS) {
                        let table = Arc::new(table.clone());
                        let row = |row: usize| {
                            let at = done + row as u64;
                            Cut { origin: origin + at, ..Cut::new(before + at + 1, 0, Ok((table.clone(), row))) }
                        };
                        let rows = first..table.len().min(first + ROWS);
                        let records = match group.is_common {
                            true => Vec::from_iter(rows.filter(|&row| wants(done + row as u64)).map(row)),
                            false => rows.map(row).collect(),
                        };
                        if !records.is_empty() {
                            yield shard.block(restart, records, |_| row_bytes);
                        }
                    }
                    done += table.len() as u64;
                }
            }
        }
    })
}

/// A row keeps its whole group alive, and the groups are limited upstream.
impl Raw for (Arc<Table>, usize) {
    fn bytes(&self) -> usize {
        0
    }
}

impl Keep for (Arc<Table>, usize) {
    fn copy(&self) -> Option<(Self, usize)> {
        Some((self.clone(), self.0.batch.get_array_memory_size() / self.0.len()))
    }
}
