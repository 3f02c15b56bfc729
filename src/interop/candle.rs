//! Batches as candle's tensors.

pub use candle_core;
use candle_core::{Device, WithDType};

use crate::data::ElementType::*;
use crate::data::{Element, Tensor, bf16, f16};
use crate::error::{Error, Result};

/// A batch as a tensor on `device`. On the CPU that takes no copy, unless the batch is a slice or is shared.
///
/// candle lacks four types: `bool` becomes `u8`, `u16` becomes `u32`, `i8` becomes `i16`, and `u64`
/// becomes `i64`.
///
/// ```
/// use batchline::interop::candle::{candle_core::Device, tensor};
/// use batchline::prelude::*;
///
/// let batches = Pipeline::from_vec(vec![vec![1u32, 2], vec![3]])
///     .batch(2)
///     .par_map(Auto, pad(0))
///     .to_device(Device::Cpu, |batch, device| {
///         let [ids, mask] = batch.into_tensors();
///         Ok((tensor(ids, device)?, tensor(mask, device)?))
///     });
/// let (ids, _mask) = batches.blocking().next().unwrap()?;
/// assert_eq!(ids.to_vec2::<i64>()?, [[1, 2], [3, 0]]);
/// # Ok::<(), BoxError>(())
/// ```
pub fn tensor(batch: impl Into<Tensor>, device: &Device) -> Result<candle_core::Tensor> {
    let batch: Tensor = batch.into();
    match batch.element_type() {
        Bool | U8 => convert::<u8>(batch, device),
        U16 | U32 => convert::<u32>(batch, device),
        I8 | I16 => convert::<i16>(batch, device),
        I32 => convert::<i32>(batch, device),
        U64 | I64 => convert::<i64>(batch, device),
        F16 => convert::<f16>(batch, device),
        BF16 => convert::<bf16>(batch, device),
        F32 => convert::<f32>(batch, device),
        F64 => convert::<f64>(batch, device),
    }
}

fn convert<E: Element + WithDType>(batch: Tensor, device: &Device) -> Result<candle_core::Tensor> {
    let (shape, batch) = (batch.shape().to_vec(), batch.cast(E::TYPE)?);
    let len = batch.values::<E>()?.len();
    // An upload leaves the memory with us, for the next batch.
    if !device.is_cpu() || len == 0 {
        return candle_core::Tensor::from_slice(batch.values::<E>()?, shape, device)
            .map_err(Error::fatal);
    }
    let (memory, start) = batch.into_buffer::<E>()?.into_padded_vec();
    let padded = candle_core::Tensor::from_vec(memory, start + len, device);
    padded.and_then(|padded| padded.narrow(0, start, len)?.reshape(shape)).map_err(Error::fatal)
}
