//! Batches as `ndarray`'s arrays.

pub use ndarray;
use ndarray::{Array, Axis, Dimension};

use crate::data::{Element, Tensor};
use crate::error::{Error, Result};

/// A batch as an array, with no copy unless it is a slice or is shared.
///
/// Its values can start a little way into its storage, so mind the offset if you take the raw `Vec`.
///
/// # Errors
///
/// If it has another type of numbers, or another number of axes.
///
/// ```
/// use batchline::interop::ndarray::{array, ndarray::Array2};
/// use batchline::prelude::*;
///
/// let [ids, _mask] = pad(0)(vec![vec![1u32, 2], vec![3]]).into_tensors();
/// let ids: Array2<i64> = array(ids)?;
/// assert_eq!(ids.row(1).to_vec(), [3, 0]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn array<E: Element, D: Dimension>(batch: impl Into<Tensor>) -> Result<Array<E, D>> {
    let batch: Tensor = batch.into();
    super::check_axes(&batch, D::NDIM)?;
    let shape = batch.shape().to_vec();
    let buffer = batch.into_buffer().map_err(|error| Error::setup(error.to_string()))?;
    let (memory, start) = buffer.into_padded_vec();
    Array::from_vec(memory)
        .slice_axis_move(Axis(0), (start..).into())
        .into_shape_with_order(shape)
        .and_then(Array::into_dimensionality)
        .map_err(Error::setup)
}
