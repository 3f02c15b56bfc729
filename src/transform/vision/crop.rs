//! Transforms that crop, and pad where they must.

use super::image::{Image, Size};
use super::lazy::LazyImage;
use super::random::check_range;
use super::step::{Form, ImageTransform};
use crate::data::buffer::with_room;
use crate::error::{Error, Result};
use crate::random::rng::SeededRng;

/// What lies beyond the edge of an image, shown for a row `a b c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PaddingMode {
    /// This red, green and blue.
    Constant([u8; 3]),
    /// `a a | a b c | c c`
    Edge,
    /// `c b | a b c | b a`
    Reflect,
    /// `b a | a b c | c b`
    Symmetric,
}

const BLACK: PaddingMode = PaddingMode::Constant([0; 3]);

impl PaddingMode {
    /// Which of `len` pixels is seen at `place`.
    fn source(self, place: i64, len: usize) -> Option<usize> {
        let len = len as i64;
        let folded = |period: i64, last: i64| {
            let at = place.rem_euclid(period.max(1));
            if at < len { at } else { last - at }
        };
        let at = match self {
            Self::Constant(_) => Some(place).filter(|at| (0..len).contains(at))?,
            Self::Edge => place.clamp(0, len - 1),
            Self::Reflect => folded(2 * len - 2, 2 * len - 2),
            Self::Symmetric => folded(2 * len, 2 * len - 1),
        };
        Some(at as usize)
    }

    /// Crops to `size`. `source` gives, for an axis and a place on it, the pixel that is seen there.
    fn crop(
        self,
        image: &mut LazyImage<'_>,
        size: [usize; 2],
        source: impl Fn(usize, i64) -> Option<usize>,
    ) -> Result<()> {
        let sources =
            [0, 1].map(|axis| Vec::from_iter((0..size[axis] as i64).map(|at| source(axis, at))));
        let used = sources.each_ref().map(|sources| {
            let used = sources.iter().flatten().copied();
            used.clone().min().unwrap_or(0)..used.max().unwrap_or(0) + 1
        });
        image.crop(used.clone());
        let is_inside = |at: usize| used[at].clone().map(Some).eq(sources[at].iter().copied());
        if is_inside(0) && is_inside(1) {
            return Ok(());
        }
        let [red, green, blue] = if let Self::Constant(colour) = self { colour } else { [0; 3] };
        let (pixels, mut padded) = (image.pixels()?, with_room(size[0] * size[1])?);
        for row in &sources[0] {
            padded.extend(sources[1].iter().map(|column| match row.zip(*column) {
                Some((y, x)) => pixels[(y - used[0].start) * used[1].len() + x - used[1].start],
                None => [red, green, blue, 0],
            }));
        }
        image.replace(Image::new(size, padded))
    }
}

/// Crops from `corner`, with black where the image has no pixel.
fn crop_at(image: &mut LazyImage<'_>, corner: [i64; 2], size: [usize; 2]) -> Result<()> {
    let had = image.size();
    BLACK.crop(image, size, |axis, at| BLACK.source(corner[axis].saturating_add(at), had[axis]))
}

/// Crops a given box. What lies outside the image is black.
#[derive(Clone, Copy, Debug)]
pub struct Crop {
    corner: [usize; 2],
    size: Size,
}

impl Crop {
    /// The box whose first pixel is in row `top` and column `left`.
    pub fn new(top: usize, left: usize, size: impl Into<Size>) -> Self {
        Self { corner: [top, left], size: size.into() }
    }
}

impl ImageTransform for Crop {
    fn output_form(&self, input: Form) -> Result<Form> {
        input.sized(self.size)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, _: &mut SeededRng) -> Result<()> {
        crop_at(image, self.corner.map(|at| at.try_into().unwrap_or(i64::MAX)), self.size.sides)
    }
}

/// Crops the centre. A smaller image is padded with black.
#[derive(Clone, Copy, Debug)]
pub struct CenterCrop(Size);

impl CenterCrop {
    /// To this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self(size.into())
    }
}

impl ImageTransform for CenterCrop {
    fn output_form(&self, input: Form) -> Result<Form> {
        input.sized(self.0)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, _: &mut SeededRng) -> Result<()> {
        let corner = [0, 1].map(|axis| {
            let margin = (image.size()[axis] as f64 - self.0.sides[axis] as f64) / 2.0;
            (if margin < 0.0 { margin } else { margin.round_ties_even() }) as i64
        });
        crop_at(image, corner, self.0.sides)
    }
}

/// Crops at a random place, after padding. An image that is still too small is a bad record.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomCrop {
    size: Size,
    padding: [usize; 2],
    mode: PaddingMode,
    pads_if_needed: bool,
}

impl RandomCrop {
    /// To this size, with no padding.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), padding: [0; 2], mode: BLACK, pads_if_needed: false }
    }

    /// First adds this many pixels on every side, or `[rows, columns]` at both ends.
    /// torchvision's pair has the other order.
    pub fn padding(self, pixels: impl Into<Size>) -> Self {
        Self { padding: pixels.into().sides, ..self }
    }

    /// Says what the padding holds. It is black by default.
    pub fn padding_mode(self, mode: PaddingMode) -> Self {
        Self { mode, ..self }
    }

    /// Pads a side that is still too short by what it lacks, at both ends.
    pub fn pad_if_needed(self) -> Self {
        Self { pads_if_needed: true, ..self }
    }
}

impl ImageTransform for RandomCrop {
    fn output_form(&self, input: Form) -> Result<Form> {
        check_range("the padding", self.padding[0].max(self.padding[1]) as f64, 0.0..=1e9)?;
        input.sized(self.size)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()> {
        let (had, size) = (image.size(), self.size.sides);
        let padded = [0, 1].map(|axis| had[axis] + 2 * self.padding[axis]);
        let lacking = [0, 1].map(|axis| size[axis].saturating_sub(padded[axis]));
        if lacking != [0; 2] && !self.pads_if_needed {
            return Err(Error::bad(format!(
                "an image of {} x {} is too small for a crop of {} x {}: resize it first, or set `pad_if_needed`",
                had[1], had[0], size[1], size[0]
            )));
        }
        let corner = [0, 1].map(|axis| {
            rng.below(padded[axis] + 2 * lacking[axis] - size[axis] + 1) as i64
                - lacking[axis] as i64
        });
        self.mode.crop(image, size, |axis, at| {
            let in_padded = self.mode.source(corner[axis] + at, padded[axis])?;
            self.mode.source(in_padded as i64 - self.padding[axis] as i64, had[axis])
        })
    }
}
