//! The ranges that random transforms take, and the draws from them.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::random::math::{exp, ln};
use crate::random::rng::SeededRng;

/// Refuses a value outside `bounds`, and NaN.
pub(super) fn check_range(what: &str, value: f64, bounds: RangeInclusive<f64>) -> Result<()> {
    let (least, most) = (bounds.start(), bounds.end());
    match bounds.contains(&value) {
        true => Ok(()),
        false => {
            Err(Error::setup(format!("{what} is {value}, but must be from {least} to {most}")))
        }
    }
}

/// A range to draw from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval(pub f64, pub f64);

impl Interval {
    /// The aspect ratios that make sense.
    pub(super) const RATIOS: RangeInclusive<f64> = 1e-6..=1e6;

    pub(super) fn of(range: RangeInclusive<f64>) -> Self {
        Self(*range.start(), *range.end())
    }

    pub(super) fn check(self, what: &str, bounds: RangeInclusive<f64>) -> Result<()> {
        check_range(what, self.0, bounds.clone())?;
        check_range(what, self.1, bounds)?;
        match self.0 <= self.1 {
            true => Ok(()),
            false => Err(Error::setup(format!("{what} falls from {} to {}", self.0, self.1))),
        }
    }

    pub(super) fn draw(self, rng: &mut SeededRng) -> f64 {
        self.0 + (self.1 - self.0) * rng.uniform()
    }
}

/// Two sides, with a uniform `share` of the area of `size` and a log-uniform `ratio` of the first
/// to the second.
pub(super) fn draw_sides(
    size: [usize; 2],
    share: Interval,
    ratio: Interval,
    rng: &mut SeededRng,
) -> [usize; 2] {
    let area = (size[0] * size[1]) as f64 * share.draw(rng);
    let ratio = exp(Interval(ln(ratio.0), ln(ratio.1)).draw(rng));
    [area * ratio, area / ratio].map(|square| square.sqrt().round_ties_even() as usize)
}

/// Two independent draws from the standard normal distribution, by Marsaglia's polar method.
pub(super) fn normals(rng: &mut SeededRng) -> [f64; 2] {
    loop {
        let point = [(); 2].map(|()| 2.0 * rng.uniform() - 1.0);
        let square = point[0] * point[0] + point[1] * point[1];
        if square > 0.0 && square < 1.0 {
            let factor = (-2.0 * ln(square) / square).sqrt();
            return point.map(|x| x * factor);
        }
    }
}
