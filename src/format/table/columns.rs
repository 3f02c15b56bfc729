//! Columns as tensors.

use std::any::Any;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrowPrimitiveType};
use serde::Deserialize;

use super::Table;
use super::cells::{cell, encoded, list, numbers};
use super::tensors::Layout;
use crate::data::buffer::Buffer;
use crate::data::element::{Number, Numeric, typed};
use crate::data::{Element, ElementType, Record, Tensor, Value, volume};
use crate::error::{Error, Result};
use crate::format::cell::Cell;
use crate::format::names;

/// How many rows of a matrix are written at a time, so that they stay in the first cache.
const TILE: usize = 128;
const NULL: &str = "holds a null: read it by rows, into an `Option`";

impl Table {
    /// One column as a tensor of `[rows]`, with a further axis for each level of lists, and with the
    /// axes of a column of tensors.
    ///
    /// # Errors
    ///
    /// If it is missing, holds a null or anything but numbers and booleans, has lists or tensors of
    /// different shapes, or has a value that `E` cannot hold.
    pub fn column<E: Element>(&self, name: &str) -> Result<Tensor> {
        self.find(name)?.tensor::<E>()
    }

    /// All the columns. One of numbers or booleans is a tensor of its own type, shaped as by
    /// [`column`](Self::column). Any other is a list with a value for each row, and so is one that
    /// holds a null or lists of different lengths in this table.
    pub fn to_record(&self) -> Result<Record<Value>> {
        let field = |at| {
            let Column { name, array, layout, .. } = self.at(at);
            let element = layout.element_type(array.data_type());
            let tensor = element.and_then(|of| typed!(of, E => self.at(at).tensor::<E>()).ok());
            let rows = Cell::List(Box::new((0..self.len()).map(|row| cell(array, layout, row))));
            let value = tensor.map_or_else(|| Value::deserialize(rows), |it| Ok(Value::Tensor(it)));
            Ok((name, value.map_err(|why| Error::bad(format!("column \"{name}\": {why}")))?))
        };
        (0..self.selection.columns.len()).map(field).collect()
    }

    fn find(&self, name: &str) -> Result<Column<'_>> {
        names::find(name, self.column_names()).map(|at| self.at(at)).ok_or_else(|| {
            let all = Vec::from_iter(self.column_names()).join(", ");
            Error::bad(format!("there is no column \"{name}\" (the table has: {all})"))
        })
    }

    /// The column at this place among [`column_names`](Self::column_names).
    fn at(&self, place: usize) -> Column<'_> {
        let (name, at) = &self.selection.columns[place];
        let layout = self.selection.layouts.get(*at).unwrap_or(&Layout::Plain);
        Column { name, array: self.batch.column(*at), layout, shape: vec![self.len()] }
    }

    /// These columns side by side, as a row-major tensor of `[rows, features]`. A column of lists
    /// or tensors gives a feature for each of its values. It fails as [`column`](Self::column) does.
    pub fn matrix<E: Element>(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Tensor> {
        let (rows, mut columns, mut values) = (self.len(), Vec::new(), Buffer::<E>::from(vec![]));
        for name in names {
            let mut column = self.find(name.as_ref())?;
            column.append(0..rows.min(1), &mut values)?;
            columns.push((volume(&column.shape[1..])?, column));
        }
        let features = columns.iter().map(|(width, _)| width).sum();
        let mut matrix = Buffer::<E>::with_room(volume(&[rows, features])?)?;
        let arrays = Vec::from_iter(columns.iter().map(|(_, column)| column.array));
        let copy_four = match E::TYPE {
            ElementType::F64 => copy_four::<Float64Type>,
            ElementType::I32 => copy_four::<Int32Type>,
            ElementType::I64 => copy_four::<Int64Type>,
            _ => copy_four::<Float32Type>,
        };
        for first in (0..rows).step_by(TILE) {
            let (end, mut feature, mut at) = (rows.min(first + TILE), 0, 0);
            matrix.resize(end * features, E::default());
            while let Some(&mut (width, ref mut column)) = columns.get_mut(at) {
                let start = first * features + feature;
                if let Some(&four) = arrays[at..].first_chunk()
                    && copy_four(four, first..end, (&mut matrix, start, features)).is_some()
                {
                    (feature, at) = (feature + 4, at + 4);
                    continue;
                }
                let tile = matrix[start..].chunks_mut(features.max(1));
                values.resize(0, E::default());
                column.append(first..end, &mut values)?;
                match width {
                    0 => {}
                    1 => tile.zip(&*values).for_each(|(row, &value)| row[0] = value),
                    _ => tile
                        .zip(values.chunks(width))
                        .for_each(|(row, values)| row[..width].copy_from_slice(values)),
                }
                (feature, at) = (feature + width, at + 1);
            }
        }
        Ok(Tensor::from_buffer(vec![rows, features], matrix))
    }
}

/// Writes some rows of four columns with one store a row, from place `at` of the matrix on, if all
/// hold numbers of the matrix's own type and no null.
fn copy_four<T: ArrowPrimitiveType>(
    columns: [&dyn Array; 4],
    rows: Range<usize>,
    (matrix, at, features): (&mut dyn Any, usize, usize),
) -> Option<()> {
    let matrix = matrix.downcast_mut::<Buffer<T::Native>>()?;
    let [a, b, c, d] = columns.map(|column| {
        let column = column.as_primitive_opt::<T>().filter(|column| column.null_count() == 0)?;
        Some(&column.values()[rows.clone()])
    });
    let values = a?.iter().zip(b?).zip(c?.iter().zip(d?));
    for (row, ((a, b), (c, d))) in matrix[at..].chunks_mut(features).zip(values) {
        row[..4].copy_from_slice(&[*a, *b, *c, *d]);
    }
    Some(())
}

struct Column<'a> {
    name: &'a str,
    array: &'a dyn Array,
    layout: &'a Layout,
    /// The number of rows, and the axes that have been found in them.
    shape: Vec<usize>,
}

impl Column<'_> {
    fn tensor<E: Element>(mut self) -> Result<Tensor> {
        let rows = self.array.len();
        self.append::<E>(0..rows.min(1), &mut Vec::new().into())?;
        // If there is no room for rows like the first, the likely cause is that the others differ.
        let room = volume(&self.shape).and_then(Buffer::<E>::with_room);
        let mut values = room.unwrap_or_else(|_| Vec::new().into());
        self.append(0..rows, &mut values)?;
        Tensor::from_buffer(vec![values.len()], values).reshape(self.shape)
    }

    /// Appends the numbers in some rows. Their lists must fit the later axes of `shape`, or add them.
    fn append<E: Element>(&mut self, rows: Range<usize>, out: &mut Buffer<E>) -> Result<()> {
        append(self.array, self.layout, rows, 1, &mut self.shape, out)
            .map_err(|why| Error::bad(format!("column \"{}\" {why}", self.name)))
    }
}

/// A whole decimal stays exact: warehouses export their ids so.
fn decimal(spelled: &str) -> Option<Number> {
    let (whole, fraction) = spelled.split_once('.').unwrap_or((spelled, ""));
    let exact = whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'));
    exact.map(Number::Integer).or_else(|| spelled.parse().ok().map(Number::Float))
}

/// Appends the numbers in some rows, whose lists make axis number `axis` of `shape`.
fn append<E: Element>(
    array: &dyn Array,
    layout: &Layout,
    rows: Range<usize>,
    axis: usize,
    shape: &mut Vec<usize>,
    out: &mut Buffer<E>,
) -> Result<(), String> {
    let misfit = || format!("has a value that does not fit in {}", E::TYPE);
    if array.null_count() == 0 {
        numbers!(array, values => return out.extend_cast(&values[rows]).map_err(|_| misfit()), _ => {});
    }
    for row in rows {
        if array.is_null(row) {
            return Err(NULL.into());
        } else if let Some(tensor) = layout.tensor(array, row) {
            let tensor = tensor.map_err(|what| format!("holds {what}"))?;
            if shape.len() == axis {
                shape.extend(tensor.shape());
            } else if !tensor.shape().eq(shape[axis..].iter().copied()) {
                let (first, other) = (&shape[axis..], Vec::from_iter(tensor.shape()));
                return Err(format!("has tensors of the shapes {first:?} and {other:?}"));
            }
            if tensor.values.data_type().is_nested() {
                return Err("holds tensors of lists or structs, and no numbers".into());
            }
            append(tensor.values, &Layout::Plain, tensor.range.clone(), shape.len(), shape, out)?;
            tensor.reorder(out);
        } else if let Some((values, inner)) = list(array, row) {
            shape.extend((shape.len() == axis).then_some(inner.len()));
            if shape[axis] != inner.len() {
                return Err(format!("has lists of {} and of {} values", shape[axis], inner.len()));
            }
            append(values, layout.child(0), inner, axis + 1, shape, out)?;
        } else if let Some((values, layout, at)) = encoded(array, layout, row) {
            append(values, layout, at..at + 1, axis, shape, out)?;
        } else {
            let number = match cell(array, layout, row) {
                Cell::Bool(truth) => truth.widen(),
                Cell::Integer(integer) => Number::Integer(integer),
                Cell::Float(float) => Number::Float(float),
                Cell::Decimal(digits) => decimal(&digits).ok_or("holds a malformed decimal")?,
                Cell::Null => return Err(NULL.into()),
                _ => return Err(format!("holds {}, and no numbers", array.data_type())),
            };
            out.extend([E::narrow(number).ok_or_else(misfit)?]);
        }
    }
    Ok(())
}
