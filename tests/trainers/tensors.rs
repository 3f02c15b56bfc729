//! Batches as the arrays and tensors of ndarray, candle, burn and Arrow.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use batchline::data::{Element, ElementType, Tensor, bf16, f16};
use batchline::interop::{arrow, burn as to_burn, candle, ndarray::array};
use batchline::prelude::*;
use batchline::reader::arrow_tables;
use batchline::vision::{Image, Stack};
use burn::tensor::{Bool, Device, Float, Int};
use candle_core::Device::Cpu;
use candle_core::{DType, Storage, WithDType};
use ndarray::{Array1, Array2, ArrayD, IxDyn};

use crate::common::{all, assert_says};

/// The numbers 0 to 5 in two rows.
fn counting(element: ElementType) -> Tensor {
    Tensor::new([2, 3], vec![0u8, 1, 2, 3, 4, 5]).unwrap().cast(element).unwrap()
}

fn in_ndarray<E: Element>(batch: impl Into<Tensor>) -> (*const E, Vec<usize>, Vec<E>) {
    let array: ArrayD<E> = array(batch).unwrap();
    (array.as_ptr(), array.shape().into(), array.iter().copied().collect())
}

fn in_candle<E: WithDType>(batch: impl Into<Tensor>) -> (*const E, Vec<usize>, Vec<E>) {
    let tensor = candle::tensor(batch, &Cpu).unwrap();
    let Storage::Cpu(storage) = &*tensor.storage_and_layout().0 else { panic!("not on the CPU") };
    let values = tensor.flatten_all().unwrap().to_vec1().unwrap();
    let start = tensor.layout().start_offset();
    (storage.as_slice::<E>().unwrap()[start..].as_ptr(), tensor.dims().into(), values)
}

fn in_burn<E: burn::tensor::Element>(batch: impl Into<Tensor>) -> (*const E, Vec<usize>, Vec<E>) {
    let data = to_burn::data(batch);
    let values = data.as_slice::<E>().unwrap();
    (values.as_ptr(), data.shape().to_vec(), values.into())
}

/// Checks that each bridge keeps the buffer, whose address comes with the batch.
macro_rules! assert_no_copy {
    ([$($bridge:ident),*], $make:expr, $shape:expr, $values:expr) => {$(
        let (address, batch) = $make;
        assert_eq!($bridge(batch), (address, $shape.to_vec(), $values.to_vec()), stringify!($bridge));
    )*};
}

#[test]
fn every_type_that_a_library_has_reaches_it_with_no_copy() {
    macro_rules! check {
        ($bridges:tt: $($type:ty),*) => {$(
            let values = ["0", "1", "2", "3", "4", "5"].map(|n| n.parse::<$type>().unwrap());
            let batch = |values: Vec<$type>| (values.as_ptr(), Tensor::new([2, 3], values).unwrap());
            assert_no_copy!($bridges, batch(values.into()), [2, 3], values);
        )*};
    }
    check!([in_ndarray, in_candle, in_burn]: u8, u32, i16, i32, i64, f16, bf16, f32, f64);
    check!([in_ndarray, in_burn]: u16, u64, i8);
    let mask = |values: Vec<bool>| (values.as_ptr(), values);
    assert_no_copy!([in_ndarray, in_burn], mask(vec![true, false]), [2], [true, false]);
}

#[test]
fn images_reach_each_library_with_no_copy() {
    let image = Image::from_rgb([1, 2], &[0, 255, 0, 255, 255, 0]).unwrap();
    let images = [image.clone(), image];
    macro_rules! check {
        ($stack:expr, $shape:expr, $values:expr) => {
            let batch = || $stack.images(&images).map(|batch| (batch.values().as_ptr(), batch));
            let both = $values.repeat(2);
            assert_no_copy!([in_ndarray, in_candle, in_burn], batch().unwrap(), $shape, both);
        };
    }
    check!(Stack::<f32>::new(), [2, 3, 1, 2], [0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
    check!(Stack::<f16>::new(), [2, 3, 1, 2], [0u8, 1, 1, 1, 0, 0].map(f16::from));
    check!(Stack::<u8>::new().channels_last(), [2, 1, 2, 3], [0, 255, 0, 255, 255, 0]);
}

#[tokio::test]
async fn each_part_of_a_padded_or_packed_batch_reaches_each_library_with_no_copy() {
    let documents = || vec![vec![7u32, 8], vec![9]];
    for (part, values) in [[7, 8, 9, 0], [1, 1, 1, 0]].into_iter().enumerate() {
        let padded = || {
            let batch = pad(0)(documents());
            (
                [batch.ids(), batch.mask()][part].as_ptr(),
                batch.into_tensors().into_iter().nth(part).unwrap(),
            )
        };
        assert_no_copy!([in_ndarray, in_candle, in_burn], padded(), [2, 2], values);
    }
    let rows = all(Pipeline::from_vec(documents()).pack(Packing::concat(4))).await;
    for (part, values) in [[7, 8, 9, 0], [1, 1, 2, 0], [0, 1, 0, 0]].into_iter().enumerate() {
        let packed = || {
            let batch = PackedBatch::stack(&rows, 0).unwrap();
            let address = [batch.ids(), batch.segment_ids(), batch.positions()][part].as_ptr();
            (address, batch.into_tensors().into_iter().nth(part).unwrap())
        };
        assert_no_copy!([in_ndarray, in_candle, in_burn], packed(), [1, 4], values);
    }
}

#[test]
fn the_types_that_candle_lacks_become_others_that_hold_their_values() {
    assert_eq!(in_candle::<u8>(vec![true, false]).2, [1, 0]);
    assert_eq!(in_candle::<u32>(vec![u16::MAX]).2, [65535]);
    assert_eq!(in_candle::<i16>(vec![i8::MIN]).2, [-128]);
    assert_eq!(in_candle::<i64>(counting(ElementType::U64)).1, [2, 3]);
    assert_eq!(candle::tensor(vec![3usize], &Cpu).unwrap().dtype(), DType::I64);
    assert_says(candle::tensor(vec![1u64 << 63], &Cpu).unwrap_err(), &["does not fit in i64"]);
}

#[test]
fn every_type_becomes_a_burn_tensor_of_each_kind() {
    use ElementType::{BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let device = Device::default();
    for element in [U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64] {
        let floats = to_burn::tensor::<2, Float>(counting(element), &device).unwrap();
        assert_eq!(floats.dims(), [2, 3]);
        assert_eq!(floats.into_data().as_slice::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        let integers = to_burn::tensor::<2, Int>(counting(element), &device).unwrap();
        assert!(integers.into_data().iter::<i64>().eq(0..6), "{element}");
        let mask = to_burn::tensor::<2, Bool>(counting(element), &device).unwrap();
        assert!(mask.into_data().iter::<bool>().eq((0..6).map(|n| n > 0)), "{element}");
    }
}

#[test]
fn a_burn_tensor_on_the_cpu_keeps_a_buffer_of_the_devices_own_type() {
    let values = vec![0.5f32; 64];
    let address = values.as_ptr();
    let tensor = to_burn::tensor::<1, Float>(values, &Device::default()).unwrap();
    assert_eq!(tensor.into_data().as_slice::<f32>().unwrap().as_ptr(), address);
}

#[test]
fn empty_batches_and_single_numbers_keep_their_shapes() {
    for (shape, values) in [(vec![0, 3], vec![]), (vec![2, 0], vec![]), (vec![], vec![1.5f32])] {
        let batch = Tensor::new(shape.clone(), values.clone()).unwrap();
        for bridge in [in_ndarray::<f32>, in_candle, in_burn] {
            let (_, there, kept) = bridge(batch.clone());
            assert_eq!((&there, &kept), (&shape, &values));
        }
    }
    let empty = Tensor::new([0, 3], Vec::<u8>::new()).unwrap();
    assert_eq!(to_burn::tensor::<2, Float>(empty, &Device::default()).unwrap().dims(), [0, 3]);
}

#[test]
fn a_batch_that_does_not_fit_the_wanted_type_is_an_error() {
    let (bytes, device) = (|| counting(ElementType::U8), Device::default());
    let axes: Result<Array1<u8>, _> = array(bytes());
    assert_says(axes.unwrap_err(), &["[2, 3]", "1 axes"]);
    let element: Result<Array2<f32>, _> = array(bytes());
    assert!(element.as_ref().is_err_and(|error| error.is_fatal()));
    assert_says(element.unwrap_err(), &["u8, not f32"]);
    let endless = Tensor::new([usize::MAX, 0], Vec::<u8>::new()).unwrap();
    assert!(array::<u8, IxDyn>(endless).is_err());
    assert_says(to_burn::tensor::<3, Int>(bytes(), &device).unwrap_err(), &["[2, 3]", "3 axes"]);
    let large = to_burn::tensor::<1, Int>(vec![1i64 << 31], &device);
    assert_says(large.unwrap_err(), &["2147483648 does not fit in i32"]);
    assert_says(to_burn::tensor::<1, Int>(vec![f32::NAN], &device).unwrap_err(), &["NaN"]);
}

#[tokio::test]
async fn a_table_is_a_record_batch_of_the_columns_that_were_read_in_the_files_order() {
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from(vec![Some(1), None]))),
        ("unread", Arc::new(Int64Array::from(vec![3, 4]))),
        ("text", Arc::new(StringArray::from(vec!["a", "b"]))),
    ];
    let written = RecordBatch::try_from_iter(columns).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = arrow_ipc::writer::FileWriter::try_new(&file, &written.schema()).unwrap();
    writer.write(&written).and_then(|()| writer.finish()).unwrap();

    let tables = all(arrow_tables(Files::from(file.path()).columns(["text", "id"]))).await;
    let [one, other] = [0; 2].map(|at| arrow::record_batch(tables[at].clone()));
    assert_eq!(one, written.project(&[0, 2]).unwrap());
    assert!(one.column(1).to_data().ptr_eq(&other.column(1).to_data()));
}
