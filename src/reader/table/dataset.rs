//! The rows of Parquet and Arrow files, by index.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::Array;
use arrow_data::ArrayData;
use bytes::Bytes;
use lru::LruCache;
use serde::de::DeserializeOwned;

use super::{for_type, request};
use crate::error::{BoxError, Error, Origin, Result};
use crate::format::cut::Cutter;
use crate::format::table::Table;
use crate::format::table::group::{Group, tail};
use crate::format::table::ipc::{self, Footer, StreamCutter};
use crate::format::table::selection::Request;
use crate::format::units::FirstUnits;
use crate::pipeline::dataset::{Access, Dataset};
use crate::reader::description::{Description, describe};
use crate::reader::files::Files;
use crate::reader::on_thread;
use crate::reader::spans::Spans;
use crate::reader::units::Timed;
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
#[derive(derive_more::Debug)]
#[debug("TableRows({:?})", shared.description.identity)]
pub struct TableRows<T> {
    shared: Arc<Shared>,
    cache_bytes: usize,
    of: PhantomData<fn() -> T>,
}

struct Part {
    file_number: usize,
    first_row: u64,
    group: Group,
    /// Locked while the group is decoded. It keeps a table that takes no memory besides the map.
    in_place: Mutex<Option<Table>>,
}

struct Shared {
    parts: Spans<Part>,
    /// Each with its map, which is empty for Parquet.
    files: Vec<(Listed, Bytes)>,
    maps: MapCheck,
    description: Description,
    kept: Mutex<Kept>,
}

/// The decoded groups that take memory, with their sizes, and the sum of those.
type Kept = (LruCache<usize, (Table, usize)>, usize);

impl<T: DeserializeOwned> TableRows<T> {
    /// Reads the footers of Parquet files, and fails if one is damaged.
    #[cfg(feature = "parquet")]
    pub fn parquet(files: impl Into<Files>) -> Result<Self> {
        use crate::format::table::parquet::{Footer, footer_range};

        Self::open(files.into(), |file, request| {
            let (mut open, locate) = (None, |error| file.locate(error));
            let tail = file.read_here(tail(file.size), &mut open)?;
            let footer = footer_range(&tail, file.size, &request.options).map_err(locate)?;
            let footer = Footer::parse(&file.read_here(footer, &mut open)?, file.size, &request);
            let with_rows = footer
                .and_then(Footer::groups)
                .map_err(locate)?
                .into_iter()
                .filter(|(rows, _)| *rows > 0);
            let with_rows = with_rows.map(|(_, group)| group.map_err(locate));
            Ok((with_rows.collect::<Result<_>>()?, Bytes::new()))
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
        let (listed, options) = (files.find()?, Arc::new(files.options));
        let (mut parts, mut files, mut units) = (Spans::default(), vec![], FirstUnits::default());
        for (file_number, file) in listed.files.iter().enumerate() {
            let (groups, map) = find(file, request(file, &options))?;
            let mut first_row = 1;
            for group in groups.into_iter().filter(|group| group.rows > 0) {
                units.add(&file.path, group.time_units()).map_err(|error| file.locate(error))?;
                let (rows, in_place) = (group.rows, Mutex::default());
                parts.push(rows, Part { file_number, first_row, group, in_place });
                first_row += rows as u64;
            }
            files.push((file.clone(), map));
        }
        let (maps, kept) = (MapCheck::new(&listed.files), Mutex::new((LruCache::unbounded(), 0)));
        let description = describe(&listed)?.and(format_args!("{} rows", parts.len()));
        let shared = Arc::new(Shared { parts, files, maps, description, kept });
        Ok(Self { shared, cache_bytes: 256 << 20, of: PhantomData })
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
        let mut pieces = std::iter::once(Ok(map.clone()));
        let groups = std::iter::from_fn(|| cutter.next_in(&mut pieces).transpose());
        return groups.map(|cut| cut?.value).collect();
    }
    let size = map.len() as u64;
    let part = |range: Range<u64>| map.slice(range.start as usize..range.end as usize);
    let range = Footer::range(&part(tail(size)), size, &request.options)?;
    let Footer { mut decoder, dictionaries, batches } =
        Footer::parse(&part(range), size, &request)?;
    for (header, body) in dictionaries {
        decoder.add_dictionary(&part(header), part(body))?;
    }
    let group = |(header, body)| decoder.group(part(header), Ok(part(body)))?.1;
    batches.into_iter().map(group).collect()
}

/// The bytes of an array that lie outside the file's map.
fn held(data: &ArrayData, map: &[u8]) -> usize {
    let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
    let copies = buffers.filter(|buffer| !map.as_ptr_range().contains(&buffer.as_ptr()));
    let children = data.child_data().iter().map(|child| held(child, map));
    copies.map(|buffer| buffer.len()).chain(children).sum()
}

impl Shared {
    /// A group, decoded by one caller while others wait for it.
    fn table(&self, at: usize, limit: usize) -> Result<Table> {
        let Part { file_number, group, in_place, .. } = &self.parts.parts[at];
        let ((file, map), mut in_place) = (&self.files[*file_number], lock(in_place));
        let kept = || lock(&self.kept).0.get(&at).map(|(table, _)| table.clone());
        if let Some(table) = in_place.clone().or_else(kept) {
            return Ok(table);
        }
        let mut open = None;
        let bytes = group.ranges.iter().map(|range| file.read_here(range.clone(), &mut open));
        let table = group.table(bytes.collect::<Result<_>>()?)?;
        let size = table.batch.columns().iter().map(|column| held(&column.to_data(), map)).sum();
        if size == 0 {
            return Ok(in_place.insert(table).clone());
        }
        let (tables, bytes) = &mut *lock(&self.kept);
        tables.put(at, (table.clone(), size));
        *bytes += size;
        while *bytes > limit && tables.len() > 1 {
            *bytes -= tables.pop_lru().map_or(0, |(_, (_, size))| size);
        }
        Ok(table)
    }

    /// Visits each group once, whatever the order of the indices.
    fn load<T: DeserializeOwned>(
        &self,
        indices: &[usize],
        limit: usize,
    ) -> Result<Vec<Result<T, BoxError>>, BoxError> {
        let mut by_group = BTreeMap::<usize, Vec<_>>::new();
        for (place, &index) in indices.iter().enumerate() {
            let (at, row) = self.parts.find(index)?;
            by_group.entry(at).or_default().push((place, row));
        }
        let mut rows = Vec::new();
        for (at, wanted) in by_group {
            let Part { file_number, first_row, .. } = self.parts.parts[at];
            self.maps.check(file_number)?;
            let (table, path) = match self.table(at, limit) {
                Err(failure) if failure.is_fatal() => return Err(failure.into()),
                table => (table, &self.files[file_number].0.path),
            };
            for (place, row) in wanted {
                let table = table.as_ref().map_err(|bad| Error::bad(bad.to_string()));
                let locate =
                    |bad: Error| bad.at(Origin::in_file(path, "row", first_row + row as u64));
                rows.push((place, table.and_then(|table| table.parse(row)).map_err(locate)));
            }
        }
        rows.sort_unstable_by_key(|(place, _)| *place);
        Ok(rows.into_iter().map(|(_, row)| Ok(row?)).collect())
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
