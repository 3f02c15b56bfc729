//! Tensors, sparse arrays, ragged batches, records and schemas.

mod common;

use batchline::data::ElementType::{
    BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64,
};
use batchline::data::{
    Element, Ragged, Record, Samples, Schema, Sparse, Storage, StreamDescription, Tensor, Value,
    bf16, f16,
};
use batchline::testing::{self, RandomSparse, assert_sparse_eq};
use batchline::{ErrorKind, SeededRng};
use common::assert_says;

const MAX: usize = usize::MAX;

fn tensor<E: Element>(shape: &[usize], values: &[E]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

fn sparse(shape: &[usize], offsets: &[usize], indices: &[usize], values: &[u8]) -> Sparse {
    Sparse::new(shape, offsets.into(), indices.into(), values.into()).unwrap()
}

fn cast<From: Element, To: Element>(value: From) -> Option<To> {
    Tensor::from(vec![value]).cast(To::TYPE).ok().map(|cast| cast.values().unwrap()[0])
}

#[test]
fn a_tensor_lends_and_gives_back_its_own_buffer() {
    let buffer = vec![1i16, 2, 3, 4, 5, 6];
    let address = buffer.as_ptr();
    let mut tensor = Tensor::new([2, 3], buffer).unwrap().reshape([3, 1, 2]).unwrap();
    assert_eq!((tensor.shape(), tensor.element_type()), (&[3, 1, 2][..], I16));
    tensor.values_mut::<i16>().unwrap()[5] = -6;
    assert_says(tensor.values::<u16>().unwrap_err(), &["i16, not u16"]);
    assert_says(tensor.values_mut::<f32>().unwrap_err(), &["i16, not f32"]);
    let back = tensor.cast(I16).unwrap().into_values::<i16>().unwrap();
    assert_eq!((back.as_ptr(), back), (address, vec![1, 2, 3, 4, 5, -6]));
}

#[test]
fn clones_and_slices_share_their_values_until_one_is_changed() {
    let whole = tensor(&[3, 2], &[1u8, 2, 3, 4, 5, 6]);
    let address = |tensor: &Tensor| tensor.values::<u8>().unwrap().as_ptr().addr();
    let (mut clone, mut tail) = (whole.clone(), whole.slice(1..3).unwrap());
    let last = tail.slice(1..2).unwrap();
    assert_eq!([&clone, &tail, &last].map(|it| address(it) - address(&whole)), [0, 2, 4]);
    clone.values_mut::<u8>().unwrap()[2] = 30;
    tail.values_mut::<u8>().unwrap()[3] = 60;
    assert_eq!(clone, tensor(&[3, 2], &[1u8, 2, 30, 4, 5, 6]));
    assert_eq!(tail, tensor(&[2, 2], &[3u8, 4, 5, 60]));
    assert_eq!(whole.slice(3..3).unwrap().shape(), [0, 2]);
    assert_says(whole.slice(2..4).unwrap_err(), &["[3, 2]", "2..4"]);
    assert_says(tensor(&[], &[1u8]).slice(0..0).unwrap_err(), &["no rows"]);
    assert_eq!(whole.into_values::<u8>().unwrap(), [1, 2, 3, 4, 5, 6]);
    // It is now the only owner, but of more than its own values.
    assert_eq!(last.into_values::<u8>().unwrap(), [5, 6]);
}

#[test]
fn the_tensors_that_we_fill_are_aligned_and_become_vecs_without_their_padding() {
    for len in 1..20 {
        let ids = Vec::from_iter(0..len as i16);
        let [padded, _] = batchline::Padding::typed(0i16).pad(&[&ids]).unwrap().into_tensors();
        let made = [
            padded,
            Tensor::from(ids.clone()).cast(F32).unwrap().cast(I16).unwrap(),
            Tensor::stack(&[ids.clone().into()]).unwrap(),
            Tensor::from(ids.clone()).to_sparse().to_dense().unwrap(),
            Ragged::new(ids.clone(), vec![0, len]).unwrap().to_padded().unwrap(),
            Tensor::from([&[9], &ids[..]].concat())
                .slice(1..len + 1)
                .unwrap()
                .into_aligned()
                .unwrap(),
        ];
        for tensor in made {
            let address = tensor.values::<i16>().unwrap().as_ptr();
            assert_eq!(address.addr() % 64, 0);
            let same = tensor.into_aligned().unwrap();
            assert_eq!(same.values::<i16>().unwrap().as_ptr(), address);
            assert_eq!(same.into_values::<i16>().unwrap(), ids);
        }
    }
}

#[test]
fn casts_to_bf16_round_once_and_only_0_and_1_are_booleans() {
    let tie = 1.0 + 2f64.powi(-8);
    assert_eq!(
        [tie, tie + 2f64.powi(-7), tie.next_up(), 1e39].map(|x| cast(x).map(bf16::to_bits)),
        [Some(0x3f80), Some(0x3f82), Some(0x3f81), None]
    );
    // Just over half-way, by a bit that an `f64` has no room for.
    assert_eq!(cast((1u64 << 60) + (1 << 52) + 1).map(bf16::to_bits), Some(0x5d81));
    assert_eq!(cast(bf16::from_bits(0xc040)), Some(-3i8));
    assert_eq!([0.0, 1.0, 0.5, 2.0].map(cast), [Some(false), Some(true), None, None]);
    assert_eq!([false, true].map(cast), [Some(0f32), Some(1.0)]);
    assert_eq!(
        [BF16, Bool].map(|it| (it.to_string(), it.size())),
        [("bf16".into(), 2), ("bool".into(), 1)]
    );
}

#[test]
fn a_record_of_values_keeps_its_order_and_prints_tensors_as_lists() {
    let record: Record<Value> = serde_json::from_str(r#"{"z": 1, "a": [null, "b"]}"#).unwrap();
    let record = record
        .with("mask", Value::Tensor(tensor(&[2, 1], &[true, false])))
        .with("empty", Value::Tensor(tensor::<u8>(&[2, 0], &[])))
        .with("sparse", Samples::from(sparse(&[2, 9], &[0, 0, 1], &[4], &[7])));
    let sparse = r#"[{"indices":[],"values":[]},{"indices":[4],"values":[7]}]"#;
    assert_eq!(
        serde_json::to_string(&record).unwrap(),
        format!(
            r#"{{"z":1,"a":[null,"b"],"mask":[[true],[false]],"empty":[[],[]],"sparse":{sparse}}}"#
        )
    );
    assert!(serde_json::from_str::<Record<Value>>("[1]").is_err());
}

#[test]
fn a_shape_must_hold_the_values_and_never_wraps_around() {
    let refused = |shape: &[usize], len| Tensor::new(shape, vec![0u8; len]).unwrap_err();
    assert_says(refused(&[2, 3], 5), &["[2, 3] needs 6 values", "there are 5"]);
    assert_says(refused(&[], 0), &["needs 1"]);
    // These products wrap to 0, 1 and 0.
    for (shape, len) in [(&[MAX / 2 + 1, 2][..], 0), (&[MAX, MAX], 1), (&[0, MAX, 2], 0)] {
        assert_says(refused(shape, len), &["too many elements"]);
    }
}

#[test]
fn what_is_too_large_to_write_out_is_an_error() {
    let wide = |rows, width| sparse(&[rows, width], &vec![0; rows + 1], &[], &[]);
    assert_says(wide(1, MAX).to_dense().unwrap_err(), &["no room"]);
    assert_says(wide(2, MAX).to_dense().unwrap_err(), &["too many elements"]);
    let padded = Ragged::new(wide(1, MAX / 2), vec![0, 0, 0, 1]).unwrap().to_padded();
    assert_says(padded.unwrap_err(), &["too many elements"]);
    let long = Samples::from(tensor::<u8>(&[MAX, 0], &[]));
    assert_says(Ragged::from_sequences(&[long.clone(), long]).unwrap_err(), &["too many samples"]);
}

#[test]
fn integers_cast_exactly_up_to_the_limits_of_their_type() {
    macro_rules! limits {
        ($($type:ty),*) => {$(
            let (min, max) = (<$type>::MIN, <$type>::MAX);
            let around = [min as i64 - 1, min as i64, max as i64, max as i64 + 1];
            assert_eq!(around.map(cast), [None, Some(min), Some(max), None]);
        )*};
    }
    limits!(u8, u16, u32, i8, i16, i32);
    assert_eq!([i64::MAX as u64, 1 << 63].map(cast), [Some(i64::MAX), None]);
    assert_eq!([-1, i64::MAX].map(cast), [None, Some((1u64 << 63) - 1)]);
    let error = Tensor::from(vec![1i32, 300, -1]).cast(U8).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadRecord);
    assert_says(error, &["300 does not fit in u8"]);
}

#[test]
fn floats_are_cut_towards_zero_and_never_saturate() {
    assert_eq!([-0.9, 255.9, -1.0, 256.0].map(cast), [Some(0u8), Some(255), None, None]);
    assert_eq!([-128.9f32, 127.9].map(cast), [Some(-128i8), Some(127)]);
    let top = 2f64.powi(63);
    assert_eq!([-top, top].map(cast), [Some(i64::MIN), None]);
    assert_eq!([top, 2.0 * top].map(cast), [Some(1u64 << 63), None]);
    assert_eq!([f64::NAN, f64::INFINITY, f64::MIN].map(cast), [None::<i64>; 3]);
}

#[test]
fn casts_to_floats_round_once_and_make_no_new_infinity() {
    assert_eq!([16_777_217, 16_777_219].map(cast), [Some(16_777_216f32), Some(16_777_220.0)]);
    // Just over half-way between two `f32`s, but exactly half-way once it is an `f64`.
    assert_eq!(cast((1u64 << 60) + (1 << 36) + 1), Some(2f32.powi(60) + 2f32.powi(37)));
    assert_eq!(
        [f32::MAX.into(), 1e39, f64::NEG_INFINITY, 1e-60].map(cast),
        [Some(f32::MAX), None, Some(f32::NEG_INFINITY), Some(0.0)]
    );
    assert!(cast::<_, f32>(f64::NAN).unwrap().is_nan());
}

#[test]
fn casts_to_f16_round_to_the_nearest_and_make_no_new_infinity() {
    let bits = |real: f64| cast(real).map(f16::to_bits);
    // Two ties, which go to the even side, and the least that is more than a tie.
    let tie = 1.0 + 2f64.powi(-11);
    assert_eq!(
        [tie, tie + 2f64.powi(-10), tie.next_up()].map(bits),
        [0x3c00, 0x3c02, 0x3c01].map(Some)
    );
    assert_eq!(cast((tie as f32).next_up()).map(f16::to_bits), Some(0x3c01));
    assert_eq!([2f64.powi(-25), 2f64.powi(-25).next_up()].map(bits), [Some(0), Some(1)]);
    assert_eq!([65519.9, 65520.0, f64::NEG_INFINITY].map(bits), [Some(0x7bff), None, Some(0xfc00)]);
    assert_eq!([2049, 70_000].map(cast), [Some(f16::from_f32(2048.0)), None]);
    assert_eq!([f16::MAX, f16::NAN, f16::INFINITY].map(cast), [Some(65504u16), None, None]);
    assert!(cast::<_, f16>(f64::NAN).unwrap().is_nan());
}

#[test]
fn tensors_of_one_shape_and_type_stack_on_a_new_first_axis() {
    let (first, second) = (tensor(&[2, 1], &[1u8, 2]), tensor(&[2, 1], &[3u8, 4]));
    let stacked =
        |tensors: &[&Tensor]| Tensor::stack(&Vec::from_iter(tensors.iter().copied().cloned()));
    assert_eq!(stacked(&[&first, &second]).unwrap(), tensor(&[2, 2, 1], &[1u8, 2, 3, 4]));
    assert_eq!(stacked(&[&tensor(&[], &[7i8]); 3]).unwrap(), tensor(&[3], &[7i8; 3]));
    let refused = |tensors: &[&Tensor]| stacked(tensors).unwrap_err();
    assert_says(
        refused(&[&first, &second, &tensor(&[1, 2], &[1u8, 2])]),
        &["u8 [2, 1] and u8 [1, 2]"],
    );
    assert_says(refused(&[&first, &tensor(&[2, 1], &[1i8, 2])]), &["u8 [2, 1] and i8 [2, 1]"]);
    assert_says(refused(&[]), &["no tensor"]);
    assert_says(refused(&[&tensor::<u8>(&[MAX, 0], &[]); 2]), &["too many elements"]);
}

#[test]
fn labels_become_i64_and_never_negative() {
    assert_eq!(Tensor::from(vec![3, 0, MAX]), tensor(&[3], &[3, 0, i64::MAX]));
}

#[test]
fn small_numbers_survive_a_cast_between_any_two_types() {
    let types = [U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64];
    let start = tensor(&[2, 2], &[0u8, 1, 64, 127]);
    for (from, to) in types.into_iter().flat_map(|from| types.map(|to| (from, to))) {
        let there = start.clone().cast(from).unwrap().cast(to).unwrap();
        assert_eq!((there.element_type(), there.cast(U8).unwrap()), (to, start.clone()));
    }
}

#[test]
fn a_sparse_index_counts_through_all_axes_but_the_first() {
    let dense = tensor(&[3, 2, 2], &[0u8, 5, 0, 6, 0, 0, 0, 0, 7, 0, 0, 0]);
    let found = dense.to_sparse();
    assert_eq!((found.shape(), found.element_type()), (dense.shape(), U8));
    assert_eq!((found.offsets(), found.indices()), (&[0, 2, 2, 3][..], &[1, 3, 0][..]));
    assert_eq!(found.values::<u8>().unwrap(), [5, 6, 7]);
    assert_eq!(found.to_dense().unwrap(), dense);
    assert_eq!(tensor(&[1, 3], &[-0.0, f32::NAN, 0.0]).to_sparse().indices(), [1]);
}

#[test]
fn sparse_entries_come_in_any_order_and_repeats_add_up() {
    let dense = sparse(&[1, 3], &[0, 3], &[2, 0, 2], &[100, 1, 155]).to_dense();
    assert_eq!(dense.unwrap(), tensor(&[1, 3], &[1u8, 0, 255]));
    let over = sparse(&[2, 3], &[0, 0, 2], &[2, 2], &[100, 156]).to_dense();
    assert_says(over.unwrap_err(), &["index 2 of row 1", "overflow u8"]);
}

#[test]
fn sparse_arrays_that_do_not_fit_each_other_are_refused() {
    let cases: [([&[usize]; 3], &str); 9] = [
        ([&[], &[0, 2], &[0, 1]], "at least one axis"),
        ([&[1, 3], &[], &[0, 1]], "start with 0"),
        ([&[1, 3], &[1, 2], &[0, 1]], "start with 0"),
        ([&[2, 3], &[0, 3, 2], &[0, 1]], "fall from 3 to 2"),
        ([&[1, 3], &[0, 1], &[0, 1]], "end at 1, but there are 2"),
        ([&[2, 3], &[0, 2], &[0, 1]], "1 rows, and the shape 2"),
        ([&[1, 3], &[0, 2], &[0]], "1 indices for 2 values"),
        ([&[1, 3], &[0, 2], &[0, 3]], "index 3 is not below the width, 3"),
        ([&[1, MAX, 2], &[0, 2], &[0, 1]], "too many elements"),
    ];
    for ([shape, offsets, indices], says) in cases {
        let made = Sparse::new(shape, offsets.into(), indices.into(), vec![1u8, 2]);
        assert_says(made.unwrap_err(), &[says]);
    }
}

#[test]
fn a_tensor_with_no_axes_is_one_sample() {
    let one = Samples::from(tensor(&[], &[7u8]));
    assert_eq!((one.len(), one.sample_shape()), (1, &[][..]));
    assert_eq!(one.clone().into_sparse(), sparse(&[1], &[0, 1], &[0], &[7]));
    let joined = Ragged::from_sequences(&[one, vec![8u8, 9].into()]).unwrap();
    assert_eq!(joined, Ragged::new(vec![7u8, 8, 9], vec![0, 1, 3]).unwrap());
}

#[test]
fn axes_of_length_zero_keep_their_place() {
    for shape in [[0, 3], [3, 0], [0, 0]] {
        let ([rows, width], empty) = (shape, tensor::<f32>(&shape, &[]));
        assert_eq!(empty.to_sparse().offsets(), vec![0; rows + 1]);
        assert_eq!(empty.to_sparse().to_dense().unwrap(), empty);
        for samples in [Samples::from(empty.clone()), empty.to_sparse().into()] {
            assert_eq!(samples.is_empty(), rows == 0);
            let pair = [samples.clone(), samples];
            let ragged = Ragged::from_sequences(&pair).unwrap();
            assert_eq!(ragged.to_sequences().unwrap(), pair);
            assert_eq!(ragged.to_padded().unwrap().shape(), [2, rows, width]);
        }
    }
    let none = Ragged::from_padded(tensor::<u8>(&[0, 4, 2], &[]), &[]).unwrap();
    assert!(none.is_empty());
    assert_eq!(none.to_padded().unwrap().shape(), [0, 0, 2]);
}

#[test]
fn a_ragged_batch_pads_to_its_longest_sequence() {
    let flat = tensor(&[3, 2], &[1u8, 2, 3, 0, 5, 6]);
    let padded = tensor(&[3, 2, 2], &[1u8, 2, 0, 0, 0, 0, 0, 0, 3, 0, 5, 6]);
    for samples in [Samples::from(flat.clone()), flat.to_sparse().into()] {
        let ragged = Ragged::new(samples, vec![0, 1, 1, 3]).unwrap();
        assert_eq!((ragged.len(), ragged.lengths()), (3, vec![1, 0, 2]));
        assert_eq!(ragged.to_padded().unwrap(), padded);
    }
    let cut = Ragged::from_padded(padded, &[1, 0, 1]).unwrap();
    assert_eq!(cut.offsets(), [0, 1, 1, 2]);
    assert_eq!(cut.into_samples(), tensor(&[2, 2], &[1u8, 2, 3, 0]).into());
}

#[test]
fn the_outer_level_counts_subsequences_and_can_be_given_in_samples() {
    let inner = Ragged::new(vec![1u8, 2, 3, 4, 5], vec![0, 2, 3, 3, 5, 5]).unwrap();
    let nested = inner.clone().nest(vec![0, 2, 5]).unwrap();
    assert_eq!(nested.levels(), [vec![0, 2, 5], vec![0, 2, 3, 3, 5, 5]]);
    assert_eq!((nested.len(), nested.offsets()), (2, vec![0, 3, 5]));
    assert_eq!(nested.to_padded().unwrap(), tensor(&[2, 3], &[1u8, 2, 3, 4, 5, 0]));
    assert_eq!(nested.to_sequences().unwrap(), [vec![1u8, 2, 3].into(), vec![4u8, 5].into()]);
    assert_eq!(inner.clone().nest_at_samples(&[0, 3, 5]).unwrap(), nested);
    assert_eq!(nested.unnest().unnest(), inner);
}

#[test]
fn ragged_batches_that_make_no_sense_are_refused() {
    let new = |offsets: &[usize]| Ragged::new(vec![1u8, 2, 3], offsets.into());
    let two = || new(&[0, 2, 3]).unwrap();
    let padded = |shape: &[usize], lengths| Ragged::from_padded(tensor(shape, &[0u8; 4]), lengths);
    let after_bytes = |next: Tensor| Ragged::from_sequences(&[vec![1u8].into(), next.into()]);
    let cases = [
        (new(&[]), "start with 0"),
        (new(&[0, 2, 1, 3]), "fall from 2 to 1"),
        (new(&[0, 4]), "end at 4, but there are 3 samples"),
        (two().nest(vec![0, 3]), "there are 2 subsequences"),
        (two().nest(vec![0, 2]).unwrap().nest(vec![0, 1]), "at most two levels"),
        (two().nest_at_samples(&[0, 1, 3]), "offset 1 is inside a subsequence"),
        (two().nest_at_samples(&[0, 9]), "end at 9"),
        (padded(&[2, 2], &[1, 3]), "room for 3 samples"),
        (padded(&[2, 2], &[1]), "not 1 rows"),
        (padded(&[4], &[1; 4]), "shape [4]"),
        (Ragged::from_sequences(&[]), "no sequences"),
        (after_bytes(tensor(&[1], &[1i8])), "i8 [] cannot join those of u8 []"),
        (after_bytes(tensor(&[1, 1], &[1u8])), "u8 [1] cannot join those of u8 []"),
    ];
    for (made, says) in cases {
        assert_says(made.unwrap_err(), &[says]);
    }
}

#[test]
fn random_data_comes_back_from_every_conversion() {
    for seed in 0..100 {
        let rng = &mut SeededRng::new(seed);
        let (height, width) = (1 + rng.below(60), 1 + rng.below(15));
        let matrix = RandomSparse::new(height, width).generate(rng);
        let dense = matrix.to_dense().unwrap();
        assert_sparse_eq(&dense.to_sparse(), &matrix);
        let offsets = testing::sequence_offsets(height, rng);
        let halves = testing::subsequence_offsets(&offsets, rng).unwrap();
        let in_dense = Ragged::new(dense.clone(), offsets.clone()).unwrap();
        for samples in [Samples::from(dense), matrix.into()] {
            let flat = Ragged::new(samples.clone(), offsets.clone()).unwrap();
            let nested = Ragged::new(samples, halves.clone()).unwrap();
            let nested = nested.nest_at_samples(&offsets).unwrap();
            assert_eq!(Ragged::from_sequences(&nested.to_sequences().unwrap()).unwrap(), flat);
            let padded = nested.to_padded().unwrap();
            assert_eq!(Ragged::from_padded(padded, &flat.lengths()).unwrap(), in_dense);
        }
    }
}

#[test]
fn a_record_keeps_its_streams_in_order_and_one_of_each_name() {
    let record = Record::new().with("b", vec![1u8]).with("a", vec![2u8, 3]);
    let mut record = record.with("b", vec![4u8, 5, 6]);
    let lengths = Vec::from_iter(record.iter().map(|(name, samples)| (name, samples.len())));
    assert_eq!((lengths, record.longest()), (vec![("b", 3), ("a", 2)], 3));
    record.get_mut("b").unwrap().values_mut::<u8>().unwrap()[0] = 9;
    assert_eq!(record.remove("b"), Some(vec![9u8, 5, 6].into()));
    assert_eq!((record.get("b"), record.longest(), Record::new().longest()), (None, 2, 0));
}

#[test]
#[should_panic(expected = "there is no stream \"c\" (the record has: a, b)")]
fn indexing_a_record_by_a_wrong_name_lists_the_right_ones() {
    let _ = &Record::new().with("a", vec![1u8]).with("b", vec![1u8])["c"];
}

fn varying(name: &str) -> StreamDescription {
    StreamDescription::dense(name, U8, []).with_element_type(None).with_sample_shape(None)
}

fn schema() -> Schema {
    let x = StreamDescription::dense("x", U8, [2]);
    Schema::new([x, StreamDescription::sparse("y", U8, [3]), varying("z")]).unwrap()
}

fn record() -> Record {
    let y = sparse(&[2, 3], &[0, 1, 2], &[2, 0], &[3, 4]);
    Record::new().with("z", vec![0.5f64]).with("y", y).with("x", tensor(&[1, 2], &[1u8, 2]))
}

#[test]
fn a_schema_has_unique_names_whose_ids_are_their_places() {
    let schema = schema();
    let printed = "x: dense u8 [2], y: sparse u8 [3], z: dense (any type) (any shape)";
    assert_eq!(schema.to_string(), printed);
    assert_eq!(["z", "x", "y"].map(|name| schema.id(name).unwrap()), [2, 0, 1]);
    let y = &schema.streams()[1];
    assert_eq!(
        (y.name(), y.storage(), y.element_type(), y.sample_shape()),
        ("y", Storage::Sparse, Some(U8), Some(&[3][..]))
    );
    let errors = [
        (schema.id("X").unwrap_err(), "no stream \"X\" (the schema has: x, y, z)"),
        (Schema::new([]).unwrap_err(), "at least one stream"),
        (Schema::new(["a", "b", "a"].map(varying)).unwrap_err(), "two streams are named \"a\""),
        (Schema::new([StreamDescription::sparse("a", U8, [MAX, 2])]).unwrap_err(), "too many"),
    ];
    for (error, says) in errors {
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, &[says]);
    }
}

#[test]
fn a_schema_checks_storage_type_and_shape_unless_they_vary() {
    let free = record().with("z", tensor(&[1, 2], &[1i8, 2])).with("other", vec![1u8]);
    schema().check(&free).unwrap();
    let cases: [(Samples, _); 3] = [
        (tensor(&[1, 2], &[1i8, 2]).into(), "dense i8 [2]"),
        (tensor(&[2], &[1u8, 2]).into(), "dense u8 []"),
        (tensor(&[1, 2], &[1u8, 2]).to_sparse().into(), "sparse u8 [2]"),
    ];
    for (x, says) in cases {
        let error = schema().check(&record().with("x", x)).unwrap_err();
        assert_says(error, &[says, "the schema has x: dense u8 [2]"]);
    }
    assert_says(schema().check(&Record::new()).unwrap_err(), &["no stream \"x\""]);
}

#[test]
fn collation_gives_each_stream_the_order_and_storage_of_the_schema() {
    let other_way = Record::new()
        .with("x", sparse(&[2, 2], &[0, 0, 1], &[1], &[9]))
        .with("unused", vec![1u8])
        .with("y", tensor(&[1, 3], &[0u8, 8, 0]))
        .with("z", Vec::<f64>::new());
    let batch = schema().collate(&[record(), other_way, record()]).unwrap();
    let x = tensor(&[4, 2], &[1u8, 2, 0, 0, 0, 9, 1, 2]);
    let y = sparse(&[5, 3], &[0, 1, 2, 3, 4, 5], &[2, 0, 1, 2, 0], &[3, 4, 8, 3, 4]);
    let expected = [
        ("x", &Ragged::new(x, vec![0, 1, 3, 4]).unwrap()),
        ("y", &Ragged::new(y, vec![0, 2, 3, 5]).unwrap()),
        ("z", &Ragged::new(vec![0.5, 0.5], vec![0, 1, 1, 2]).unwrap()),
    ];
    assert_eq!(Vec::from_iter(batch.iter()), expected);
}

#[test]
fn no_records_collate_into_empty_streams_of_the_right_form() {
    let batch = schema().collate(&[]).unwrap();
    assert_eq!(batch["x"], Ragged::new(tensor::<u8>(&[0, 2], &[]), vec![0]).unwrap());
    assert_eq!(batch["y"], Ragged::new(sparse(&[0, 3], &[0], &[], &[]), vec![0]).unwrap());
    assert!(batch["z"].is_empty());
}

#[test]
fn collation_says_what_does_not_fit() {
    let refused = |second| schema().collate(&[record(), second]).unwrap_err();
    assert_says(refused(Record::new()), &["sequence 1", "no stream \"x\""]);
    assert_says(refused(record().with("y", vec![1u8])), &["sequence 1", "y: sparse u8 [3]"]);
    assert_says(refused(record().with("z", vec![1u8])), &["stream \"z\"", "u8 []", "f64 []"]);
}
