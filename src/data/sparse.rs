//! Compressed sparse rows.

use std::ops::Range;

use super::buffer::Buffer;
use super::element::{Element, ElementType, typed};
use super::shape::{check_offsets, volume};
use super::tensor::Tensor;
use crate::error::{Error, Result};

/// A sparse array in CSR form, with a row for each place on the first axis.
///
/// Row `r` has the entries `offsets[r]..offsets[r + 1]`. An index counts through the other axes in
/// row-major order. A row's indices may come in any order, and repeats add up, as in SciPy.
/// For `bool`, the sum is true if any repeat is.
///
/// ```
/// use batchline::data::Sparse;
///
/// let sparse = Sparse::new([2, 3], vec![0, 1, 3], vec![2, 0, 1], vec![5u8, 6, 7])?;
/// assert_eq!(sparse.to_dense()?.values::<u8>()?, [0, 0, 5, 6, 7, 0]);
/// assert_eq!(sparse.to_dense()?.to_sparse(), sparse);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    pub(crate) shape: Vec<usize>,
    pub(crate) offsets: Vec<usize>,
    pub(crate) indices: Vec<usize>,
    pub(super) values: Tensor,
}

impl Sparse {
    /// Takes the three arrays with no copy.
    ///
    /// # Errors
    ///
    /// If they do not fit each other or the shape.
    pub fn new<E: Element>(
        shape: impl Into<Vec<usize>>,
        offsets: Vec<usize>,
        indices: Vec<usize>,
        values: Vec<E>,
    ) -> Result<Self> {
        let shape = shape.into();
        let Some((&rows, sample)) = shape.split_first() else {
            return Err(Error::bad("a sparse array needs at least one axis"));
        };
        let (width, entries) = (volume(sample)?, values.len());
        check_offsets(&offsets, entries, "values")?;
        if offsets.len() - 1 != rows {
            let given = offsets.len() - 1;
            return Err(Error::bad(format!("the offsets have {given} rows, and the shape {rows}")));
        }
        if indices.len() != entries {
            let given = indices.len();
            return Err(Error::bad(format!("there are {given} indices for {entries} values")));
        }
        if let Some(index) = indices.iter().find(|&&index| index >= width) {
            return Err(Error::bad(format!("index {index} is not below the width, {width}")));
        }
        Ok(Self { shape, offsets, indices, values: values.into() })
    }

    /// The length of each axis of the dense form.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn element_type(&self) -> ElementType {
        self.values.element_type()
    }

    /// Where each row's entries start, and then where the last row's end.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// Each entry's place in its row.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// Each entry's value, or an error if they are not of type `E`.
    pub fn values<E: Element>(&self) -> Result<&[E]> {
        self.values.values()
    }

    /// The same array with its zeros written out.
    ///
    /// # Errors
    ///
    /// If it is too large for memory, or integers at one index add up to more than their type holds.
    pub fn to_dense(&self) -> Result<Tensor> {
        typed!(self.element_type(), E => {
            let mut values = Buffer::<E>::with_room(volume(&self.shape)?)?;
            self.expand(0..self.shape[0], &mut values)?;
            Ok(Tensor::from_buffer(self.shape.clone(), values))
        })
    }

    /// Appends the dense form of some rows.
    pub(super) fn expand<E: Element>(
        &self,
        rows: Range<usize>,
        dense: &mut Buffer<E>,
    ) -> Result<()> {
        let (width, values) = (volume(&self.shape[1..])?, self.values::<E>()?);
        for row in rows {
            let (start, entries) = (dense.len(), self.offsets[row]..self.offsets[row + 1]);
            dense.resize(start + width, E::default());
            for (&index, &value) in self.indices[entries.clone()].iter().zip(&values[entries]) {
                let overflow =
                    || format!("the entries at index {index} of row {row} overflow {}", E::TYPE);
                let cell = &mut dense[start + index];
                *cell = cell.plus(value).ok_or_else(|| Error::bad(overflow()))?;
            }
        }
        Ok(())
    }
}

impl Tensor {
    /// The values that are not zero, with a row for each place on the first axis.
    pub fn to_sparse(&self) -> Sparse {
        let shape = if self.shape.is_empty() { vec![1] } else { self.shape.clone() };
        let (mut offsets, mut indices) = (vec![0], Vec::new());
        let values = typed!(self.element_type(), E => {
            let mut values = Vec::<E>::new();
            self.compress(0..shape[0], &mut offsets, &mut indices, &mut values);
            values.into()
        });
        Sparse { shape, offsets, indices, values }
    }

    /// Appends some rows to the arrays of a sparse form. `E` is this tensor's element type.
    pub(super) fn compress<E: Element>(
        &self,
        rows: Range<usize>,
        offsets: &mut Vec<usize>,
        indices: &mut Vec<usize>,
        values: &mut Vec<E>,
    ) {
        let width: usize = self.shape.iter().skip(1).product();
        let all = self.values::<E>().expect("the caller has matched the type");
        for row in rows {
            for (index, &value) in all[row * width..][..width].iter().enumerate() {
                if value != E::default() {
                    indices.push(index);
                    values.push(value);
                }
            }
            offsets.push(values.len());
        }
    }
}
