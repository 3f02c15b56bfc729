//! Samplers that favour some indices.

use std::sync::Arc;

use async_stream::try_stream;

use super::alias::AliasTable;
use super::draws::{Draws, drawn, numbers, stage};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Length, Stage};
use crate::rng::SeededRng;
use crate::stream::flow::Generated;

/// Relative to the largest. Less could round to 0, or make an infinite time in [`race`].
const LEAST_WEIGHT: f64 = 1e-300;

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
    let table = Arc::new(AliasTable::new(&weights));
    Pipeline::source(stage, Length::Exactly(draws as u64), move |mut start| {
        let (table, mut rng, mut next) = (table.clone(), start.shared_key().rng(0), 0);
        Ok(Draws::new(start.epoch, numbers(&mut start, draws)?, move |draws, _| {
            for draw in draws {
                if *draw != next {
                    rng.seek(*draw as u128 * AliasTable::WORDS_PER_DRAW);
                }
                (next, *draw) = (*draw + 1, table.draw(&mut rng));
            }
        }))
    })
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
    let enough = match draws <= drawable {
        true => Ok(()),
        false => Err(Error::setup(format!(
            "{draws} distinct draws need as many weights above 0, but there are {drawable}"
        ))),
    };
    let weights = Arc::new(weights);
    Pipeline::source(stage.checked(enough), Length::Exactly(draws as u64), move |mut start| {
        let (weights, numbers, rng) =
            (weights.clone(), numbers(&mut start, draws)?, start.shared_key().rng(0));
        Ok(Generated(Box::pin(try_stream! {
            let order = start.site.run.cpu.run(move || Ok(race(&weights, draws, rng))).await?;
            for number in numbers {
                yield drawn(start.epoch, number, (order[number].1, 0));
            }
        })))
    })
}

/// The stage, and the weights scaled to at most 1 so that their sum cannot overflow.
/// Bad weights become the stage's fault, and none are returned.
fn prepare(
    name: &'static str,
    weights: impl IntoIterator<Item: Into<f64>>,
    draws: usize,
) -> (Stage, Vec<f64>) {
    let mut weights: Vec<f64> = weights.into_iter().map(Into::into).collect();
    let digest =
        weights.iter().fold(Digest::default(), |digest, weight| digest.word(weight.to_bits()));
    let stage = stage(
        name,
        format_args!("{} weights #{:016x}, draws={draws}", weights.len(), digest.finish()),
    );
    match largest(&weights) {
        Ok(largest) => {
            for weight in weights.iter_mut().filter(|weight| **weight > 0.0) {
                *weight = (*weight / largest).max(LEAST_WEIGHT);
            }
            (stage, weights)
        }
        Err(error) => (stage.checked(Err(error)), Vec::new()),
    }
}

fn largest(weights: &[f64]) -> Result<f64> {
    if let Some(index) = weights.iter().position(|weight| !weight.is_finite() || *weight < 0.0) {
        return Err(Error::setup(format!(
            "weight {index} is {}, but must be finite and not negative",
            weights[index]
        )));
    }
    let largest = weights.iter().copied().fold(0.0, f64::max);
    if largest > 0.0 { Ok(largest) } else { Err(Error::setup("no weight is above 0")) }
}

/// Gives each index an exponential arrival time at the rate of its weight, and returns the first
/// `draws` to arrive. That is the same as drawing them one by one (Efraimidis and Spirakis).
fn race(weights: &[f64], draws: usize, mut rng: SeededRng) -> Vec<(u64, usize)> {
    let entrants = weights.iter().zip(0..).filter(|(weight, _)| **weight > 0.0);
    // Floats that are not negative sort as their bits do.
    let mut times: Vec<(u64, usize)> = entrants
        .map(|(weight, index)| ((ln(1.0 - rng.uniform()).abs() / weight).to_bits(), index))
        .collect();
    if draws < times.len() {
        times.select_nth_unstable(draws);
        times.truncate(draws);
        times.shrink_to_fit();
    }
    times.sort_unstable();
    times
}

/// The logarithm of a positive normal number, by basic arithmetic alone. The last bit of the
/// platform's own differs between systems, and could swap two indices.
fn ln(x: f64) -> f64 {
    let exponent = (x.to_bits() >> 52) as i64 - 1023;
    let mantissa = f64::from_bits(x.to_bits() & ((1 << 52) - 1) | 1.0f64.to_bits());
    let (mantissa, exponent) = match mantissa > std::f64::consts::SQRT_2 {
        true => (mantissa / 2.0, exponent + 1),
        false => (mantissa, exponent),
    };
    // ln m = 2 atanh z, and z is within 0.172 of 0, so ten terms of the series are enough.
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..10).rev().fold(0.0, |sum, k| sum * z * z + 1.0 / f64::from(2 * k + 1));
    2.0 * z * series + exponent as f64 * std::f64::consts::LN_2
}

#[cfg(test)]
mod tests {
    #[test]
    fn ln_agrees_with_the_platform() {
        for x in [1.0, 0.999_999_999, 0.75, 0.7072, 0.7070, 0.5, 0.1, 1e-9, 2f64.powi(-53)] {
            assert!((super::ln(x) - x.ln()).abs() <= 1e-15 * x.ln().abs(), "ln {x}");
        }
    }
}
