//! Transforms of the values.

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
    let apply = from_fn(move |mut samples, _| {
        match samples.element_type() {
            F32 => samples
                .values_mut()?
                .iter_mut()
                .for_each(|x: &mut f32| *x = (f64::from(*x) * factor) as f32),
            F64 => samples.values_mut()?.iter_mut().for_each(|x: &mut f64| *x *= factor),
            other => return Err(needs_floats("scale", other)),
        }
        Ok(samples)
    });
    apply.describing(move |input| match input.element_type() {
        _ if !factor.is_finite() => {
            Err(format!("the factor is {factor}, but must be finite").into())
        }
        Some(F32 | F64) | None => Ok(input.clone()),
        Some(other) => Err(needs_floats("scale", other)),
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

fn needs_floats(transform: &str, found: ElementType) -> BoxError {
    format!(
        "`{transform}` needs floats of 32 or 64 bits, but the values are {found}: `cast` them first"
    )
    .into()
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
    fn run_in(&self, shape: &[usize]) -> Result<usize, BoxError> {
        let places = self.mean.len().max(self.std.len());
        let axis = self.axis.unwrap_or(shape.len().saturating_sub(1));
        match shape.get(axis) {
            None if self.axis.is_some() => {
                Err(format!("the shape {shape:?} has no axis {axis}").into())
            }
            _ if places == 1 => Ok(usize::MAX),
            Some(&len) if len == places => Ok(shape[axis + 1..].iter().product::<usize>().max(1)),
            _ => {
                Err(format!("{places} means or deviations do not fit axis {axis} of {shape:?}")
                    .into())
            }
        }
    }

    fn each<E: Copy>(&self, values: &mut [E], run: usize, f: impl Fn(E, f64, f64) -> E) {
        let moments = self.mean.iter().cycle().zip(self.std.iter().cycle());
        for (run, (&mean, &std)) in values.chunks_mut(run).zip(moments) {
            run.iter_mut().for_each(|x| *x = f(*x, mean, std));
        }
    }
}

impl Transform for Normalize {
    fn describe(&self, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
        self.check(input.storage())?;
        input.sample_shape().map(|shape| self.run_in(shape)).transpose()?;
        match input.element_type() {
            Some(F32 | F64) | None => Ok(input.clone()),
            Some(other) => Err(needs_floats("normalize", other)),
        }
    }

    fn apply(&self, mut samples: Samples, _: &mut Context) -> Result<Samples, BoxError> {
        self.check(samples.storage())?;
        let run = self.run_in(samples.sample_shape())?;
        match samples.element_type() {
            F32 => self.each(samples.values_mut::<f32>()?, run, |x, mean, std| {
                ((f64::from(x) - mean) / std) as f32
            }),
            F64 => self.each(samples.values_mut::<f64>()?, run, |x, mean, std| (x - mean) / std),
            other => return Err(needs_floats("normalize", other)),
        }
        Ok(samples)
    }
}
