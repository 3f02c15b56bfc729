//! Mixup and cutmix: each image of a batch is mixed with the one before it, and the first with the last.

use super::batch::ImageBatch;
use super::random::{check_range, normals};
use super::write::Pixel;
use crate::data::Tensor;
use crate::data::buffer::Buffer;
use crate::error::{Error, Result, positive, require};
use crate::random::math::{exp, ln};
use crate::random::rng::SeededRng;
use crate::system::processor::vectorised;

/// Blends each image of a batch with the one before it, and their labels alike.
///
/// The image keeps a share that is drawn once for the batch, from Beta(`alpha`, `alpha`).
///
/// ```
/// use batchline::SeededRng;
/// use batchline::vision::{Image, MixUp, Stack};
///
/// let (black, white) = (Image::from_rgb(1, &[0; 3])?, Image::from_rgb(1, &[255; 3])?);
/// let mut batch = Stack::<f32>::new().images(&[black, white])?;
/// let targets = MixUp::new(0.8, 2).apply(&mut batch, &[0, 1], &mut SeededRng::new(1))?;
/// // The first image is as white as its label says.
/// assert_eq!(batch.values()[0], targets.values::<f32>()?[1]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MixUp(Mixing);

/// Pastes one random rectangle into each image of a batch from the one before it, and mixes their
/// labels by its area. It is used as [`MixUp`] is.
///
/// Before it is cut at the edges, the rectangle leaves a share that is drawn from Beta(`alpha`, `alpha`).
#[derive(Clone, Debug)]
pub struct CutMix(Mixing);

#[derive(Clone, Copy, Debug)]
struct Mixing {
    alpha: f64,
    classes: usize,
}

impl MixUp {
    /// For labels below `classes`. torchvision's default `alpha` is 1.
    pub fn new(alpha: f64, classes: usize) -> Self {
        Self(Mixing { alpha, classes })
    }

    /// Mixes the images in place, and returns the targets: `[images, classes]` of `f32`. Fillers are
    /// not mixed in, and their targets are all zeros.
    ///
    /// # Errors
    ///
    /// If `alpha` is not positive, or there is not one label below `classes` for each image.
    pub fn apply<E: Pixel>(
        &self,
        images: &mut ImageBatch<E>,
        labels: &[usize],
        rng: &mut SeededRng,
    ) -> Result<Tensor> {
        let kept = self.0.draw(images, labels, rng).map_err(|error| error.context("MixUp"))? as f32;
        with_previous(images, |image, previous| {
            vectorised(
                #[inline(always)]
                || {
                    for (own, other) in image.iter_mut().zip(previous) {
                        *own = own.blend(*other, kept);
                    }
                },
            );
        });
        self.0.targets(labels, images.real, kept)
    }
}

impl CutMix {
    /// For labels below `classes`. torchvision's default `alpha` is 1.
    pub fn new(alpha: f64, classes: usize) -> Self {
        Self(Mixing { alpha, classes })
    }

    /// Mixes the images in place, and returns the targets, as [`MixUp::apply`] does.
    pub fn apply<E: Pixel>(
        &self,
        images: &mut ImageBatch<E>,
        labels: &[usize],
        rng: &mut SeededRng,
    ) -> Result<Tensor> {
        let kept = self.0.draw(images, labels, rng).map_err(|error| error.context("CutMix"))?;
        let radius = 0.5 * (1.0 - kept).sqrt();
        let [rows, columns] = images.size.map(|side| {
            let (centre, half) = (rng.below(side), (radius * side as f64) as usize);
            centre.saturating_sub(half)..(centre + half).min(side)
        });
        let [height, width] = images.size;
        let (planes, depth) = if images.channels_last { (1, 3) } else { (3, 1) };
        with_previous(images, |image, previous| {
            for row in (0..planes).flat_map(|plane| rows.clone().map(move |y| plane * height + y)) {
                let run =
                    (row * width + columns.start) * depth..(row * width + columns.end) * depth;
                image[run.clone()].copy_from_slice(&previous[run]);
            }
        });
        let pasted = (rows.len() * columns.len()) as f64 / (height * width).max(1) as f64;
        self.0.targets(labels, images.real, (1.0 - pasted) as f32)
    }
}

/// Calls `mix` with each real image and the one before it, as that was at the start.
fn with_previous<E: Pixel>(images: &mut ImageBatch<E>, mix: impl Fn(&mut [E], &[E])) {
    let (len, real) = (3 * images.size[0] * images.size[1], images.real);
    let mut rest = &mut images.values_mut()[..real * len];
    let last = rest[rest.len().saturating_sub(len)..].to_vec();
    while !rest.is_empty() {
        let (before, image) = rest.split_at_mut(rest.len() - len);
        mix(image, if before.is_empty() { &last } else { &before[before.len() - len..] });
        rest = before;
    }
}

impl Mixing {
    /// Checks the arguments, and draws from Beta(`alpha`, `alpha`).
    fn draw<E>(
        &self,
        images: &ImageBatch<E>,
        labels: &[usize],
        rng: &mut SeededRng,
    ) -> Result<f64> {
        check_range("alpha", self.alpha, 1e-6..=1e6)?;
        positive("the number of classes", self.classes)?;
        let ([count, ..], given, classes) = (images.shape(), labels.len(), self.classes);
        require!(count == given, "there are {count} images, but {given} labels")?;
        if let Some(label) = labels.iter().find(|&&label| label >= classes) {
            return Err(Error::bad(format!("the label {label} is not a class below {classes}")));
        }
        let (own, other) = (log_gamma_draw(self.alpha, rng), log_gamma_draw(self.alpha, rng));
        Ok(1.0 / (1.0 + exp(other - own)))
    }

    /// Those of fillers are all zeros.
    fn targets(&self, labels: &[usize], real: usize, kept: f32) -> Result<Tensor> {
        let len = labels.len().saturating_mul(self.classes);
        let mut targets = Buffer::<f32>::with_room(len)?;
        targets.resize(len, 0.0);
        for (at, row) in targets.chunks_exact_mut(self.classes).take(real).enumerate() {
            row[labels[at]] += kept;
            row[labels[at.checked_sub(1).unwrap_or(real - 1)]] += 1.0 - kept;
        }
        Ok(Tensor::from_buffer(vec![labels.len(), self.classes], targets))
    }
}

/// The logarithm of a draw from Gamma(`shape`, 1), which for a small shape is too near 0 itself.
///
/// It is Marsaglia and Tsang's method for `shape + 1`, times a uniform draw to the power `1 / shape`.
fn log_gamma_draw(shape: f64, rng: &mut SeededRng) -> f64 {
    let d = shape + 2.0 / 3.0;
    loop {
        let [x, _] = normals(rng);
        let root = 1.0 + x / (9.0 * d).sqrt();
        let v = root * root * root;
        if v > 1e-100 && ln(1.0 - rng.uniform()) < x * x / 2.0 + d - d * v + d * ln(v) {
            return ln(d * v) + ln(1.0 - rng.uniform()) / shape;
        }
    }
}
