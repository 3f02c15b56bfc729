//! Transforms of each pixel's values.

use std::ops::RangeInclusive;

use super::lazy::LazyImage;
use super::random::{Interval, check_interval, draw_from};
use super::step::{Form, ImageTransform};
use crate::error::{Result, require};
use crate::format::image::Rgbx;
use crate::random::rng::SeededRng;
use crate::system::processor::vectorised;

/// `(x / 255 - mean) / std` for each channel, which is torchvision's `ToTensor` and `Normalize`.
///
/// Only flips and [`RandomErasing`](super::RandomErasing) can follow it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalize {
    mean: [f32; 3],
    std: [f32; 3],
}

impl Normalize {
    /// The means and standard deviations of ImageNet.
    pub const IMAGENET: Self = Self::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);

    /// For red, green and blue, on the scale from 0 to 1.
    pub const fn new(mean: [f32; 3], std: [f32; 3]) -> Self {
        Self { mean, std }
    }

    /// For each channel, what a byte is multiplied by, and what is then added.
    fn coefficients(&self) -> [[f32; 2]; 3] {
        [0, 1, 2].map(|channel| {
            let (mean, std) = (f64::from(self.mean[channel]), f64::from(self.std[channel]));
            [(1.0 / (255.0 * std)) as f32, (0.0 - mean / std) as f32]
        })
    }
}

impl ImageTransform for Normalize {
    fn output_form(&self, input: Form) -> Result<Form> {
        let Self { mean, std } = self;
        require!(
            self.coefficients().iter().all(|[by, add]| by.is_normal() && add.is_finite()),
            "the mean {mean:?} and the deviation {std:?} must be finite, and the deviation not 0"
        )?;
        require!(!input.is_normalized, "the image is normalized already")?;
        Ok(Form { is_normalized: true, ..input })
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, _: &mut SeededRng) -> Result<()> {
        image.deferred.normalize = Some(self.coefficients());
        Ok(())
    }
}

/// Changes brightness, contrast, saturation and hue by random amounts, in a random order.
#[derive(Clone, Debug)]
#[must_use]
pub struct ColorJitter {
    brightness: Interval,
    contrast: Interval,
    saturation: Interval,
    hue: Interval,
}

impl ColorJitter {
    /// Draws each of three factors within that much of 1, and a turn of the hue within that much of
    /// 0, where 0.5 is half the circle. An amount of 0 changes nothing.
    pub fn new(brightness: f64, contrast: f64, saturation: f64, hue: f64) -> Self {
        let around_one = |amount: f64| (1.0 - amount).max(0.0)..=1.0 + amount;
        let [brightness, contrast, saturation] = [brightness, contrast, saturation].map(around_one);
        Self { brightness, contrast, saturation, hue: -hue..=hue }
    }

    /// Gives the range of the factor on brightness.
    pub fn brightness(self, factor: RangeInclusive<f64>) -> Self {
        Self { brightness: factor, ..self }
    }

    /// Gives the range of the factor on contrast.
    pub fn contrast(self, factor: RangeInclusive<f64>) -> Self {
        Self { contrast: factor, ..self }
    }

    /// Gives the range of the factor on saturation. 0 is grey.
    pub fn saturation(self, factor: RangeInclusive<f64>) -> Self {
        Self { saturation: factor, ..self }
    }

    /// Gives the range of the turn of the hue, inside -0.5 to 0.5.
    pub fn hue(self, turn: RangeInclusive<f64>) -> Self {
        Self { hue: turn, ..self }
    }
}

impl ImageTransform for ColorJitter {
    fn output_form(&self, input: Form) -> Result<Form> {
        check_interval("the brightness", &self.brightness, 0.0..=255.0)?;
        check_interval("the contrast", &self.contrast, 0.0..=255.0)?;
        check_interval("the saturation", &self.saturation, 0.0..=255.0)?;
        check_interval("the hue", &self.hue, -0.5..=0.5)?;
        input.changed_to(input.size)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()> {
        const NO_CHANGE: [f32; 4] = [1.0, 1.0, 1.0, 0.0];
        let ranges = [&self.brightness, &self.contrast, &self.saturation, &self.hue];
        let (mut order, amounts) = ([0, 1, 2, 3], ranges.map(|range| draw_from(range, rng) as f32));
        rng.shuffle(&mut order);
        for which in order.into_iter().filter(|&which| amounts[which] != NO_CHANGE[which]) {
            let (pixels, amount) = (image.pixels()?, amounts[which]);
            let blend =
                |rgb: [f32; 3], other: f32| rgb.map(|x| amount * x + (1.0 - amount) * other);
            vectorised(
                #[inline(always)]
                || match which {
                    0 => each(pixels, |rgb| blend(rgb, 0.0)),
                    1 => {
                        let sum: u64 =
                            pixels.iter().map(|&p| u64::from(grey(floats(p)) as u8)).sum();
                        let mean = (sum as f64 / pixels.len() as f64) as f32;
                        each(pixels, |rgb| blend(rgb, mean));
                    }
                    2 => each(pixels, |rgb| blend(rgb, grey(rgb))),
                    _ => each(pixels, |rgb| turn_hue(rgb, amount)),
                },
            );
        }
        Ok(())
    }
}

#[inline(always)]
fn floats(pixel: Rgbx) -> [f32; 3] {
    let word = u32::from_le_bytes(pixel);
    [0, 8, 16].map(|shift| f32::from((word >> shift) as u8))
}

/// Fractions are cut off, as torchvision cuts them.
#[inline(always)]
fn each(pixels: &mut [Rgbx], change: impl Fn([f32; 3]) -> [f32; 3]) {
    // A whole number below 2^23 stands in the low bits of its sum with that. `as` would check each.
    let byte = |x: f32| (x.clamp(0.0, 255.0).trunc() + 8_388_608.0).to_bits() & 255;
    for pixel in pixels {
        let [red, green, blue] = change(floats(*pixel));
        *pixel = (byte(red) | byte(green) << 8 | byte(blue) << 16).to_le_bytes();
    }
}

#[inline(always)]
fn grey([red, green, blue]: [f32; 3]) -> f32 {
    (0.2989 * red + 0.587 * green + 0.114 * blue).trunc()
}

/// Through hue, saturation and value, of which only the first changes.
#[inline(always)]
fn turn_hue([red, green, blue]: [f32; 3], turn: f32) -> [f32; 3] {
    let most = red.max(green).max(blue);
    let spread = most - red.min(green).min(blue);
    let (sector, offset) = match (most == red, most == green) {
        (true, _) => (0.0, green - blue),
        (_, true) => (2.0, blue - red),
        _ => (4.0, red - green),
    };
    let sixths = sector + offset / spread.max(1.0) + 6.0 * turn;
    let channel = |start: f32| {
        let at = start + sixths - 6.0 * ((start + sixths) / 6.0).floor();
        // torchvision goes back to bytes by a factor of 255.999.
        (most - spread * at.min(4.0 - at).clamp(0.0, 1.0)) * (255.999 / 255.0)
    };
    [channel(5.0), channel(3.0), channel(1.0)]
}
