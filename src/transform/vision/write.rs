//! The one pass that flips an image, normalizes it, and writes it into a batch.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::colour::Normalize;
use super::image::Image;
use crate::data::Element;
use crate::format::image::Rgbx;
use crate::hint::vectorised;

/// A number type that a batch of images can hold: `f32`, [`f16`](crate::data::f16) or `u8`.
pub trait Pixel: Element + Written {}

impl<E: Element + Written> Pixel for E {}

/// The private half of [`Pixel`].
pub trait Written: Sized {
    /// Appends an image. `floats` is scratch space.
    fn append(image: &Image, channels_last: bool, out: &mut Vec<Self>, floats: &mut Vec<f32>);
    fn to_float(self) -> f32;
    fn from_float(value: f32) -> Self;
}

/// Appends `value(channel, byte)` for each byte of the image.
fn append<E>(image: &Image, channels_last: bool, out: &mut Vec<E>, value: impl Fn(usize, u8) -> E) {
    let ([height, width], [is_upside_down, is_mirrored]) = (image.size, image.reversed);
    let rows = (0..height).map(|y| if is_upside_down { height - 1 - y } else { y });
    let rows = rows.map(|y| image.pixels[y * width..][..width].iter());
    let byte = |channel: usize, pixel: &Rgbx| (u32::from_le_bytes(*pixel) >> (8 * channel)) as u8;
    vectorised(
        #[inline(always)]
        || {
            if channels_last {
                let three = |pixel: &Rgbx| [0, 1, 2].map(|channel| value(channel, pixel[channel]));
                for row in rows {
                    match is_mirrored {
                        true => out.extend(row.rev().flat_map(three)),
                        false => out.extend(row.flat_map(three)),
                    }
                }
                return;
            }
            for channel in 0..3 {
                let one = |pixel| value(channel, byte(channel, pixel));
                for row in rows.clone() {
                    match is_mirrored {
                        true => out.extend(row.rev().map(one)),
                        false => out.extend(row.map(one)),
                    }
                }
            }
        },
    );
}

impl Written for u8 {
    fn append(image: &Image, channels_last: bool, out: &mut Vec<u8>, _: &mut Vec<f32>) {
        append(image, channels_last, out, |_, byte| byte);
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
    fn append(image: &Image, channels_last: bool, out: &mut Vec<f32>, _: &mut Vec<f32>) {
        let (start, lines) = (out.len(), image.finish.normalize.unwrap_or(Normalize::UNIT).lines());
        append(image, channels_last, out, move |channel, byte| {
            f32::from(byte) * lines[channel][0] + lines[channel][1]
        });
        let [height, width] = image.size;
        let strides = if channels_last { [3 * width, 3, 1] } else { [width, 1, height * width] };
        image.finish.erased.iter().for_each(|erased| erased.write(&mut out[start..], strides));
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

impl Written for f16 {
    fn append(image: &Image, channels_last: bool, out: &mut Vec<f16>, floats: &mut Vec<f32>) {
        floats.clear();
        f32::append(image, channels_last, floats, &mut Vec::new());
        let start = out.len();
        out.resize(start + floats.len(), f16::ZERO);
        out[start..].convert_from_f32_slice(floats);
    }

    #[inline]
    fn to_float(self) -> f32 {
        self.to_f32()
    }

    #[inline]
    fn from_float(value: f32) -> f16 {
        f16::from_f32(value)
    }
}
