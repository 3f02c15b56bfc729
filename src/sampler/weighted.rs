//! Samplers that favour some indices.

use std::sync::Arc;

use async_stream::try_stream;

use super::alias::AliasTable;
use super::draws::{drawn, independent, numbers, stage};
use super::weights::{self, first_arrivals};
use crate::error::require;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Length, StageInfo};
use crate::stream::flow::Generated;

/// `draws` independent draws an epoch, of each index in proportion to its weight.
///
/// Weights must be finite, not negative and not all 0; they need not sum to 1. Two draws of one
/// index get different generators from seeded maps.
///
/// ```
/// use batchline::prelude::*;
///
/// let draws: Vec<_> = sampler::weighted([3.0, 0.0, 1.0], 4000).blocking().collect::<Result<_, _>>()?;
/// let count = |index| draws.iter().filter(|&&drawn| drawn == index).count();
/// assert!((2900..3100).contains(&count(0)));
/// assert_eq!(count(1), 0);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn weighted(weights: impl IntoIterator<Item: Into<f64>>, draws: usize) -> Pipeline<usize> {
    let (stage, weights) = prepare("weighted", weights, draws);
    let table = AliasTable::new(&weights);
    independent(stage, Length::Exactly(draws as u64), 1, move |rng| table.pick(rng.next_u64()))
}

/// `draws` distinct indices an epoch, each drawn in proportion to its weight among those left.
///
/// At least `draws` weights must be above 0. Each epoch's order is worked out on a worker when it
/// starts, in 16 bytes an index.
///
/// ```
/// use batchline::prelude::*;
///
/// let sampler = sampler::weighted_without_replacement([1e-9, 0.0, 1.0], 2);
/// assert_eq!(sampler.blocking().collect::<Result<Vec<_>, _>>()?, [2, 0]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn weighted_without_replacement(
    weights: impl IntoIterator<Item: Into<f64>>,
    draws: usize,
) -> Pipeline<usize> {
    let (stage, weights) = prepare("weighted_without_replacement", weights, draws);
    let drawable = weights.iter().filter(|&&weight| weight > 0.0).count();
    let enough = require!(
        draws <= drawable,
        "{draws} distinct draws need as many weights above 0, but there are {drawable}"
    );
    let weights = Arc::new(weights);
    Pipeline::source(stage.checked(enough), Length::Exactly(draws as u64), move |mut start| {
        let (weights, numbers, mut rng) =
            (weights.clone(), numbers(&mut start, draws)?, start.shared_key().rng(0));
        Ok(Generated(Box::pin(try_stream! {
            let order = start.handle.run.cpu.run(move || Ok(first_arrivals(weights.iter().copied(), draws, &mut rng))).await?;
            for number in numbers {
                yield drawn(start.epoch, number, (order[number].1, 0));
            }
        })))
    })
}

/// The stage, and the scaled weights. Bad weights become the stage's fault, and none are returned.
fn prepare(
    name: &'static str,
    weights: impl IntoIterator<Item: Into<f64>>,
    draws: usize,
) -> (StageInfo, Vec<f64>) {
    let weights: Vec<f64> = weights.into_iter().map(Into::into).collect();
    let stage = stage(name, format_args!("{}, draws={draws}", weights::describe(&weights)));
    match weights::scaled(weights) {
        Ok(weights) => (stage, weights),
        Err(error) => (stage.checked(Err(error)), Vec::new()),
    }
}
