//! The ranges that random transforms take, and the draws from them.

use std::ops::RangeInclusive;

use crate::error::{Result, require};
use crate::random::math::{exp, ln};
use crate::random::rng::SeededRng;

/// Refuses a value outside `bounds`, and NaN.
pub(super) fn check_range(what: &str, value: f64, bounds: RangeInclusive<f64>) -> Result<()> {
    let (least, most) = (bounds.start(), bounds.end());
    require!(bounds.contains(&value), "{what} is {value}, but must be from {least} to {most}")
}

/// A range to draw from.
pub(super) type Interval = RangeInclusive<f64>;

/// Refuses an interval that leaves `bounds`, or that ends below its start.
pub(super) fn check_interval(what: &str, interval: &Interval, bounds: Interval) -> Result<()> {
    let (start, end) = (*interval.start(), *interval.end());
    check_range(what, start, bounds.clone())?;
    check_range(what, end, bounds)?;
    require!(start <= end, "{what} falls from {start} to {end}")
}

pub(super) fn draw_from(interval: &Interval, rng: &mut SeededRng) -> f64 {
    interval.start() + (interval.end() - interval.start()) * rng.uniform()
}

/// The aspect ratios that make sense.
pub(super) const RATIOS: Interval = 1e-6..=1e6;

/// Two sides, with a uniform `share` of the area of `size` and a log-uniform `ratio` of the first
/// to the second.
pub(super) fn draw_sides(
    size: [usize; 2],
    share: &Interval,
    ratio: &Interval,
    rng: &mut SeededRng,
) -> [usize; 2] {
    let area = (size[0] * size[1]) as f64 * draw_from(share, rng);
    let ratio = exp(draw_from(&(ln(*ratio.start())..=ln(*ratio.end())), rng));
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
