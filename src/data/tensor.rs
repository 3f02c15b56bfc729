//! A buffer and a shape.

use std::any::Any;
use std::fmt::{self, Debug};
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::buffer::{ALIGNMENT, Buffer};
use super::element::{Element, ElementType, typed};
use super::shape::volume;
use crate::error::{Error, Result};

/// A dense array in row-major order. It only carries numbers; compute on its [`values`](Self::values).
///
/// Clones and [slices](Self::slice) share the values, until one of them is changed. The tensors that
/// this crate fills start at a multiple of 64 bytes; [`into_aligned`](Self::into_aligned) has the details.
///
/// ```
/// use batchline::data::{ElementType, Tensor};
///
/// let pixels = Tensor::new([2, 2], vec![0u8, 1, 2, 255])?;
/// let floats = pixels.cast(ElementType::F32)?.reshape([4])?;
/// assert_eq!(floats.into_values::<f32>()?, [0.0, 1.0, 2.0, 255.0]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(super) shape: Vec<usize>,
    element: ElementType,
    /// A `Buffer` of that type, and which of its values are this tensor's.
    buffer: Arc<dyn Any + Send + Sync + RefUnwindSafe>,
    pub(super) range: Range<usize>,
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

    /// A tensor with `value` everywhere, to be written through [`values_mut`](Self::values_mut). It is aligned,
    /// and takes the memory of a batch that was dropped.
    ///
    /// # Errors
    ///
    /// If there is no room for it.
    pub fn full<E: Element>(shape: impl Into<Vec<usize>>, value: E) -> Result<Self> {
        let shape = shape.into();
        let len = volume(&shape)?;
        let mut values = Buffer::with_room(len)?;
        values.resize(len, value);
        Ok(Self::from_buffer(shape, values))
    }

    /// The caller has filled the buffer for this shape.
    pub(crate) fn from_buffer<E: Element>(shape: Vec<usize>, values: impl Into<Buffer<E>>) -> Self {
        let buffer = values.into();
        Self { shape, element: E::TYPE, range: 0..buffer.len(), buffer: Arc::new(buffer) }
    }

    /// Tensors of one shape and type as one, with a new first axis.
    ///
    /// # Errors
    ///
    /// If they differ, or there is none.
    pub fn stack(tensors: &[Self]) -> Result<Self> {
        Self::stack_borrowed(tensors.iter())
    }

    /// [`stack`](Self::stack) for tensors that do not lie side by side, such as one field of each sample.
    pub fn stack_borrowed<'a>(
        tensors: impl ExactSizeIterator<Item = &'a Self> + Clone,
    ) -> Result<Self> {
        let first =
            tensors.clone().next().ok_or_else(|| Error::bad("there is no tensor to stack"))?;
        let differs = |other: &&Self| other.shape != first.shape || other.element != first.element;
        if let Some(other) = tensors.clone().find(differs) {
            let [first, other] = [first, other].map(|it| format!("{} {:?}", it.element, it.shape));
            return Err(Error::bad(format!("tensors of {first} and {other} cannot be stacked")));
        }
        let shape = [&[tensors.len()], first.shape()].concat();
        typed!(first.element, E => {
            let mut values = Buffer::<E>::with_room(volume(&shape)?)?;
            for tensor in tensors {
                values.extend_from_slice(tensor.values()?);
            }
            Ok(Self::from_buffer(shape, values))
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn element_type(&self) -> ElementType {
        self.element
    }

    /// The values, or an error if they are not of type `E`.
    pub fn values<E: Element>(&self) -> Result<&[E]> {
        match (&*self.buffer as &dyn Any).downcast_ref::<Buffer<E>>() {
            Some(buffer) => Ok(&buffer[self.range.clone()]),
            None => Err(Error::bad(format!("the values are {}, not {}", self.element, E::TYPE))),
        }
    }

    /// [`values`](Self::values), to be changed. They are copied first if another tensor shares them.
    pub fn values_mut<E: Element>(&mut self) -> Result<&mut [E]> {
        if self.unique::<E>().is_none() {
            *self = self.copy::<E>()?;
        }
        let range = self.range.clone();
        Ok(&mut self.unique().expect("a new copy has one owner")[range])
    }

    fn unique<E: Element>(&mut self) -> Option<&mut Buffer<E>> {
        (Arc::get_mut(&mut self.buffer)? as &mut dyn Any).downcast_mut()
    }

    fn copy<E: Element>(&self) -> Result<Self> {
        let (values, mut copy) = (self.values::<E>()?, Buffer::with_room(self.range.len())?);
        copy.extend_from_slice(values);
        Ok(Self::from_buffer(self.shape.clone(), copy))
    }

    /// [`values`](Self::values) as a `Vec`, in the tensor's own memory unless it is a slice or is shared.
    ///
    /// A `Vec` starts where its memory does, so aligned values are moved forward by a few bytes, and
    /// the memory is not reused for a later batch. Borrowing the values avoids both.
    pub fn into_values<E: Element>(self) -> Result<Vec<E>> {
        self.into_buffer().map(Buffer::into_vec)
    }

    /// The buffer itself if these are all its values and it has no other owner, or else a plain copy.
    pub(crate) fn into_buffer<E: Element>(mut self) -> Result<Buffer<E>> {
        let len = self.range.len();
        match self.unique::<E>().filter(|buffer| buffer.len() == len) {
            Some(buffer) => Ok(std::mem::replace(buffer, Vec::new().into())),
            None => Ok(self.values()?.to_vec().into()),
        }
    }

    /// The same tensor with its values at a multiple of 64 bytes, as JAX needs them.
    ///
    /// Most are there already, and are not copied. Those that may not be are a slice, a tensor that
    /// was made of a `Vec`, and one that was made of the clone of a batch.
    pub fn into_aligned(self) -> Result<Self> {
        typed!(self.element, E => match self.values::<E>()?.as_ptr().addr() % ALIGNMENT {
            0 => Ok(self),
            _ => self.copy::<E>(),
        })
    }

    /// These places on the first axis, with no copy. The slice keeps all of this tensor's memory alive.
    ///
    /// ```
    /// let matrix = batchline::data::Tensor::new([3, 2], vec![1u8, 2, 3, 4, 5, 6])?;
    /// assert_eq!(matrix.slice(1..3)?.values::<u8>()?, [3, 4, 5, 6]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no such places, or no axes.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        match self.shape() {
            [len, row @ ..] if rows.start <= rows.end && rows.end <= *len => {
                let (shape, width) = ([&[rows.len()], row].concat(), volume(row)?);
                let [start, end] = [rows.start, rows.end].map(|row| self.range.start + row * width);
                Ok(Self { shape, range: start..end, buffer: self.buffer.clone(), ..*self })
            }
            shape => Err(Error::bad(format!("a tensor of shape {shape:?} has no rows {rows:?}"))),
        }
    }

    /// The same values in another shape, or an error if it has another number of elements.
    pub fn reshape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let (shape, len) = (shape.into(), self.range.len());
        match volume(&shape)? {
            wanted if wanted == len => Ok(Self { shape, ..self }),
            wanted => Err(Error::bad(format!(
                "the shape {shape:?} needs {wanted} values, but there are {len}"
            ))),
        }
    }

    /// The values as another type. Integers cut fractions off, and floats round to the nearest.
    /// A `bool` is 0 or 1, and no other number becomes one.
    ///
    /// # Errors
    ///
    /// If a value is outside the range of that type.
    pub fn cast(self, to: ElementType) -> Result<Self> {
        if self.element == to {
            return Ok(self);
        }
        typed!(self.element, From => typed!(to, To => self.convert::<From, To>()))
    }

    fn convert<From: Element, To: Element>(self) -> Result<Self> {
        let values = self.values::<From>()?;
        let mut cast = Buffer::<To>::with_room(values.len())?;
        let misfit = |value| Error::bad(format!("{value:?} does not fit in {}", To::TYPE));
        cast.extend_cast(values).map_err(misfit)?;
        Ok(Self::from_buffer(self.shape, cast))
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && typed!(self.element, E => self.values::<E>().ok() == other.values().ok())
    }
}

impl Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor {{ shape: {:?}, values: {} ", self.shape, self.element)?;
        typed!(self.element, E => write!(f, "{:?} }}", self.values::<E>().unwrap_or_default()))
    }
}

/// A tensor with one axis.
impl<E: Element> From<Vec<E>> for Tensor {
    fn from(values: Vec<E>) -> Self {
        Self::from_buffer(vec![values.len()], values)
    }
}

/// Labels or indices, as the `i64` that trainers take. Any beyond its range become its greatest.
impl From<Vec<usize>> for Tensor {
    fn from(labels: Vec<usize>) -> Self {
        Vec::from_iter(labels.into_iter().map(|label| label.try_into().unwrap_or(i64::MAX))).into()
    }
}
