//! A buffer and a shape.

use std::ops::Range;

use super::element::{Element, ElementType, Stored, Values, typed, with_room};
use super::sparse::Sparse;
use super::volume;
use crate::error::{Error, Result};

/// A dense array in row-major order. It only carries numbers; compute on its [`values`](Self::values).
///
/// ```
/// use batchline::data::{ElementType, Tensor};
///
/// let pixels = Tensor::new([2, 2], vec![0u8, 1, 2, 255])?;
/// let floats = pixels.cast(ElementType::F32)?.reshape([4])?;
/// assert_eq!(floats.into_values::<f32>()?, [0.0, 1.0, 2.0, 255.0]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Values,
}

impl Tensor {
    /// Takes `values` with no copy.
    ///
    /// # Errors
    ///
    /// If `shape` has another number of elements.
    pub fn new<E: Element>(shape: impl Into<Vec<usize>>, values: Vec<E>) -> Result<Self> {
        Self::from(values).reshape(shape)
    }

    /// Tensors of one shape and type as one, with a new first axis.
    ///
    /// # Errors
    ///
    /// If they differ, or there is none.
    pub fn stack(tensors: &[Self]) -> Result<Self> {
        let first = tensors.first().ok_or_else(|| Error::bad("there is no tensor to stack"))?;
        let form = |tensor: &Self| format!("{} {:?}", tensor.element_type(), tensor.shape);
        let differs = |other: &&Self| {
            other.shape != first.shape || other.element_type() != first.element_type()
        };
        if let Some(other) = tensors.iter().find(differs) {
            let (first, other) = (form(first), form(other));
            return Err(Error::bad(format!("tensors of {first} and {other} cannot be stacked")));
        }
        let shape = [&[tensors.len()], first.shape()].concat();
        typed!(first.element_type(), E => {
            let mut values = with_room::<E>(volume(&shape)?)?;
            for tensor in tensors {
                values.extend_from_slice(tensor.values()?);
            }
            Ok(Self { shape, values: E::wrap(values) })
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn element_type(&self) -> ElementType {
        self.values.element_type()
    }

    /// The values, or an error if they are not of type `E`.
    pub fn values<E: Element>(&self) -> Result<&[E]> {
        self.values.get()
    }

    /// [`values`](Self::values), to be changed.
    pub fn values_mut<E: Element>(&mut self) -> Result<&mut [E]> {
        self.values.get_mut().map(Vec::as_mut_slice)
    }

    /// [`values`](Self::values) as their buffer, with no copy.
    pub fn into_values<E: Element>(mut self) -> Result<Vec<E>> {
        self.values.get_mut().map(std::mem::take)
    }

    /// The same values in another shape, or an error if it has another number of elements.
    pub fn reshape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let (shape, len) = (shape.into(), self.values.len());
        match volume(&shape)? {
            wanted if wanted == len => Ok(Self { shape, ..self }),
            wanted => Err(Error::bad(format!(
                "the shape {shape:?} needs {wanted} values, but there are {len}"
            ))),
        }
    }

    /// The values as another type. Integers cut fractions off, and floats round to the nearest.
    ///
    /// # Errors
    ///
    /// If a value is outside the range of that type.
    pub fn cast(self, to: ElementType) -> Result<Self> {
        Ok(Self { values: self.values.cast(to)?, ..self })
    }

    /// The values that are not zero, with a row for each place on the first axis.
    pub fn to_sparse(&self) -> Sparse {
        let shape = if self.shape.is_empty() { vec![1] } else { self.shape.clone() };
        let (mut offsets, mut indices) = (vec![0], Vec::new());
        let values = typed!(self.element_type(), E => {
            let mut values = Vec::<E>::new();
            self.compress(0..shape[0], &mut offsets, &mut indices, &mut values);
            E::wrap(values)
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
        let all = E::view(&self.values).expect("the caller has matched the type");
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

/// A tensor with one axis.
impl<E: Element> From<Vec<E>> for Tensor {
    fn from(values: Vec<E>) -> Self {
        Self { shape: vec![values.len()], values: E::wrap(values) }
    }
}

/// Labels or indices, as the `i64` that trainers take. Any beyond its range become its greatest.
impl From<Vec<usize>> for Tensor {
    fn from(labels: Vec<usize>) -> Self {
        Vec::from_iter(labels.into_iter().map(|label| label.try_into().unwrap_or(i64::MAX))).into()
    }
}
