//! Random erasing.

use std::ops::RangeInclusive;

use super::deferred::{Erased, Fill};
use super::lazy::LazyImage;
use super::random::{Interval, RATIOS, check_interval, check_range, draw_sides};
use super::step::{Form, ImageTransform};
use crate::error::{Result, require};
use crate::format::image::Area;
use crate::random::rng::SeededRng;

/// Overwrites a random rectangle, at random. If ten draws do not fit, it leaves the image alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomErasing {
    probability: f64,
    scale: Interval,
    ratio: Interval,
    /// `None` is noise.
    value: Option<[f32; 3]>,
}

impl RandomErasing {
    /// With this probability, a scale from 0.02 to 0.33, a ratio from 0.3 to 3.3, and the value 0.
    pub fn new(probability: f64) -> Self {
        Self { probability, scale: 0.02..=0.33, ratio: 0.3..=3.3, value: Some([0.0; 3]) }
    }

    /// Sets the rectangle's share of the area, which is drawn uniformly.
    pub fn scale(self, scale: RangeInclusive<f64>) -> Self {
        Self { scale, ..self }
    }

    /// Sets the rectangle's height over its width, whose logarithm is drawn uniformly.
    pub fn ratio(self, ratio: RangeInclusive<f64>) -> Self {
        Self { ratio, ..self }
    }

    /// Sets what is written for red, green and blue. After [`Normalize`](super::Normalize) that is
    /// any number, and otherwise one from 0 to 1.
    pub fn value(self, value: [f32; 3]) -> Self {
        Self { value: Some(value), ..self }
    }

    /// Writes standard normal noise, as torchvision's `value="random"` does. It must then follow
    /// [`Normalize`](super::Normalize).
    pub fn noise(self) -> Self {
        Self { value: None, ..self }
    }

    fn draw(&self, size: [usize; 2], rng: &mut SeededRng) -> Option<Area> {
        let mut draws = (0..10).map(|_| draw_sides(size, &self.scale, &self.ratio, rng));
        let sides = draws.find(|sides| sides[0] < size[0] && sides[1] < size[1])?;
        Some([0, 1].map(|axis| {
            let start = rng.below(size[axis] - sides[axis] + 1);
            start..start + sides[axis]
        }))
    }
}

impl ImageTransform for RandomErasing {
    fn output_form(&self, input: Form) -> Result<Form> {
        check_range("the probability", self.probability, 0.0..=1.0)?;
        check_interval("the scale", &self.scale, 0.0..=1.0)?;
        check_interval("the ratio", &self.ratio, RATIOS)?;
        require!(self.value.is_some() || input.is_normalized, "noise must follow `Normalize`")?;
        let bounds = if input.is_normalized { -65_504.0..=65_504.0 } else { 0.0..=1.0 };
        for &value in self.value.iter().flatten() {
            check_range("the value", value.into(), bounds.clone())?;
        }
        Ok(input)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()> {
        let (size, happens) = (image.size(), rng.uniform() < self.probability);
        let Some(area) = happens.then(|| self.draw(size, rng)).flatten() else { return Ok(()) };
        if let Some(value) = self.value.filter(|_| image.deferred.normalize.is_none()) {
            let ([rows, columns], pixels) = (area, image.pixels()?);
            let [red, green, blue] = value.map(|x| (x * 255.0).round() as u8);
            rows.for_each(|y| pixels[y * size[1]..][columns.clone()].fill([red, green, blue, 0]));
        } else {
            let fill = self.value.map_or_else(|| Fill::Noise(rng.next_u64()), Fill::Value);
            image.deferred.erased.push(Erased { area, fill, reversed: [false; 2] });
        }
        Ok(())
    }
}
