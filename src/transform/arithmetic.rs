//! Transforms of the values.

use std::iter::zip;

use super::one::{Context, Transform, from_fn};
use crate::data::ElementType::{self, F32, F64};
use crate::data::{Samples, Storage, StreamDescription};
use crate::error::BoxError;

/// Converts the values as [`Tensor::cast`](crate::data::Tensor::cast) does, dense or sparse.
pub fn cast(to: ElementType) -> impl Transform {
    let apply = from_fn(move |mut samples, _| {
        let values = samples.stored_mut();
        *values = values.clone().cast(to)?;
        Ok(samples)
    });
    apply.describing(move |input| Ok(input.clone().with_element_type(to)))
}

/// Multiplies floats by a finite factor, dense or sparse.
pub fn scale(factor: f64) -> impl Transform {
    let apply = from_fn(move |samples, _| map_floats("scale", samples, ALL, [|x| x * factor]));
    apply.describing(move |input| match factor.is_finite() {
        true => describe_floats("scale", input),
        false => Err(format!("the factor is {factor}, but must be finite").into()),
    })
}

/// `(x - mean) / std` on dense floats. Give one number for all, or one for each place on the last
/// axis of a sample.
pub fn normalize(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> impl Transform {
    Normalize { axis: None, mean: mean.into(), std: std.into() }
}

/// [`normalize`] along another axis of a sample, such as 0 for the channels of `[3, height, width]`.
pub fn normalize_along(
    axis: usize,
    mean: impl Into<Vec<f64>>,
    std: impl Into<Vec<f64>>,
) -> impl Transform {
    Normalize { axis: Some(axis), mean: mean.into(), std: std.into() }
}

/// A run that holds all the values.
const ALL: usize = usize::MAX;

/// Cuts the values into runs of `len`, and changes each run by the next of `changes`.
fn map_floats(
    transform: &str,
    mut samples: Samples,
    len: usize,
    changes: impl IntoIterator<Item: Fn(f64) -> f64>,
) -> Result<Samples, BoxError> {
    match samples.element_type() {
        F32 => zip(samples.values_mut::<f32>()?.chunks_mut(len), changes)
            .for_each(|(run, change)| run.iter_mut().for_each(|x| *x = change((*x).into()) as f32)),
        F64 => zip(samples.values_mut::<f64>()?.chunks_mut(len), changes)
            .for_each(|(run, change)| run.iter_mut().for_each(|x| *x = change(*x))),
        other => return Err(needs_floats(transform, other)),
    }
    Ok(samples)
}

fn describe_floats(name: &str, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
    match input.element_type() {
        Some(F32 | F64) | None => Ok(input.clone()),
        Some(other) => Err(needs_floats(name, other)),
    }
}

fn needs_floats(transform: &str, found: ElementType) -> BoxError {
    let needs = format!("`{transform}` needs floats of 32 or 64 bits");
    format!("{needs}, but the values are {found}: `cast` them first").into()
}

struct Normalize {
    axis: Option<usize>,
    mean: Vec<f64>,
    std: Vec<f64>,
}

impl Normalize {
    fn check(&self, storage: Storage) -> Result<(), BoxError> {
        let (means, stds) = (self.mean.len(), self.std.len());
        if storage != Storage::Dense {
            Err("`normalize` would fill the zeros of a sparse stream: use `to_dense` first".into())
        } else if means.min(stds) == 0 || (means != stds && means.min(stds) > 1) {
            Err(format!("there are {means} means and {stds} standard deviations").into())
        } else if let Some(mean) = self.mean.iter().find(|mean| !mean.is_finite()) {
            Err(format!("a mean is {mean}, but must be finite").into())
        } else if let Some(std) = self.std.iter().find(|std| !std.is_finite() || **std <= 0.0) {
            Err(format!("a standard deviation is {std}, but must be finite and above 0").into())
        } else {
            Ok(())
        }
    }

    /// How many values in a row share a mean.
    fn run_in(&self, shape: &[usize]) -> Result<usize, String> {
        let places = self.mean.len().max(self.std.len());
        let axis = self.axis.unwrap_or(shape.len().saturating_sub(1));
        match shape.get(axis) {
            None if self.axis.is_some() => Err(format!("the shape {shape:?} has no axis {axis}")),
            _ if places == 1 => Ok(ALL),
            Some(&len) if len == places => Ok(shape[axis + 1..].iter().product::<usize>().max(1)),
            _ => Err(format!("{places} means or deviations do not fit axis {axis} of {shape:?}")),
        }
    }
}

impl Transform for Normalize {
    fn describe(&self, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
        self.check(input.storage())?;
        input.sample_shape().map(|shape| self.run_in(shape)).transpose()?;
        describe_floats("normalize", input)
    }

    fn apply(&self, samples: Samples, _: &mut Context) -> Result<Samples, BoxError> {
        self.check(samples.storage())?;
        let run = self.run_in(samples.sample_shape())?;
        let moments = zip(self.mean.iter().cycle(), self.std.iter().cycle());
        let changes = moments.map(|(&mean, &std)| move |x| (x - mean) / std);
        map_floats("normalize", samples, run, changes)
    }
}
