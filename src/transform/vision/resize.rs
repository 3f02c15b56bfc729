//! Transforms that resize.

use std::ops::RangeInclusive;

use super::image::Size;
use super::interpolation::Interpolation;
use super::lazy::LazyImage;
use super::random::{Interval, RATIOS, check_interval, draw_sides};
use super::step::{Form, ImageTransform};
use crate::error::{Result, require};
use crate::format::image::Area;
use crate::random::rng::SeededRng;

/// Resizes to `[height, width]`. One number is the shorter side, and keeps the aspect ratio.
///
/// ```
/// use batchline::SeededRng;
/// use batchline::vision::{CenterCrop, Compose, Image, Resize};
///
/// let (wide, rng) = (Image::from_rgb([20, 40], &[0; 2400])?, &mut SeededRng::new(0));
/// let smaller = Compose::new().then(Resize::new(10));
/// assert_eq!(smaller.apply(wide.clone(), rng)?.width(), 20);
/// assert_eq!(smaller.then(CenterCrop::new(8)).apply(wide, rng)?.width(), 8);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Resize {
    size: Size,
    longest: Option<usize>,
    filter: Interpolation,
}

impl Resize {
    /// With the bilinear filter.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), longest: None, filter: Interpolation::default() }
    }

    /// Makes the image smaller still if its longer side would be above this. The size must be one
    /// smaller number.
    pub fn max_size(self, longest: usize) -> Self {
        Self { longest: Some(longest), ..self }
    }

    /// Chooses another filter.
    pub fn interpolation(self, filter: Interpolation) -> Self {
        Self { filter, ..self }
    }

    fn output(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        if !self.size.is_one_number {
            return self.size.sides;
        }
        let scaled =
            |side: usize, times: usize, over: usize| side.saturating_mul(times) / over.max(1);
        let mut short = self.size.sides[0];
        let mut long = scaled(short, height.max(width), height.min(width));
        if let Some(longest) = self.longest.filter(|&longest| long > longest) {
            (short, long) = (scaled(longest, short, long).max(1), longest);
        }
        if width <= height { [long, short] } else { [short, long] }
    }
}

impl ImageTransform for Resize {
    fn output_form(&self, input: Form) -> Result<Form> {
        if let Some(longest) = self.longest {
            let fits = self.size.is_one_number && longest > self.size.sides[0];
            require!(fits, "a `max_size` of {longest} needs a size of one smaller number")?;
        }
        let fixed = input.sized(self.size)?.size.filter(|_| !self.size.is_one_number);
        input.changed_to(fixed.or(input.size.map(|size| self.output(size))))
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, _: &mut SeededRng) -> Result<()> {
        image.resize(self.output(image.size()), self.filter)
    }
}

/// Crops a random part, with a random area and aspect ratio, and resizes it.
///
/// If ten draws do not fit, it takes the largest part at the centre that has an allowed ratio.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomResizedCrop {
    size: Size,
    scale: Interval,
    ratio: Interval,
    filter: Interpolation,
}

impl RandomResizedCrop {
    /// With a scale from 0.08 to 1, a ratio from 3/4 to 4/3, and the bilinear filter.
    pub fn new(size: impl Into<Size>) -> Self {
        let (scale, ratio) = (0.08..=1.0, 3.0 / 4.0..=4.0 / 3.0);
        Self { size: size.into(), scale, ratio, filter: Interpolation::default() }
    }

    /// Sets the part's share of the area, which is drawn uniformly.
    pub fn scale(self, scale: RangeInclusive<f64>) -> Self {
        Self { scale, ..self }
    }

    /// Sets the part's width over its height, whose logarithm is drawn uniformly.
    pub fn ratio(self, ratio: RangeInclusive<f64>) -> Self {
        Self { ratio, ..self }
    }

    /// Chooses another filter.
    pub fn interpolation(self, filter: Interpolation) -> Self {
        Self { filter, ..self }
    }

    fn draw(&self, size: [usize; 2], rng: &mut SeededRng) -> Area {
        for _ in 0..10 {
            let [width, height] = draw_sides(size, &self.scale, &self.ratio, rng);
            if (1..=size[0]).contains(&height) && (1..=size[1]).contains(&width) {
                let (top, left) = (rng.below(size[0] - height + 1), rng.below(size[1] - width + 1));
                return [top..top + height, left..left + width];
            }
        }
        let most = [size[1] as f64 / self.ratio.start(), size[0] as f64 * self.ratio.end()];
        [0, 1].map(|axis| {
            let side = (most[axis].round_ties_even() as usize).clamp(1, size[axis]);
            (size[axis] - side) / 2..(size[axis] - side) / 2 + side
        })
    }
}

impl ImageTransform for RandomResizedCrop {
    fn output_form(&self, input: Form) -> Result<Form> {
        check_interval("the scale", &self.scale, 0.0..=100.0)?;
        check_interval("the ratio", &self.ratio, RATIOS)?;
        input.sized(self.size)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()> {
        image.crop(self.draw(image.size(), rng));
        image.resize(self.size.sides, self.filter)
    }
}
