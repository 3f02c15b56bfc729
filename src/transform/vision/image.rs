//! Decoded pixels, and what is left to do as they are written into a batch.

use super::deferred::Deferred;
use crate::error::{Error, Result};
use crate::format::image::Rgbx;

/// The size of an image: `[height, width]`, or one number for a square.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub(super) sides: [usize; 2],
    pub(super) is_one_number: bool,
}

impl From<usize> for Size {
    fn from(side: usize) -> Self {
        Self { sides: [side; 2], is_one_number: true }
    }
}

impl From<[usize; 2]> for Size {
    fn from(sides: [usize; 2]) -> Self {
        Self { sides, is_one_number: false }
    }
}

/// An RGB image, with a byte for each channel.
///
/// A [`Normalize`](super::Normalize), and an erasure that follows it, need floats, so they are only
/// recorded here. [`Stack`](super::Stack) applies them as it writes the batch.
///
/// ```
/// use batchline::vision::Image;
///
/// let image = Image::from_rgb([1, 2], &[255, 0, 0, 0, 0, 255])?;
/// assert_eq!((image.height(), image.width()), (1, 2));
/// assert_eq!(image.to_rgb()[..3], [255, 0, 0]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Image {{ height: {}, width: {}, .. }}", size[0], size[1])]
pub struct Image {
    pub(super) size: [usize; 2],
    pub(super) pixels: Vec<Rgbx>,
    pub(super) deferred: Deferred,
}

impl Image {
    /// An image of red, green and blue bytes, pixel by pixel and row by row.
    ///
    /// # Errors
    ///
    /// If `size` has another number of pixels, or none.
    pub fn from_rgb(size: impl Into<Size>, rgb: &[u8]) -> Result<Self> {
        let [height, width] = size.into().sides;
        if rgb.is_empty() || height.saturating_mul(width).saturating_mul(3) != rgb.len() {
            let bytes = rgb.len();
            return Err(Error::bad(format!(
                "{bytes} bytes are no RGB image of height {height} and width {width}"
            )));
        }
        let pixels = rgb.as_chunks().0.iter().map(|&[red, green, blue]| [red, green, blue, 0]);
        Ok(Self::new([height, width], pixels.collect()))
    }

    pub(super) fn new(size: [usize; 2], pixels: Vec<Rgbx>) -> Self {
        Self { size, pixels, deferred: Deferred::default() }
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.size[0]
    }

    /// The number of pixels in a row.
    pub fn width(&self) -> usize {
        self.size[1]
    }

    /// The bytes as [`from_rgb`](Self::from_rgb) takes them, from before any [`Normalize`](super::Normalize).
    pub fn to_rgb(&self) -> Vec<u8> {
        self.pixels.iter().flat_map(|&[red, green, blue, _]| [red, green, blue]).collect()
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size
            && self.deferred == other.deferred
            && self.to_rgb() == other.to_rgb()
    }
}
