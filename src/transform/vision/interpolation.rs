//! Resizing pixels, through `fast_image_resize`.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x4;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::data::buffer::with_room;
use crate::error::{BoxError, Error, Result};
use crate::format::image::{Area, Rgbx};

/// How a resize finds each pixel. All but `Nearest` are antialiased, as Pillow's are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// The pixel under its centre: Pillow's `NEAREST`, and torchvision's `NEAREST_EXACT`.
    Nearest,
    /// A triangle filter.
    #[default]
    Bilinear,
    /// Catmull and Rom's cubic.
    Bicubic,
    /// Lanczos' filter with three lobes.
    Lanczos,
}

impl Interpolation {
    /// The filter's radius, in old or in new pixels, whichever are larger.
    pub(super) fn radius(self) -> f64 {
        match self {
            Self::Nearest | Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    /// An `area` of `pixels`, which have `width` in a row, at another size. Nothing outside it counts.
    pub(super) fn resize(
        self,
        resizer: &mut Resizer,
        pixels: &[Rgbx],
        width: usize,
        area: &Area,
        size: [usize; 2],
    ) -> Result<Vec<Rgbx>> {
        let options = ResizeOptions::new().use_alpha(false).resize_alg(match self {
            Self::Nearest => ResizeAlg::Nearest,
            Self::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
            Self::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
            Self::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        });
        let mut out = with_room(size[0] * size[1])?;
        out.resize(size[0] * size[1], Rgbx::default());
        let mut resize = || -> Result<(), BoxError> {
            let [rows, columns] =
                area.clone().map(|range| (range.start as u32, range.len() as u32));
            let (width, height) = (width.try_into()?, (pixels.len() / width).try_into()?);
            let whole = TypedImageRef::<U8x4>::from_buffer(width, height, pixels.as_flattened())?;
            let from = TypedCroppedImage::from_ref(&whole, columns.0, rows.0, columns.1, rows.1)?;
            let mut to =
                TypedImage::from_buffer(size[1] as u32, size[0] as u32, out.as_flattened_mut())?;
            Ok(resizer.resize_typed(&from, &mut to, &options)?)
        };
        resize().map_err(|cause| Error::bad(cause).context("the image cannot be resized"))?;
        Ok(out)
    }
}
