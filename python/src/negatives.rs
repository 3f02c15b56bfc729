//! Negative classes for the examples of a batch.

use batchline::BoxError;
use batchline::data::{ElementType, Tensor};
use batchline::sampler::{self, Negatives};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::collate::to_tensor;
use crate::errors::{OrRaise, misuse};
use crate::item::Item;
use crate::stages::{Shape, Stages, collated};

#[pyclass(frozen, module = "batchline._native")]
pub struct CandidateSampler(sampler::CandidateSampler);

#[pymethods]
impl CandidateSampler {
    #[staticmethod]
    fn uniform(py: Python<'_>, classes: usize) -> PyResult<Self> {
        sampler::CandidateSampler::uniform(classes).map(Self).or_raise(py)
    }

    #[staticmethod]
    fn log_uniform(py: Python<'_>, classes: usize) -> PyResult<Self> {
        sampler::CandidateSampler::log_uniform(classes).map(Self).or_raise(py)
    }

    #[staticmethod]
    fn from_weights(py: Python<'_>, weights: Vec<f64>, power: f64) -> PyResult<Self> {
        py.detach(|| sampler::CandidateSampler::from_weights_with_power(weights, power))
            .map(Self)
            .or_raise(py)
    }

    fn probability(&self, class: usize) -> f64 {
        self.0.probability(class)
    }
}

/// An example's true classes.
fn labels(example: &Item, field: &str) -> Result<Vec<usize>, String> {
    let example = if let Item::Keyed(pair) = example { &pair[1] } else { example };
    if let Item::Document(_) = example {
        return labels(&example.clone().expanded(), field);
    }
    let classes = || {
        let labels = to_tensor(example.get(field)?)?.into_owned().cast(ElementType::U64).ok()?;
        labels
            .values::<u64>()
            .ok()?
            .iter()
            .map(|&class| usize::try_from(class).ok())
            .collect::<Option<_>>()
    };
    example.field(field)?;
    classes().ok_or_else(|| {
        format!("the field {field:?} must hold classes, which are whole numbers from 0 up")
    })
}

/// The stage before must have made batches.
#[pyfunction]
pub fn with_negatives(
    stages: &Stages,
    sampler: &CandidateSampler,
    count: usize,
    field: String,
    is_shared: bool,
) -> PyResult<Stages> {
    let Shape::Batches(batches, Some(collator)) = &stages.shape else {
        return Err(PyValueError::new_err(
            "`with_negatives` must come straight after a stage that makes batches, with no `collate`",
        ));
    };
    let (own, collator) = (field.clone(), collator.clone());
    let classes = move |example: &Item| labels(example, &own).unwrap_or_default();
    let drawn = match is_shared {
        true => batches.fresh().with_shared_negatives(&sampler.0, count, classes),
        false => batches.fresh().with_negatives(&sampler.0, count, classes),
    };
    let collate = move |(examples, negatives): (Vec<Item>, Negatives)| -> Result<Item, BoxError> {
        examples
            .iter()
            .try_for_each(|example| labels(example, &field).map(drop))
            .map_err(misuse)?;
        let shape = if is_shared { vec![count] } else { vec![examples.len(), count] };
        let mut batch = collator.batch(examples)?;
        let expected = |classes: &Tensor| -> batchline::Result<Item> {
            let all = classes.clone().cast(ElementType::U64)?;
            let counts = all
                .values::<u64>()?
                .iter()
                .map(|&class| negatives.expected_count(class as usize) as f32);
            Tensor::new(classes.shape(), Vec::from_iter(counts)).map(Item::from)
        };
        let sampled = Tensor::from(negatives.sampled().to_vec()).reshape(shape)?;
        let of_labels = to_tensor(batch.field(&field)?).and_then(|labels| expected(&labels).ok());
        let of_labels =
            of_labels.ok_or_else(|| misuse("every example needs equally many true classes"))?;
        batch.set("label_counts", of_labels);
        batch.set("negative_counts", expected(&sampled)?);
        batch.set("negatives", sampled.into());
        Ok(batch)
    };
    Ok(collated(drawn, collate).into())
}
