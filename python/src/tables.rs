//! Tables that stay in columns from the file to the batch.

use batchline::data::{ElementType, Record, Samples, Tensor, Value};
use batchline::reader::{self, Table};
use batchline::{Auto, BoxError};
use pyo3::prelude::*;

use crate::arrays::{element_type, typed};
use crate::collate::to_tensor;
use crate::errors::misuse;
use crate::item::Item;
use crate::sources::Files;
use crate::stages::Stages;

/// One column, or several side by side.
#[derive(FromPyObject)]
pub enum Columns {
    One(String),
    Several(Vec<String>),
}

fn array(
    table: &Table,
    columns: &Columns,
    element: Option<ElementType>,
    own: &mut Option<Record<Value>>,
) -> Result<Item, BoxError> {
    Ok(Item::from(match (columns, element) {
        (Columns::Several(names), _) => {
            typed!(element.unwrap_or(ElementType::F32), E => table.matrix::<E>(names))?
        }
        (Columns::One(name), Some(element)) => typed!(element, E => table.column::<E>(name))?,
        (Columns::One(name), None) => {
            if own.is_none() {
                *own = Some(table.to_record()?);
            }
            match own.as_ref().and_then(|all| all.get(name)) {
                Some(Value::Tensor(tensor)) => tensor.clone(),
                // The crate says what is wrong with the column.
                _ => table.column::<f64>(name)?,
            }
        }
    }))
}

/// Each of `arrays` is its name, its columns and its dtype. With none, each column is a field.
#[pyfunction]
pub fn read_tables(
    files: &Files,
    is_arrow: bool,
    arrays: Vec<(String, Columns, Option<String>)>,
) -> PyResult<Stages> {
    let typed = |(name, columns, dtype): (String, _, Option<String>)| {
        Ok((name, columns, dtype.as_deref().map(element_type).transpose()?))
    };
    let arrays: Vec<_> = arrays.into_iter().map(typed).collect::<PyResult<_>>()?;
    let files = files.0.clone();
    let tables = if is_arrow { reader::arrow_tables(files) } else { reader::parquet_tables(files) };
    let convert = move |table: Table| -> Result<Item, BoxError> {
        if arrays.is_empty() {
            return Ok(table.to_record()?.into());
        }
        let own = &mut None;
        let fields = arrays.iter().map(|(name, columns, element)| {
            Ok((name.into(), array(&table, columns, *element, own)?))
        });
        fields.collect::<Result<_, _>>().map(Item::Fields)
    };
    Ok(tables.try_par_map(Auto, convert).named("arrays").weigh(Item::bytes).into())
}

fn to_record(item: Item) -> Result<Record, BoxError> {
    let item = item.expanded();
    let Item::Fields(fields) = item else {
        return Err(misuse(format!(
            "each item must be a dict of arrays, and this is {}",
            item.kind()
        )));
    };
    let stream = |(name, item): (crate::item::Name, Item)| match to_tensor(&item) {
        Some(tensor) if !tensor.shape().is_empty() => {
            Ok((String::from(name), Samples::from(Tensor::clone(&tensor))))
        }
        _ => Err(misuse(format!(
            "the field {name:?} is no array of numbers: leave it out with `select`"
        ))),
    };
    fields.into_iter().map(stream).collect()
}

/// Cuts the rows of so many `records` at a time into batches of `size`.
#[pyfunction]
pub fn rebatch(
    stages: &Stages,
    records: usize,
    size: usize,
    shuffles: bool,
    drop_last: bool,
) -> Stages {
    let input = stages.native().try_map(to_record).named("columns");
    let batches = if shuffles {
        input.shuffle_samples(records, size)
    } else {
        input.batch_samples(records, size)
    };
    let batches =
        if drop_last { batches.filter(move |batch| batch.longest() == size) } else { batches };
    batches.map(Item::from).named("batches").into()
}
