//! Which columns of a file are read, and what its schema and its folders say about them.

use std::sync::Arc;

use arrow_schema::Schema;

use super::group::{most_depth, too_nested};
use super::tensors::Layout;
use super::types::{depth, time_units};
use crate::error::Result;
use crate::format::names;
use crate::format::options::Options;
use crate::format::units::TimeUnits;
use crate::storage::partition::PartitionColumn;

/// What a reader knows of a file before it opens it.
pub(crate) struct Request {
    pub options: Arc<Options>,
    /// The columns that the file's folders give to each row.
    pub partition: Arc<[PartitionColumn]>,
}

/// Which of a file's columns are read.
pub(crate) struct Selection {
    pub all: Vec<String>,
    /// Their places in the file, in order.
    pub read: Vec<usize>,
    /// Where each of `read` holds tensors.
    pub(super) layouts: Vec<Layout>,
    /// The wanted columns that come from folders.
    pub partition: Vec<PartitionColumn>,
    /// Their names as they are wanted, and their places in `read` followed by `partition`.
    pub columns: Vec<(String, usize)>,
    pub time_units: TimeUnits,
}

impl Selection {
    pub fn new(schema: &Schema, Request { options, partition }: &Request) -> Result<Arc<Self>> {
        let fields = schema.fields();
        let mut all: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
        let is_in_file = |name: &str| all.iter().any(|own| names::is_alike(own, name));
        let partition = Vec::from_iter(partition.iter().filter(|folder| !is_in_file(&folder.name)));
        all.extend(partition.iter().map(|folder| folder.name.clone()));
        let mut columns = match options.table.select(&all) {
            // An empty table is often saved with no columns.
            Err(_) if fields.is_empty() => Vec::new(),
            found => found?,
        };

        let mut read: Vec<usize> = columns.iter().map(|(_, at)| *at).collect();
        read.sort_unstable();
        let mut units = Vec::new();
        for (name, at) in &mut columns {
            if let Some(field) = fields.get(*at) {
                if depth(field.data_type()) >= most_depth(options) {
                    return Err(too_nested(options));
                }
                time_units(name, field.data_type(), &mut units);
            }
            *at = read.partition_point(|other| other < at);
        }
        let in_folders = read.split_off(read.partition_point(|&at| at < fields.len()));
        Ok(Arc::new(Self {
            layouts: read.iter().map(|&at| Layout::of(&fields[at])).collect(),
            partition: in_folders.iter().map(|at| partition[at - fields.len()].clone()).collect(),
            time_units: units,
            all,
            read,
            columns,
        }))
    }
}
