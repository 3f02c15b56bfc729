//! The one pass that flips an image, normalizes it, and writes it into a batch.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::colour::Normalize;
use super::image::Image;
use crate::data::Element;
use crate::format::image::Rgbx;
use crate::system::processor::vectorised;

/// A number type that a batch of images can hold: `f32`, [`f16`](crate::data::f16),
/// [`bf16`](crate::data::bf16) or `u8`.
pub trait Pixel: Element + Written {}

impl<E: Element + Written> Pixel for E {}

/// The private half of [`Pixel`].
pub trait Written: Sized {
    /// Fills `out` with an image. `floats` is scratch space.
    #[doc(hidden)]
    fn write(image: &Image, channels_last: bool, out: &mut [Self], floats: &mut Vec<f32>);
    #[doc(hidden)]
    fn to_float(self) -> f32;
    #[doc(hidden)]
    fn from_float(value: f32) -> Self;
}

/// Writes `value(channel, byte)` for each byte of the image.
fn write<E>(image: &Image, channels_last: bool, out: &mut [E], value: impl Fn(usize, u8) -> E) {
    let ([height, width], [is_upside_down, is_mirrored]) = (image.size, image.reversed);
    let row = |y: usize| {
        &image.pixels[if is_upside_down { height - 1 - y } else { y } * width..][..width]
    };
    vectorised(
        #[inline(always)]
        || {
            if channels_last {
                for (y, out) in out.as_chunks_mut().0.chunks_exact_mut(width).enumerate() {
                    let three =
                        |pixel: Rgbx| [value(0, pixel[0]), value(1, pixel[1]), value(2, pixel[2])];
                    write_row(row(y), is_mirrored, out, three);
                }
                return;
            }
            for (channel, plane) in out.chunks_exact_mut(height * width).enumerate().take(3) {
                for (y, out) in plane.chunks_exact_mut(width).enumerate() {
                    let one =
                        |pixel| value(channel, (u32::from_le_bytes(pixel) >> (8 * channel)) as u8);
                    write_row(row(y), is_mirrored, out, one);
                }
            }
        },
    );
}

/// Plain loops, since a `fold` that is not inlined loses the vector instructions.
#[inline(always)]
fn write_row<E>(row: &[Rgbx], is_mirrored: bool, out: &mut [E], value: impl Fn(Rgbx) -> E) {
    let row = &row[..out.len()];
    if is_mirrored {
        for (at, out) in out.iter_mut().enumerate() {
            *out = value(row[row.len() - 1 - at]);
        }
    } else {
        for (out, &pixel) in out.iter_mut().zip(row) {
            *out = value(pixel);
        }
    }
}

impl Written for u8 {
    fn write(image: &Image, channels_last: bool, out: &mut [u8], _: &mut Vec<f32>) {
        write(image, channels_last, out, |_, byte| byte);
    }

    #[inline]
    fn to_float(self) -> f32 {
        self.into()
    }

    #[inline]
    fn from_float(value: f32) -> u8 {
        (value + 0.5) as u8
    }
}

impl Written for f32 {
    fn write(image: &Image, channels_last: bool, out: &mut [f32], _: &mut Vec<f32>) {
        let lines = image.finish.normalize.unwrap_or(Normalize::UNIT).lines();
        write(image, channels_last, out, move |channel, byte| {
            f32::from(byte) * lines[channel][0] + lines[channel][1]
        });
        let [height, width] = image.size;
        let strides = if channels_last { [3 * width, 3, 1] } else { [width, 1, height * width] };
        image.finish.erased.iter().for_each(|erased| erased.write(out, strides));
    }

    #[inline]
    fn to_float(self) -> f32 {
        self
    }

    #[inline]
    fn from_float(value: f32) -> f32 {
        value
    }
}

macro_rules! through_f32 {
    ($($type:ty),*) => {$(
        impl Written for $type {
            fn write(image: &Image, channels_last: bool, out: &mut [Self], floats: &mut Vec<f32>) {
                floats.resize(out.len(), 0.0);
                f32::write(image, channels_last, floats, &mut Vec::new());
                out.convert_from_f32_slice(floats);
            }

            #[inline]
            fn to_float(self) -> f32 {
                self.to_f32()
            }

            #[inline]
            fn from_float(value: f32) -> Self {
                Self::from_f32(value)
            }
        }
    )*};
}

through_f32!(f16, bf16);
