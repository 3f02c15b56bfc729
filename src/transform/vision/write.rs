//! The one pass that normalizes an image and writes it into a batch.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::image::Image;
use crate::data::Element;
use crate::system::processor::vectorised;

/// A number type that a batch of images can hold: `f32`, [`f16`](crate::data::f16),
/// [`bf16`](crate::data::bf16) or `u8`.
pub trait Pixel: Element + WritePixels {}

impl<E: Element + WritePixels> Pixel for E {}

/// The private half of [`Pixel`].
pub trait WritePixels: Sized {
    /// Fills `out` with an image. `floats` is scratch space.
    #[doc(hidden)]
    fn write(image: &Image, channels_last: bool, out: &mut [Self], floats: &mut Vec<f32>);
    /// The share `kept` of this value, and the rest of `other`.
    #[doc(hidden)]
    fn blend(self, other: Self, kept: f32) -> Self;
}

/// Writes `value(channel, byte)` for each byte of the image.
fn write<E>(image: &Image, channels_last: bool, out: &mut [E], value: impl Fn(usize, u8) -> E) {
    // Plain loops, since a `fold` that is not inlined loses the vector instructions.
    vectorised(
        #[inline(always)]
        || {
            if channels_last {
                for (out, pixel) in out.as_chunks_mut().0.iter_mut().zip(&image.pixels) {
                    *out = [value(0, pixel[0]), value(1, pixel[1]), value(2, pixel[2])];
                }
                return;
            }
            for (channel, plane) in out.chunks_exact_mut(image.pixels.len()).enumerate().take(3) {
                for (out, &pixel) in plane.iter_mut().zip(&image.pixels) {
                    *out = value(channel, (u32::from_le_bytes(pixel) >> (8 * channel)) as u8);
                }
            }
        },
    );
}

impl WritePixels for u8 {
    fn write(image: &Image, channels_last: bool, out: &mut [u8], _: &mut Vec<f32>) {
        write(image, channels_last, out, |_, byte| byte);
    }

    #[inline]
    fn blend(self, other: u8, kept: f32) -> u8 {
        (f32::blend(self.into(), other.into(), kept) + 0.5) as u8
    }
}

impl WritePixels for f32 {
    fn write(image: &Image, channels_last: bool, out: &mut [f32], _: &mut Vec<f32>) {
        let coefficients = image.deferred.normalize.unwrap_or([[1.0 / 255.0, 0.0]; 3]);
        write(image, channels_last, out, move |channel, byte| {
            f32::from(byte) * coefficients[channel][0] + coefficients[channel][1]
        });
        let [height, width] = image.size;
        let strides = if channels_last { [3 * width, 3, 1] } else { [width, 1, height * width] };
        image.deferred.erased.iter().for_each(|erased| erased.write(out, strides));
    }

    #[inline]
    fn blend(self, other: f32, kept: f32) -> f32 {
        self * kept + other * (1.0 - kept)
    }
}

macro_rules! through_f32 {
    ($($type:ty),*) => {$(
        impl WritePixels for $type {
            fn write(image: &Image, channels_last: bool, out: &mut [Self], floats: &mut Vec<f32>) {
                floats.resize(out.len(), 0.0);
                f32::write(image, channels_last, floats, &mut Vec::new());
                out.convert_from_f32_slice(floats);
            }

            #[inline]
            fn blend(self, other: Self, kept: f32) -> Self {
                Self::from_f32(self.to_f32().blend(other.to_f32(), kept))
            }
        }
    )*};
}

through_f32!(f16, bf16);
