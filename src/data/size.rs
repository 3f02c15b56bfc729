//! The size of an item whose type is not known, if it is a common one.

use std::any::Any;

use bytes::Bytes;

use super::record::Record;
use super::samples::Samples;
use super::tensor::Tensor;
use super::value::Value;

/// The bytes behind `item`, or 0. The compiler picks the case, so the others cost nothing.
#[inline]
pub(crate) fn heap_bytes<T: Any>(item: &T) -> usize {
    let item: &dyn Any = item;
    macro_rules! lists_of {
        ($($number:ty),*) => {
            None$(.or_else(|| item.downcast_ref::<Vec<$number>>().map(|list| size_of_val(&**list))))*
        };
    }
    lists_of!(u8, u16, u32, u64, usize, i8, i16, i32, i64, half::f16, half::bf16, f32, f64, bool)
        .or_else(|| item.downcast_ref().map(String::len))
        .or_else(|| item.downcast_ref().map(Bytes::len))
        .or_else(|| item.downcast_ref().map(of_tensor))
        .or_else(|| item.downcast_ref().map(of_value))
        .or_else(|| item.downcast_ref().map(|record| of_record(record, of_samples)))
        .or_else(|| item.downcast_ref().map(|record| of_record(record, of_value)))
        .unwrap_or(0)
}

fn of_tensor(tensor: &Tensor) -> usize {
    tensor.range.len() * tensor.element_type().size()
}

fn of_record<D>(record: &Record<D>, of_field: fn(&D) -> usize) -> usize {
    record.iter().map(|(_, field)| of_field(field)).sum()
}

fn of_samples(samples: &Samples) -> usize {
    let places = match samples {
        Samples::Sparse(rows) => size_of_val(rows.indices()) + size_of_val(rows.offsets()),
        Samples::Dense(_) => 0,
    };
    of_tensor(samples.stored()) + places
}

fn of_value(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::Tensor(tensor) => of_tensor(tensor),
        Value::List(values) => size_of_val(&**values) + values.iter().map(of_value).sum::<usize>(),
        Value::Fields(fields) => fields.iter().map(|(_, value)| of_value(value)).sum(),
        _ => 0,
    }
}
