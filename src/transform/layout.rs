//! Transforms of the shape and the storage.

use super::one::{Transform, from_fn};
use crate::data::element::{Number, typed};
use crate::data::{Element, ElementType, Samples, Sparse, Storage, volume};
use crate::error::{BoxError, positive};

/// Gives each sample another shape with as many elements, dense or sparse, with no copy.
pub fn reshape(shape: impl Into<Vec<usize>>) -> impl Transform {
    let shape: Vec<usize> = shape.into();
    let described = shape.clone();
    let apply = from_fn(move |mut samples, _| {
        check_reshape(samples.sample_shape(), &shape)?;
        let whole = [&[samples.len()], &shape[..]].concat();
        *samples.shape_mut() = whole;
        Ok(samples)
    });
    apply.describing(move |input| {
        check_reshape(input.sample_shape().unwrap_or(&described), &described)?;
        Ok(input.clone().with_sample_shape(described.clone()))
    })
}

fn check_reshape(from: &[usize], to: &[usize]) -> Result<(), BoxError> {
    let (has, needs) = (volume(from)?, volume(to)?);
    let fault = || format!("a sample of {from:?} has {has} values, but {to:?} needs {needs}");
    if has == needs { Ok(()) } else { Err(fault().into()) }
}

/// Writes out the zeros of a sparse stream.
pub fn to_dense() -> impl Transform {
    from_fn(|samples, _| Ok(samples.into_dense()?.into()))
        .describing(|input| Ok(input.clone().with_storage(Storage::Dense)))
}

/// Keeps only the values that are not zero.
pub fn to_sparse() -> impl Transform {
    from_fn(|samples, _| Ok(samples.into_sparse().into()))
        .describing(|input| Ok(input.clone().with_storage(Storage::Sparse)))
}

/// Turns each class number of a dense stream into `classes` values of `f32`, with a 1 in its place.
///
/// They make a new last axis, or replace a last axis of length 1. A value that is not a whole
/// number below `classes` makes a bad record.
pub fn one_hot(classes: usize, storage: Storage) -> impl Transform {
    let apply = from_fn(move |samples, _| {
        check_one_hot(classes, samples.storage())?;
        let (shape, labels) =
            (hot_shape(samples.sample_shape(), classes), volume(samples.sample_shape())?);
        volume(&shape)?;
        let indices = typed!(samples.element_type(), E => hot_indices(samples.values::<E>()?, labels, classes))?;
        let (offsets, ones) =
            ((0..=samples.len()).map(|row| row * labels).collect(), vec![1f32; indices.len()]);
        let hot = Sparse::new([&[samples.len()], &shape[..]].concat(), offsets, indices, ones)?;
        Ok(if storage == Storage::Dense { Samples::Dense(hot.to_dense()?) } else { hot.into() })
    });
    apply.describing(move |input| {
        check_one_hot(classes, input.storage())?;
        let shape = input.sample_shape().map(|shape| hot_shape(shape, classes));
        let output = input.clone().with_storage(storage).with_element_type(ElementType::F32);
        Ok(output.with_sample_shape(shape))
    })
}

fn check_one_hot(classes: usize, input: Storage) -> Result<(), BoxError> {
    positive("the number of classes", classes)?;
    match input {
        Storage::Dense => Ok(()),
        Storage::Sparse => Err("`one_hot` needs class numbers, but the stream is sparse".into()),
    }
}

fn hot_shape(shape: &[usize], classes: usize) -> Vec<usize> {
    [shape.strip_suffix(&[1]).unwrap_or(shape), &[classes]].concat()
}

/// Where each value's 1 lies in its sample, which has `labels` of them.
fn hot_indices<E: Element>(
    values: &[E],
    labels: usize,
    classes: usize,
) -> Result<Vec<usize>, String> {
    let index = |(value, label): (&E, usize)| {
        let class = match value.widen() {
            Number::Integer(whole) => usize::try_from(whole).ok(),
            Number::Float(real) => (real >= 0.0 && real.fract() == 0.0).then_some(real as usize),
        };
        match class {
            Some(class) if class < classes => Ok(label * classes + class),
            _ => Err(format!("{value} is not a class below {classes}")),
        }
    };
    values.iter().zip((0..labels).cycle()).map(index).collect()
}
