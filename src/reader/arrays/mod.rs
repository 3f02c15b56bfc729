//! NPY, NPZ and IDX files, as a stream and by index.

mod npz;

use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;

use super::description::{Description, describe};
use super::files::Files;
use super::kept::Keep;
use super::shard::{Blocks, Kind, Shard, read_files};
use super::spans::Spans;
use super::units::{Timed, in_one_unit};
use crate::error::{BoxError, Result};
use crate::format::Input;
use crate::format::array::{ArrayRow, Type};
use crate::format::npy::npz::Columns;
use crate::format::npy::zip::{MARK, is_zip};
use crate::format::npy::{Array, ArrayRows, cut_short};
use crate::format::options::Options;
use crate::format::units::{FirstUnits, TimeUnits};
use crate::pipeline::Pipeline;
use crate::pipeline::dataset::{Access, Dataset};
use crate::stats::left_out::LeftOut;
use crate::storage::file::Listed;
use crate::storage::map::map_unpacked;
use crate::storage::map_check::MapCheck;

/// The rows of NPY, NPZ and IDX files, which their first bytes tell apart. A row is one place on the
/// first axis. For a full shuffle, there is [`Arrays`].
///
/// A row of an NPZ file has a field for each array, so the arrays must be equally long. If they are
/// not, name some that are with [`Files::columns`].
///
/// ```
/// use batchline::reader::arrays;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("images-idx2-ubyte");
///
/// std::fs::write(&path, [0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 6])?;
/// let last = arrays(&path).blocking().last().unwrap()?;
/// assert_eq!(last.to_tensor()?.values::<u8>()?, [4, 5, 6]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn arrays(files: impl Into<Files>) -> Pipeline<ArrayRow> {
    read_files(Kind::of::<ArrayRows>(), files.into(), |shard| in_one_unit(rows, shard))
}

fn rows(shard: Shard) -> Blocks<ArrayRow> {
    Box::pin(try_stream! {
        let file = &shard.split.file;
        let head = file.read(0..MARK.min(file.size), &shard.handle.run.io).await?;
        for await block in if is_zip(&head) { npz::streamed(shard) } else { shard.cut(|_, options| ArrayRows::new(options)) } {
            yield block?;
        }
    })
}

impl Keep for ArrayRow {
    fn copy(&self) -> Option<(Self, usize)> {
        Some((self.clone(), self.bytes()))
    }
}

impl Timed for ArrayRow {
    type Schema = Type;

    fn schema(&self) -> &Arc<Type> {
        &self.of
    }

    fn time_units(&self) -> TimeUnits {
        self.of.time_units()
    }
}

/// The rows of NPY, NPZ and IDX files as a [`Dataset`], mapped into memory. Clones share the maps.
///
/// The disk is not read until a row is decoded, so do that in a `par_map`. The files must not be cut
/// or rewritten while they are open: as with any map, that can end the process.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::Arrays;
///
/// # let path = "tests/fixtures/data/ids.npy";
/// // The numbers below 12, in the shape [12, 1].
/// let rows = sampler::sequential(vec![7]).fetch(Arrays::open(path)?, Auto).try_par_map(Auto, |row| row.to_tensor());
/// assert_eq!(rows.blocking().next().unwrap()?.values::<u8>()?, [7]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Arrays({:?})", description.identity)]
pub struct Arrays {
    /// Each with the number of its file.
    arrays: Arc<Spans<(usize, Part)>>,
    files: Arc<MapCheck>,
    description: Description,
}

/// Rows of one type, with their data.
enum Part {
    Array(Array, Bytes),
    Npz(Columns, Vec<Bytes>),
}

impl Arrays {
    /// Maps the files. One that is compressed or behind a URL is first copied into the temporary folder.
    ///
    /// # Errors
    ///
    /// If a file is missing, cut or of another format, if the arrays of an NPZ file are not equally
    /// long, or if files count one field of times in different units.
    pub fn open(files: impl Into<Files>) -> Result<Self> {
        let files = files.into();
        let (found, mut arrays, mut units) =
            (files.find()?, Spans::default(), FirstUnits::default());
        for (number, file) in found.files.iter().enumerate() {
            for part in parts(file, &files.options)? {
                let (Part::Array(Array { rows, row, .. }, _)
                | Part::Npz(Columns { rows, row, .. }, _)) = &part;
                if *rows > 0 {
                    units.add(&file.path, row.time_units()).map_err(|error| file.locate(error))?;
                    arrays.push(*rows as usize, (number, part));
                }
            }
        }
        Ok(Self {
            description: describe(&found)?.and(format_args!("{} rows", arrays.len())),
            arrays: Arc::new(arrays),
            files: Arc::new(MapCheck::new(&found.files)),
        })
    }
}

fn parts(file: &Listed, options: &Options) -> Result<Vec<Part>> {
    if is_zip(&file.head()?) {
        return npz::mapped(file, options).map(|(columns, data)| vec![Part::Npz(columns, data)]);
    }
    arrays_in(map_unpacked(file)?).map_err(|error| file.locate(error))
}

fn arrays_in(content: Bytes) -> Result<Vec<Part>> {
    let (mut input, mut arrays) = (Input::new(), Vec::new());
    input.push(content);
    while input.is_top() || !input.is_empty() {
        let array = Array::read(&mut input)?.ok_or_else(|| cut_short(None))?;
        let data = input
            .take(array.bytes as usize)
            .ok_or_else(|| cut_short(Some(array.bytes - input.len() as u64)))?;
        arrays.push(Part::Array(array, data));
    }
    Ok(arrays)
}

impl Dataset for Arrays {
    type Item = ArrayRow;

    fn len(&self) -> usize {
        self.arrays.len()
    }

    async fn get(&self, index: usize) -> Result<ArrayRow, BoxError> {
        let (at, row) = self.arrays.find(index)?;
        let (file, part) = &self.arrays.parts[at];
        self.files.check(*file)?;
        Ok(match part {
            Part::Array(array, data) => array.row(data, row),
            Part::Npz(columns, data) => columns.row(data.iter().map(|data| (data, row))),
        })
    }

    fn access(&self) -> Access {
        Access::InMemory
    }

    fn identity(&self) -> String {
        self.description.identity.clone()
    }

    fn left_out(&self) -> &[LeftOut] {
        &self.description.left_out
    }
}
