//! Columns as tensors.

use arrow_array::Array;
use arrow_array::cast::AsArray;

use super::Table;
use super::cells::{cell, list, numbers};
use crate::data::element::{Number, Stored, with_room};
use crate::data::{Element, Tensor, volume};
use crate::error::{Error, Result};
use crate::format::cell::Cell;
use crate::format::names;

/// How many rows of a matrix are written at a time, so that they stay in the first cache.
const TILE: usize = 128;

impl Table {
    /// One column as a tensor of `[rows]`, with a further axis for each level of lists.
    ///
    /// # Errors
    ///
    /// If it is missing, holds a null or anything but numbers and booleans, has lists of different
    /// lengths, or has a value that `E` cannot hold.
    pub fn column<E: Element>(&self, name: &str) -> Result<Tensor> {
        let Some(at) = names::find(name, self.columns()) else {
            let read = Vec::from_iter(self.columns()).join(", ");
            return Err(Error::bad(format!(
                "there is no column \"{name}\" (the table has: {read})"
            )));
        };
        let (mut shape, mut values) = (vec![self.rows()], Vec::<E>::new());
        let array = self.batch.column(self.selection.columns[at].1);
        let filled = append(array, 0..array.len(), 1, &mut shape, &mut values);
        filled.map_err(|why| Error::bad(format!("column \"{name}\" {why}")))?;
        Tensor::new(shape, values)
    }

    /// These columns side by side, as a row-major tensor of `[rows, features]`. A column of lists
    /// gives a feature for each of its values. It fails as [`column`](Self::column) does.
    pub fn matrix<E: Element>(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Tensor> {
        let columns: Vec<Tensor> =
            names.into_iter().map(|name| self.column::<E>(name.as_ref())).collect::<Result<_>>()?;
        let columns =
            columns.iter().map(|column| Ok((column.values::<E>()?, volume(&column.shape()[1..])?)));
        let columns: Vec<(&[E], usize)> = columns.collect::<Result<_>>()?;
        let (rows, features) = (self.rows(), columns.iter().map(|(_, width)| width).sum());
        let mut matrix = with_room(volume(&[rows, features])?)?;
        for first in (0..rows).step_by(TILE) {
            let (count, mut feature) = (TILE.min(rows - first), 0);
            matrix.resize((first + count) * features, E::default());
            for &(values, width) in columns.iter().filter(|(_, width)| *width > 0) {
                let (tile, values) = (
                    matrix[first * features + feature..].chunks_mut(features),
                    &values[first * width..],
                );
                match width {
                    1 => tile.zip(values).for_each(|(row, &value)| row[0] = value),
                    _ => tile
                        .zip(values.chunks(width))
                        .for_each(|(row, values)| row[..width].copy_from_slice(values)),
                }
                feature += width;
            }
        }
        Tensor::new([rows, features], matrix)
    }
}

/// A whole decimal stays exact: warehouses export their ids so.
fn decimal(spelled: &str) -> Option<Number> {
    let (whole, fraction) = spelled.split_once('.').unwrap_or((spelled, ""));
    let exact = whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'));
    exact.map(Number::Whole).or_else(|| spelled.parse().ok().map(Number::Real))
}

/// Appends the numbers in some rows, whose lists make axis number `axis` of `shape`.
fn append<E: Element>(
    array: &dyn Array,
    rows: std::ops::Range<usize>,
    axis: usize,
    shape: &mut Vec<usize>,
    out: &mut Vec<E>,
) -> Result<(), String> {
    let narrow = |number: Number| {
        E::narrow(number).ok_or_else(|| format!("has a value that does not fit in {}", E::TYPE))
    };
    if array.null_count() == 0 {
        numbers!(array, values => {
            // Two loops with no early exit in the second, which can then be vectorised.
            values[rows.clone()].iter().try_for_each(|value| narrow(value.widen()).map(drop))?;
            out.extend(values[rows].iter().map(|value| E::narrow(value.widen()).unwrap_or_default()));
            return Ok(());
        }, _ => {});
    }
    for row in rows {
        if let Some((values, inner)) = list(array, row).filter(|_| array.is_valid(row)) {
            shape.extend((shape.len() == axis).then_some(inner.len()));
            if shape[axis] != inner.len() {
                return Err(format!("has lists of {} and of {} values", shape[axis], inner.len()));
            }
            append(values, inner, axis + 1, shape, out)?;
            continue;
        }
        out.push(narrow(match cell(array, row) {
            Cell::Bool(truth) => Number::Whole(truth.into()),
            Cell::Whole(whole) => Number::Whole(whole),
            Cell::Real(real) => Number::Real(real),
            Cell::Spelled(spelled) => decimal(&spelled).ok_or("holds a malformed decimal")?,
            Cell::Null => return Err("holds a null: read it by rows, into an `Option`".into()),
            _ => return Err(format!("holds {}, and no numbers", array.data_type())),
        })?);
    }
    Ok(())
}
