//! Batches as burn's tensors, pipelines as its data loaders, and its datasets as ours.

mod dataset;
mod loader;
mod slices;

pub use burn_core;
use burn_core::tensor::kind::{Basic, Kind};
use burn_core::tensor::{Device, IntDType, TensorData};

pub use self::dataset::dataset;
pub use self::loader::loader;
use crate::data::element::typed;
use crate::data::{ElementType, Tensor};
use crate::error::Result;

/// A batch as a tensor on `device`, in the device's own type of floats or integers.
///
/// burn takes the buffer over, and only copies it to convert it or to move it. To keep another type,
/// use [`data`].
///
/// # Errors
///
/// If the batch does not have `D` axes, or an integer does not fit the device's type, often `i32`.
pub fn tensor<const D: usize, K: Basic>(
    batch: impl Into<Tensor>,
    device: &Device,
) -> Result<burn_core::tensor::Tensor<D, K>> {
    let mut batch = batch.into();
    super::check_axes(&batch, Some(D))?;
    // burn's own conversion panics on a number that does not fit.
    if matches!(K::KIND, Kind::Int) {
        batch = batch.cast(integers_of(device))?;
    }
    Ok(burn_core::tensor::Tensor::from_data(data(batch), device))
}

fn integers_of(device: &Device) -> ElementType {
    match device.settings().int_dtype {
        IntDType::I8 => ElementType::I8,
        IntDType::I16 => ElementType::I16,
        IntDType::I32 => ElementType::I32,
        IntDType::I64 => ElementType::I64,
        IntDType::U8 => ElementType::U8,
        IntDType::U16 => ElementType::U16,
        IntDType::U32 => ElementType::U32,
        IntDType::U64 => ElementType::U64,
    }
}

/// A batch as burn's buffer and shape, with no copy unless it is a slice or is shared.
///
/// ```
/// let labels = batchline::interop::burn::data(vec![3usize, 1]);
/// assert_eq!(labels.as_slice::<i64>().unwrap(), [3, 1]);
/// ```
pub fn data(batch: impl Into<Tensor>) -> TensorData {
    let batch: Tensor = batch.into();
    let (shape, size) = (batch.shape().to_vec(), batch.element_type().size());
    let (padded, start) = typed!(batch.element_type(), E => {
        let (memory, start) = batch.into_buffer::<E>().expect("that is its type").into_padded_vec();
        let len = memory.len();
        (TensorData::new(memory, [len]), start)
    });
    let (mut bytes, _, dtype) = padded.into_parts();
    // burn copies a view before it writes to it, so only padding is worth one.
    if start > 0 {
        let end = bytes.len();
        bytes = bytes.shared().view(start * size, end).expect("shared bytes have views");
    }
    TensorData::from_bytes(bytes, shape, dtype)
}
