//! The data of one stream.

use super::element::{Element, ElementType};
use super::sparse::Sparse;
use super::tensor::Tensor;
use crate::error::Result;

/// How a stream's samples are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Storage {
    /// As a [`Tensor`](super::Tensor).
    Dense,
    /// As a [`Sparse`](super::Sparse) array.
    Sparse,
}

/// Samples of one shape, dense or sparse, counted along the first axis.
///
/// One image is a tensor of shape `[1, height, width, 3]`, and seven token ids are one of shape `[7]`.
/// A tensor with no axes is one sample.
#[derive(Clone, Debug, PartialEq, derive_more::From)]
#[non_exhaustive]
pub enum Samples {
    /// With every value.
    Dense(Tensor),
    /// With a row for each sample.
    Sparse(Sparse),
}

impl Samples {
    /// The number of samples.
    pub fn len(&self) -> usize {
        self.shape().first().copied().unwrap_or(1)
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        self.shape().get(1..).unwrap_or_default()
    }

    /// The type of the values.
    pub fn element_type(&self) -> ElementType {
        self.stored().element_type()
    }

    /// Whether they are dense or sparse.
    pub fn storage(&self) -> Storage {
        match self {
            Self::Dense(_) => Storage::Dense,
            Self::Sparse(_) => Storage::Sparse,
        }
    }

    /// The values that are stored, or an error if they are not of type `E`.
    pub fn values<E: Element>(&self) -> Result<&[E]> {
        self.stored().values()
    }

    /// [`values`](Self::values), to be changed. They are copied first if a clone shares them.
    pub fn values_mut<E: Element>(&mut self) -> Result<&mut [E]> {
        self.stored_mut().values_mut()
    }

    /// The dense form, with no copy if they are dense. It fails as [`Sparse::to_dense`] does.
    pub fn into_dense(self) -> Result<Tensor> {
        match self {
            Self::Dense(dense) => Ok(dense),
            Self::Sparse(sparse) => sparse.to_dense(),
        }
    }

    /// The sparse form, with no copy if they are sparse.
    pub fn into_sparse(self) -> Sparse {
        match self {
            Self::Dense(dense) => dense.to_sparse(),
            Self::Sparse(sparse) => sparse,
        }
    }

    fn shape(&self) -> &[usize] {
        let (Self::Dense(Tensor { shape, .. }) | Self::Sparse(Sparse { shape, .. })) = self;
        shape
    }

    /// The number of values must not change.
    pub(crate) fn shape_mut(&mut self) -> &mut Vec<usize> {
        let (Self::Dense(Tensor { shape, .. }) | Self::Sparse(Sparse { shape, .. })) = self;
        shape
    }

    pub(super) fn stored(&self) -> &Tensor {
        let (Self::Dense(values) | Self::Sparse(Sparse { values, .. })) = self;
        values
    }

    /// Their shape must not change.
    pub(crate) fn stored_mut(&mut self) -> &mut Tensor {
        let (Self::Dense(values) | Self::Sparse(Sparse { values, .. })) = self;
        values
    }
}

/// Samples that are single numbers.
impl<E: Element> From<Vec<E>> for Samples {
    fn from(values: Vec<E>) -> Self {
        Self::Dense(values.into())
    }
}
