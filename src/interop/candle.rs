//! Batches as candle's tensors.

pub use candle_core;
use candle_core::Device;

use crate::data::element::Values;
use crate::data::{ElementType, Tensor};
use crate::error::{Error, Result};

/// A batch as a tensor on `device`. On the CPU that takes no copy.
///
/// candle lacks three types: `u16` becomes `u32`, `i8` becomes `i16`, and `u64` becomes `i64`.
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
    let Tensor { shape, values } = batch.into();
    let made = match values {
        Values::U8(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::U32(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::I16(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::I32(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::I64(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::F16(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::F32(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::F64(values) => candle_core::Tensor::from_vec(values, shape, device),
        Values::U16(_) => return tensor(Tensor { shape, values }.cast(ElementType::U32)?, device),
        Values::I8(_) => return tensor(Tensor { shape, values }.cast(ElementType::I16)?, device),
        Values::U64(_) => return tensor(Tensor { shape, values }.cast(ElementType::I64)?, device),
    };
    made.map_err(Error::fatal)
}
