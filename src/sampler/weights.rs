//! Tables of weights, and draws from them without replacement.

use crate::error::{Result, require};
use crate::random::digest::Digest;
use crate::random::math::ln;
use crate::random::rng::SeededRng;

/// Relative to the largest. Less could round to 0, or make an infinite time in [`first_arrivals`].
pub(super) const LEAST_WEIGHT: f64 = 1e-300;

/// The weights as a checkpoint records them.
pub(super) fn describe(weights: &[f64]) -> String {
    let digest =
        weights.iter().fold(Digest::default(), |digest, weight| digest.word(weight.to_bits()));
    format!("{} weights #{:016x}", weights.len(), digest.finish())
}

/// Refuses a number that is negative or not finite.
pub(super) fn check(what: &str, values: &[f64]) -> Result<()> {
    values.iter().enumerate().try_for_each(|(at, &value)| {
        let fits = value.is_finite() && value >= 0.0;
        require!(fits, "{what} {at} is {value}, but must be finite and not negative")
    })
}

/// The weights with 1 as the largest, so that their sum cannot overflow.
pub(super) fn scaled(mut weights: Vec<f64>) -> Result<Vec<f64>> {
    check("weight", &weights)?;
    let largest = weights.iter().copied().fold(0.0, f64::max);
    for weight in weights.iter_mut().filter(|weight| **weight > 0.0) {
        *weight = (*weight / largest).max(LEAST_WEIGHT);
    }
    require!(largest > 0.0, "no weight is above 0").map(|()| weights)
}

/// A draw from the exponential distribution of rate 1.
pub(super) fn exponential(rng: &mut SeededRng) -> f64 {
    ln(1.0 - rng.uniform()).abs()
}

/// Gives each index an exponential arrival time at the rate of its weight, and returns the first
/// `draws` to arrive. That is the same as drawing them one by one (Efraimidis and Spirakis).
pub(super) fn first_arrivals(
    weights: impl Iterator<Item = f64>,
    draws: usize,
    rng: &mut SeededRng,
) -> Vec<(u64, usize)> {
    let drawable = weights.zip(0..).filter(|(weight, _)| *weight > 0.0);
    // Floats that are not negative sort as their bits do.
    let mut times: Vec<(u64, usize)> =
        drawable.map(|(weight, index)| ((exponential(rng) / weight).to_bits(), index)).collect();
    if draws < times.len() {
        times.select_nth_unstable(draws);
        times.truncate(draws);
        times.shrink_to_fit();
    }
    times.sort_unstable();
    times
}
