//! Comparisons that allow for rounding.

use std::collections::BTreeMap;

use crate::data::element::{Number, typed};
use crate::data::{Element, ElementType, Sparse, Tensor};

const ULPS: u64 = 4;

fn is_close<E: Element>(left: E, right: E) -> bool {
    let (Number::Float(a), Number::Float(b)) = (left.widen(), right.widen()) else {
        return left == right;
    };
    // The number of floats between 0 and `x`, with its sign.
    let place = |x: f64| {
        let steps: u64 = match E::TYPE {
            ElementType::F16 => half::f16::from_f64(x.abs()).to_bits().into(),
            ElementType::BF16 => half::bf16::from_f64(x.abs()).to_bits().into(),
            ElementType::F32 => (x.abs() as f32).to_bits().into(),
            _ => x.abs().to_bits(),
        };
        if x < 0.0 { -(steps as i64) } else { steps as i64 }
    };
    a == b || (a.is_finite() && b.is_finite() && place(a).abs_diff(place(b)) <= ULPS)
}

/// Panics at the first pair that differs. `name` gives the coordinates of a place.
#[track_caller]
fn compare<E: Element>(left: &[E], right: &[E], name: impl Fn(usize) -> Vec<usize>) {
    let mut differing = (0..left.len()).filter(|&at| !is_close(left[at], right[at]));
    if let Some(at) = differing.next() {
        let (count, left, right, at) = (1 + differing.count(), left[at], right[at], name(at));
        panic!("the values differ in {count} places, first at {at:?}: {left:?} and {right:?}");
    }
}

/// Panics unless the lengths are equal, and so are the values: integers exactly, and floats to
/// within 4 units in their last place.
///
/// +0 equals -0, an infinity equals only itself, and NaN equals nothing.
///
/// ```
/// batchline::testing::assert_values_eq(&[0.1 + 0.2, 0.0], &[0.3, -0.0]);
/// ```
#[track_caller]
pub fn assert_values_eq<E: Element>(left: &[E], right: &[E]) {
    assert_eq!(left.len(), right.len(), "the lengths differ");
    compare(left, right, |at| vec![at]);
}

/// [`assert_values_eq`] on tensors, which must also have one shape and type.
#[track_caller]
pub fn assert_tensor_eq(left: &Tensor, right: &Tensor) {
    assert_eq!(left.shape(), right.shape(), "the shapes differ");
    assert_eq!(left.element_type(), right.element_type(), "the element types differ");
    typed!(left.element_type(), E => {
        let [ours, theirs] = [left, right].map(|tensor| tensor.values::<E>().expect("the types are equal"));
        compare(ours, theirs, |at| coordinates(at, left.shape()));
    });
}

/// [`assert_tensor_eq`] on the dense forms, without making them. The order of a row's entries, and
/// stored zeros, make no difference.
#[track_caller]
pub fn assert_sparse_eq(left: &Sparse, right: &Sparse) {
    assert_eq!(left.shape(), right.shape(), "the shapes differ");
    assert_eq!(left.element_type(), right.element_type(), "the element types differ");
    let name = |(row, index)| [vec![row], coordinates(index, &left.shape()[1..])].concat();
    typed!(left.element_type(), E => {
        let (places, (ours, theirs)): (Vec<_>, (Vec<_>, Vec<_>)) = entries::<E>([left, right]).unzip();
        compare(&ours, &theirs, |at| name(places[at]));
    });
}

/// The values of both arrays at each row and index where either has an entry.
fn entries<E: Element>(both: [&Sparse; 2]) -> impl Iterator<Item = ((usize, usize), (E, E))> {
    let mut cells = BTreeMap::<_, [E; 2]>::new();
    for (side, sparse) in both.into_iter().enumerate() {
        let values = sparse.values::<E>().expect("the types are equal");
        for (row, ends) in sparse.offsets().windows(2).enumerate() {
            let span = ends[0]..ends[1];
            for (&index, &value) in sparse.indices()[span.clone()].iter().zip(&values[span]) {
                let cell = &mut cells.entry((row, index)).or_default()[side];
                *cell = cell.plus(value).expect("the entries at one index overflow");
            }
        }
    }
    cells.into_iter().map(|(place, both)| (place, both.into()))
}

fn coordinates(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut place = vec![0; shape.len()];
    for (coordinate, dim) in place.iter_mut().zip(shape).rev() {
        (*coordinate, at) = (at % dim, at / dim);
    }
    place
}
