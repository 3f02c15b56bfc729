//! Parquet and Arrow: tables in groups of rows.

mod buffers;
mod cells;
mod columns;
pub(crate) mod group;
pub(crate) mod ipc;
pub(crate) mod options;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod partition;
mod pickles;
pub(crate) mod selection;
mod tensors;
mod types;

use std::sync::Arc;

use arrow_array::RecordBatch;
use serde::de::DeserializeOwned;

use self::selection::Selection;
use super::cell;
use crate::error::{Error, Result, require};

/// The wanted columns of one Parquet row group or Arrow record batch, with those of Hive's
/// `key=value` folders. Clones share them.
///
/// See [`arrow_tables`](crate::reader::arrow_tables) for an example.
#[derive(Clone, derive_more::Debug)]
#[debug("Table {{ rows: {}, columns: {:?} }}", self.len(), Vec::from_iter(self.column_names()))]
pub struct Table {
    pub(crate) batch: RecordBatch,
    selection: Arc<Selection>,
}

impl Table {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much memory one row takes.
    pub(crate) fn row_bytes(&self) -> usize {
        let columns = self.batch.columns().iter();
        let sizes = columns.map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
        sizes.sum::<usize>().div_ceil(self.len().max(1))
    }

    /// The names of the columns.
    pub fn column_names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.selection.columns.iter().map(|(name, _)| &**name)
    }

    /// One row as any `serde` type.
    pub fn parse<T: DeserializeOwned>(&self, row: usize) -> Result<T> {
        require!(row < self.len(), "there is no row {row} among {}", self.len())?;
        let Selection { all, read, layouts, partition, columns, .. } = &*self.selection;
        let parse = |is_spelled| {
            let fields = columns.iter().map(|(name, at)| match at.checked_sub(read.len()) {
                None => (&**name, cells::cell(self.batch.column(*at), &layouts[*at], row)),
                Some(at) => (&**name, partition::cell(&partition[at], is_spelled)),
            });
            cell::parse(fields.collect(), || all.clone())
        };
        // A folder such as `year=2024` does not say whether it holds a number or text.
        let parsed =
            parse(false).or_else(|why| if partition.is_empty() { Err(why) } else { parse(true) });
        parsed.map_err(Error::bad)
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.batch == other.batch
    }
}
