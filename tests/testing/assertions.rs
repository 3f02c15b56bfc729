//! Each assertion passes and fails when it should.

use std::panic::{AssertUnwindSafe, catch_unwind};

use batchline::data::{Element, Sparse, Tensor};
use batchline::testing::{assert_sparse_eq, assert_tensor_eq, assert_values_eq};

use crate::common::assert_says;

/// The message, if the assertion fails.
fn complaint(assertion: impl FnOnce()) -> Option<String> {
    catch_unwind(AssertUnwindSafe(assertion)).err().map(|panic| *panic.downcast().unwrap())
}

/// The verdict of all three assertions, both ways round.
#[track_caller]
fn are_equal<E: Element>(a: E, b: E) -> bool {
    let tensor = |value| Tensor::new([1, 1], vec![value]).unwrap();
    let sparse = |value| Sparse::new([1, 1], vec![0, 1], vec![0], vec![value]).unwrap();
    let verdicts = [(a, b), (b, a)].map(|(a, b)| {
        [
            complaint(|| assert_values_eq(&[a], &[b])).is_none(),
            complaint(|| assert_tensor_eq(&tensor(a), &tensor(b))).is_none(),
            complaint(|| assert_sparse_eq(&sparse(a), &sparse(b))).is_none(),
        ]
    });
    assert_eq!(verdicts, [[verdicts[0][0]; 3]; 2], "{a:?} and {b:?}");
    verdicts[0][0]
}

#[test]
fn floats_pass_at_4_ulps_and_fail_at_5() {
    for ulps in 0..=6 {
        // These steps cross 0, a power of two, and the end of the subnormal numbers.
        for x in
            [1.0, -1000.0, 2f32.next_down(), 0.0, -3e-45, f32::MIN_POSITIVE.next_down(), f32::MIN]
        {
            assert_eq!(are_equal(x, (0..ulps).fold(x, |x, _| x.next_up())), ulps <= 4, "{x}");
        }
        for x in [1.0, -1000.0, 2f64.next_down(), 0.0, -1e-323, f64::MIN] {
            assert_eq!(are_equal(x, (0..ulps).fold(x, |x, _| x.next_up())), ulps <= 4, "{x}");
        }
    }
}

#[test]
fn zeros_are_equal_nan_is_not_and_infinity_is_not_the_largest_float() {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    for (a, b, equal) in [
        (0.0, -0.0, true),
        (inf, inf, true),
        (-inf, -inf, true),
        (inf, -inf, false),
        (inf, f32::MAX, false),
        (-inf, f32::MIN, false),
        (f32::MAX, f32::MIN, false),
        (1.0, -1.0, false),
        (nan, nan, false),
        (nan, inf, false),
        (nan, 0.0, false),
    ] {
        assert_eq!(are_equal(a, b), equal, "{a} and {b}");
        assert_eq!(are_equal(f64::from(a), f64::from(b)), equal, "{a} and {b}");
    }
    assert!(!are_equal(f64::INFINITY, f64::MAX) && !are_equal(f64::MAX, f64::MIN));
}

#[test]
fn integers_are_compared_exactly() {
    assert!(are_equal(2_097_152, 2_097_152) && are_equal(u64::MAX, u64::MAX));
    assert!(!are_equal(2_097_152, 2_097_153) && !are_equal(u64::MAX, u64::MAX - 1));
    assert!(!are_equal(0u8, 1) && !are_equal(i64::MIN, i64::MAX));
}

#[test]
fn another_length_shape_or_type_fails_before_any_value_is_compared() {
    assert_says(complaint(|| assert_values_eq(&[1, 2], &[3])).unwrap(), &["lengths differ"]);
    let left = Tensor::new([2, 3], vec![0.0f32; 6]).unwrap();
    for (right, cause) in [
        (Tensor::new([3, 2], vec![0.0f32; 6]), "shapes differ"),
        (Tensor::new([2, 4], vec![1.0f32; 8]), "shapes differ"),
        (Tensor::new([2, 3], vec![0.0f64; 6]), "types differ"),
    ] {
        let right = right.unwrap();
        assert_says(complaint(|| assert_tensor_eq(&left, &right)).unwrap(), &[cause]);
        let (left, right) = (left.to_sparse(), right.to_sparse());
        assert_says(complaint(|| assert_sparse_eq(&left, &right)).unwrap(), &[cause]);
    }
}

#[test]
fn a_failure_gives_the_first_difference_and_the_number_of_them() {
    let (mut left, mut right) = (vec![0; 12], vec![0; 12]);
    (left[8], right[10]) = (7, 9);
    assert_says(
        complaint(|| assert_values_eq(&left, &right)).unwrap(),
        &["2 places", "[8]: 7 and 0"],
    );
    let [left, right] = [left, right].map(|values| Tensor::new([2, 2, 3], values).unwrap());
    let parts = ["2 places", "[1, 0, 2]: 7 and 0"];
    assert_says(complaint(|| assert_tensor_eq(&left, &right)).unwrap(), &parts);
    assert_says(
        complaint(|| assert_sparse_eq(&left.to_sparse(), &right.to_sparse())).unwrap(),
        &parts,
    );
}

#[test]
fn sparse_arrays_are_equal_if_their_dense_forms_are() {
    let sparse = |split, indices: &[usize], values: &[i32]| {
        Sparse::new([2, usize::MAX], vec![0, split, values.len()], indices.into(), values.into())
            .unwrap()
    };
    let plain = sparse(2, &[1, 3], &[5, 6]);
    assert_sparse_eq(&plain, &sparse(4, &[3, 0, 1, 3], &[2, 0, 5, 4]));
    let in_another_row = sparse(1, &[1, 3], &[5, 6]);
    assert_says(
        complaint(|| assert_sparse_eq(&plain, &in_another_row)).unwrap(),
        &["[0, 3]: 6 and 0"],
    );
}

#[test]
fn half_floats_are_compared_in_their_own_steps() {
    let above_one = |steps: u16| [batchline::data::f16::from_bits(0x3c00 + steps)];
    assert_values_eq(&above_one(0), &above_one(4));
    assert!(catch_unwind(|| assert_values_eq(&above_one(0), &above_one(5))).is_err());
}
