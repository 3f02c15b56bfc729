//! The rows of Parquet and Arrow files, by index.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::Array;
use arrow_data::ArrayData;
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{for_type, request};
use crate::error::origin::Origin;
use crate::error::{BoxError, Error, Result};
use crate::format::cut::Cutter;
use crate::format::table::Table;
use crate::format::table::group::Group;
use crate::format::table::ipc::{self, Footer, StreamCutter};
use crate::format::table::selection::Request;
use crate::pipeline::dataset::{Access, Dataset};
use crate::reader::description::{Description, describe};
use crate::reader::files::Files;
use crate::reader::on_thread;
use crate::reader::spans::Spans;
use crate::reader::units::{FirstUnits, Timed};
use crate::stats::left_out::LeftOut;
use crate::storage::file::Listed;
use crate::storage::map::map_unpacked;
use crate::storage::map_check::MapCheck;
use crate::system::sync::lock;

/// The rows of Parquet or Arrow files as a [`Dataset`] of any `serde` type. Clones share its memory.
///
/// Arrow files are mapped, and must not change while they are open. A row of plain Arrow is then
/// read in place, in any order. A row of Parquet or of compressed Arrow needs its whole group
/// decoded, and only [some](Self::cache_bytes) are kept. So visit those a few groups at a time:
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::{TableRows, Value};
/// use batchline::sampler::{ShuffleWindow, Timeline};
///
/// # let path = "tests/fixtures/data/ids.arrow";
/// let rows = TableRows::<Value>::arrow(path)?;
/// assert_eq!(rows.group_sizes(), [3, 3, 3, 3]);
/// let order = Timeline::new(vec![1; rows.len()]).chunks(rows.group_sizes()).shuffle(ShuffleWindow::Chunks(2));
/// assert_eq!(order.read(rows, 4).blocking().count(), 3);
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub struct TableRows<T> {
    shared: Arc<Shared>,
    cache_bytes: usize,
    of: PhantomData<fn() -> T>,
}

struct Part {
    file: Arc<Listed>,
    file_number: usize,
    /// The addresses of the file's map, if it has one.
    mapped: Range<usize>,
    first_row: u64,
    group: Group,
    /// Once it is decoded, with its size and the time of its last use.
    table: Mutex<Option<(Table, usize, u64)>>,
}

#[derive(Default)]
struct Shared {
    parts: Spans<Part>,
    files: MapCheck,
    description: Description,
    kept: Mutex<Kept>,
}

/// The decoded groups that take memory, by the time of their last use, with their sizes.
#[derive(Default)]
struct Kept {
    by_use: BTreeMap<u64, (usize, usize)>,
    bytes: usize,
    time: u64,
}

impl<T: DeserializeOwned> TableRows<T> {
    /// Reads the footers of Parquet files, and fails if one is damaged.
    #[cfg(feature = "parquet")]
    pub fn parquet(files: impl Into<Files>) -> Result<Self> {
        use crate::format::table::parquet::{TAIL, footer_range, groups};

        Self::open(files.into(), |file, request| {
            let (mut open, size) = (None, file.size);
            let tail = file.read_here(size.checked_sub(TAIL).unwrap_or(size)..size, &mut open)?;
            let range =
                footer_range(&tail, size, &request.options).map_err(|error| file.locate(error))?;
            let found = groups(&file.read_here(range, &mut open)?, size, &request);
            let found = found.and_then(|found| {
                found.into_iter().filter(|(rows, _)| *rows > 0).map(|(_, group)| group).collect()
            });
            Ok((found.map_err(|error| file.locate(error))?, Bytes::new()))
        })
    }

    /// Maps Arrow files or streams, and fails if one is cut. One that is compressed as a whole, or is
    /// behind a URL, is first copied into the temporary folder.
    pub fn arrow(files: impl Into<Files>) -> Result<Self> {
        Self::open(files.into(), |file, request| {
            let map = map_unpacked(file)?;
            Ok((mapped_groups(&map, request).map_err(|error| file.locate(error))?, map))
        })
    }

    fn open(
        files: Files,
        find: impl Fn(&Listed, Request) -> Result<(Vec<Group>, Bytes)>,
    ) -> Result<Self> {
        let files = for_type::<T>(files);
        let (listed, options, mut shared) =
            (files.find()?, Arc::new(files.options), Shared::default());
        let mut units = FirstUnits::default();
        for (file_number, file) in listed.files.iter().enumerate() {
            let ((groups, map), file, mut first_row) =
                (find(file, request(file, &options))?, Arc::new(file.clone()), 1);
            for group in groups.into_iter().filter(|group| group.rows > 0) {
                units.add(&file.path, group.time_units()).map_err(|error| file.locate(error))?;
                let (rows, mapped) =
                    (group.rows, map.as_ptr().addr()..map.as_ptr().addr() + map.len());
                shared.parts.push(
                    rows,
                    Part {
                        file: file.clone(),
                        file_number,
                        mapped,
                        first_row,
                        group,
                        table: Mutex::default(),
                    },
                );
                first_row += rows as u64;
            }
        }
        shared.files = MapCheck::new(&listed.files);
        shared.description = describe(&listed)?.and(format_args!("{} rows", shared.parts.len()));
        Ok(Self { shared: Arc::new(shared), cache_bytes: 256 << 20, of: PhantomData })
    }
}

impl<T> TableRows<T> {
    /// Keeps up to this much of the decoded groups that were last used. The default is 256 MiB.
    #[must_use]
    pub fn cache_bytes(self, bytes: usize) -> Self {
        Self { cache_bytes: bytes, ..self }
    }

    /// The number of rows in each group.
    pub fn group_sizes(&self) -> Vec<usize> {
        self.shared.parts.parts.iter().map(|part| part.group.rows).collect()
    }
}

fn mapped_groups(map: &Bytes, request: Request) -> Result<Vec<Group>> {
    if !map.starts_with(ipc::MARK) {
        let mut cutter = Cutter::new(StreamCutter::new(request));
        cutter.input.push(map.clone());
        cutter.input.close();
        let groups = std::iter::from_fn(|| cutter.cut_kept().transpose());
        return groups.map(|cut| cut?.value).collect();
    }
    let (size, part) =
        (map.len() as u64, |range: Range<u64>| map.slice(range.start as usize..range.end as usize));
    let range = Footer::range(
        &part(size.checked_sub(ipc::TAIL).unwrap_or(size)..size),
        size,
        &request.options,
    )?;
    let Footer { mut decoder, dictionaries, batches } =
        Footer::parse(&part(range), size, &request)?;
    for (header, body) in dictionaries {
        decoder.add_dictionary(&part(header), part(body))?;
    }
    batches
        .into_iter()
        .map(|(header, body)| decoder.group(part(header), Ok(part(body)))?.1)
        .collect()
}

/// The bytes of an array that lie outside the file's map.
fn held(data: &ArrayData, mapped: &Range<usize>) -> usize {
    let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
    let copies = buffers.filter(|buffer| !mapped.contains(&buffer.as_ptr().addr()));
    copies
        .map(|buffer| buffer.len())
        .chain(data.child_data().iter().map(|child| held(child, mapped)))
        .sum()
}

impl Shared {
    /// A group, decoded by one caller while others wait for it.
    fn table(&self, at: usize, limit: usize) -> Result<Table> {
        let Part { file, mapped, group, table: slot, .. } = &self.parts.parts[at];
        let mut slot = lock(slot);
        let (table, size, used) = match slot.take() {
            Some(known) => known,
            None => {
                let mut open = None;
                let bytes =
                    group.ranges.iter().map(|range| file.read_here(range.clone(), &mut open));
                let table = group.table(bytes.collect::<Result<_>>()?)?;
                let size = table
                    .batch
                    .columns()
                    .iter()
                    .map(|column| held(&column.to_data(), mapped))
                    .sum();
                (table, size, 0)
            }
        };
        let (mut kept, mut evicted) = (lock(&self.kept), Vec::new());
        kept.time += 1;
        let now = kept.time;
        if size > 0 {
            kept.bytes += if kept.by_use.remove(&used).is_some() { 0 } else { size };
            kept.by_use.insert(now, (at, size));
        }
        while kept.bytes > limit && kept.by_use.len() > 1 {
            let (used, (oldest, size)) = kept.by_use.pop_first().expect("there are two");
            kept.bytes -= size;
            evicted.push((oldest, used));
        }
        *slot = Some((table.clone(), size, now));
        drop((kept, slot));
        for (oldest, used) in evicted {
            lock(&self.parts.parts[oldest].table).take_if(|(_, _, last)| *last == used);
        }
        Ok(table)
    }

    /// Visits each group once, whatever the order of the indices.
    fn load<T: DeserializeOwned>(
        &self,
        indices: &[usize],
        limit: usize,
    ) -> Result<Vec<Result<T, BoxError>>, BoxError> {
        let places =
            indices.iter().map(|&index| self.parts.find(index)).collect::<Result<Vec<_>, _>>()?;
        let (mut order, mut rows) = (Vec::from_iter(places.into_iter().zip(0usize..)), Vec::new());
        order.sort_unstable();
        for run in order.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let (at, _) = run[0].0;
            self.files.check(self.parts.parts[at].file_number)?;
            let table = match self.table(at, limit) {
                Err(failure) if failure.is_fatal() => return Err(failure.into()),
                table => table.map_err(|bad| bad.to_string()),
            };
            let Part { file, first_row, .. } = &self.parts.parts[at];
            rows.extend(run.iter().map(|&((_, row), place)| {
                let parsed = table
                    .as_ref()
                    .map_err(|bad| Error::bad(&**bad))
                    .and_then(|table| table.parse(row));
                (
                    place,
                    parsed.map_err(|bad| {
                        bad.at(Origin::in_file(&file.path, "row", first_row + row as u64)).into()
                    }),
                )
            }));
        }
        rows.sort_unstable_by_key(|(place, _)| *place);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }
}

impl<T: DeserializeOwned + Send + 'static> Dataset for TableRows<T> {
    type Item = T;

    fn len(&self) -> usize {
        self.shared.parts.len()
    }

    async fn get(&self, index: usize) -> Result<T, BoxError> {
        self.get_many(&[index]).await.remove(0)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<T, BoxError>> {
        let (shared, limit) = (self.shared.clone(), self.cache_bytes);
        on_thread(indices, move |indices, rows| shared.load(indices, limit).map(|all| *rows = all))
            .await
    }

    fn access(&self) -> Access {
        Access::Bulk(256)
    }

    fn identity(&self) -> String {
        self.shared.description.identity.clone()
    }

    fn left_out(&self) -> &[LeftOut] {
        &self.shared.description.left_out
    }
}

impl<T> Clone for TableRows<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), ..*self }
    }
}

impl<T> fmt::Debug for TableRows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TableRows").field(&self.shared.description.identity).finish()
    }
}
