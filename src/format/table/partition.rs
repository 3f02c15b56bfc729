//! The columns that a file's folders give to each of its rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, SchemaBuilder};

use super::Table;
use crate::error::{Error, Result};
use crate::format::cell::Cell;
use crate::storage::partition::PartitionColumn;

/// The value in each row. If `is_spelled`, it becomes whatever type is wanted, as a cell of CSV does.
pub(super) fn cell(column: &PartitionColumn, is_spelled: bool) -> Cell<'_> {
    match (&column.value, column.integer()) {
        (None, _) => Cell::Null,
        (Some(text), _) if is_spelled => Cell::Spelled(text),
        (Some(text), None) => Cell::Text(text.into()),
        (_, Some(integer)) => Cell::Integer(integer.into()),
    }
}

/// Text is a dictionary, so that it is not stored again for each row.
fn array(column: &PartitionColumn, rows: usize) -> ArrayRef {
    if column.is_integer {
        let same = column.integer().map(|integer| Int64Array::from_value(integer, rows));
        return Arc::new(same.unwrap_or_else(|| Int64Array::new_null(rows)));
    }
    let keys = match column.value {
        Some(_) => Int32Array::from_value(0, rows),
        None => Int32Array::new_null(rows),
    };
    Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from_iter_values(&column.value))))
}

impl Table {
    /// Adds the folders' columns to the batch, as users of whole tables need. Rows do without.
    pub(crate) fn with_partition(self) -> Result<Self> {
        if self.selection.partition.is_empty() {
            return Ok(self);
        }
        let (schema, mut arrays, rows) = self.batch.into_parts();
        let mut schema = SchemaBuilder::from(&*schema);
        for column in &self.selection.partition {
            let values = array(column, rows);
            schema.push(Field::new(&column.name, values.data_type().clone(), true));
            arrays.push(values);
        }
        let batch = RecordBatch::try_new(Arc::new(schema.finish()), arrays).map_err(Error::bad)?;
        Ok(Self { batch, selection: self.selection })
    }
}
