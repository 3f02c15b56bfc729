//! An image on its way through a list of transforms.
//!
//! Crops, flips and one resize are only recorded. Pixels are made when a transform needs them, or at
//! the end, so a decoder knows which are wanted. The result is that of doing each at once.

use std::borrow::Cow;
use std::cell::Cell;

use fast_image_resize::Resizer;

use super::deferred::Deferred;
use super::image::Image;
use super::interpolation::Interpolation;
use super::view::View;
use crate::data::buffer::zeros;
use crate::error::{Error, Result};
use crate::format::image::{Area, Opened, Rgbx, Workspace};

/// A thread keeps its scratch buffers for the next image, unless they have grown beyond this.
const MAX_SCRATCH_BYTES: usize = 64 << 20;
/// The pixels from which a resize changes the width first, which rounds differently.
const WIDE_STRIP: usize = 16 << 20;

/// Crops and resizes make tables with many bytes for each row and column. It is libpng's limit too.
const LONGEST_SIDE: usize = 1_000_000;

#[derive(Default)]
struct Scratch {
    decoder: Workspace,
    decoded: Vec<Rgbx>,
    resizer: Resizer,
}

thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });

struct Resized {
    size: [usize; 2],
    filter: Interpolation,
    /// Of the resized image.
    view: View,
}

#[expect(missing_debug_implementations, reason = "users cannot name it")]
pub struct LazyImage<'a> {
    /// The file, until it is decoded.
    encoded: Option<Opened<'a>>,
    /// The pixels that `view` looks at, once there are any, and how many are in a row.
    pixels: Vec<Rgbx>,
    width: usize,
    view: View,
    resized: Option<Resized>,
    pub(super) deferred: Deferred,
    max_pixels: usize,
}

impl<'a> LazyImage<'a> {
    pub(super) fn encoded(file: Opened<'a>, orientation: u8, max_pixels: usize) -> Result<Self> {
        let view = View::oriented(file.size, orientation);
        check_size(view.size(), max_pixels).map_err(Error::bad)?;
        let empty = Self::decoded(Image::new(file.size, Vec::new()), max_pixels);
        Ok(Self { encoded: Some(file), view, ..empty })
    }

    pub(super) fn decoded(Image { size, pixels, deferred }: Image, max_pixels: usize) -> Self {
        let (width, view) = (size[1], View::whole(size));
        Self { encoded: None, pixels, width, view, resized: None, deferred, max_pixels }
    }

    pub(super) fn size(&self) -> [usize; 2] {
        self.resized.as_ref().map_or(&self.view, |resized| &resized.view).size()
    }

    fn last_view(&mut self) -> &mut View {
        self.resized.as_mut().map_or(&mut self.view, |resized| &mut resized.view)
    }

    pub(super) fn crop(&mut self, part: Area) {
        self.last_view().crop(part);
    }

    /// Reverses the rows (0) or the columns (1).
    pub(super) fn flip(&mut self, axis: usize) {
        let side = self.size()[axis];
        self.deferred.erased.iter_mut().for_each(|erased| erased.flip(axis, side));
        self.last_view().reversed[axis] ^= true;
    }

    pub(super) fn resize(&mut self, size: [usize; 2], filter: Interpolation) -> Result<()> {
        let had = self.size();
        if size != had {
            check_size(size, self.max_pixels).map_err(Error::bad)?;
            // The resizer changes the height first, so a wide strip would be huge in between.
            if size[0] > had[0] && size[1] < had[1] && size[0] * had[1] > WIDE_STRIP {
                self.resize([had[0], size[1]], filter)?;
            }
            if self.resized.is_some() {
                self.pixels()?;
            }
            self.resized = Some(Resized { size, filter, view: View::whole(size) });
        }
        Ok(())
    }

    /// The pixels as they are seen, row by row.
    pub(super) fn pixels(&mut self) -> Result<&mut [Rgbx]> {
        *self = Self::decoded(self.take_image()?, self.max_pixels);
        Ok(&mut self.pixels)
    }

    /// Puts another image in its place, unless that is too large.
    pub(super) fn replace(&mut self, image: Image) -> Result<()> {
        check_size(image.size, self.max_pixels).map_err(Error::bad)?;
        *self = Self::decoded(image, self.max_pixels);
        Ok(())
    }

    /// Does all that was recorded, and takes the pixels out.
    pub(super) fn take_image(&mut self) -> Result<Image> {
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let made = self.render(&mut scratch);
        let Scratch { decoder, decoded, resizer } = &*scratch;
        if decoder.bytes() + size_of_val(&**decoded) + resizer.size_of_internal_buffers()
            <= MAX_SCRATCH_BYTES
        {
            SCRATCH.set(Some(scratch));
        }
        Ok(Image { deferred: std::mem::take(&mut self.deferred), ..made? })
    }

    fn render(&mut self, Scratch { decoder, decoded, resizer }: &mut Scratch) -> Result<Image> {
        let (mut view, mut width, needed) = (self.view.clone(), self.width, self.needed());
        let pixels = match self.encoded.take() {
            None => Cow::Owned(std::mem::take(&mut self.pixels)),
            Some(image) => {
                let [top, left] = [0, 1].map(|axis| needed[axis].start - view.area[axis].start);
                view.area = view.area.map(|range| 0..range.len());
                width = view.area[1].len();
                let len = view.area[0].len() * width;
                if decoded.len() < len {
                    // No page is touched until the file proves to have as many pixels as it claims.
                    *decoded = zeros(len)?;
                }
                // The others keep what an earlier image left, and reach no pixel that is kept.
                image.decode(&needed, &mut decoded[top * width + left..len], width, decoder)?;
                Cow::Borrowed(&decoded[..len])
            }
        };
        let Some(Resized { size, filter, view: kept }) = self.resized.take() else {
            return Ok(Image::new(view.size(), view.extract(pixels, width)));
        };
        // Rounding makes a resize differ a little from that of the turned image.
        let resized = match view.is_upright() {
            true => filter.resize(resizer, &pixels, width, &view.area, size)?,
            false => {
                let (turned, whole) = (view.extract(pixels, width), View::whole(view.size()));
                filter.resize(resizer, &turned, view.size()[1], &whole.area, size)?
            }
        };
        Ok(Image::new(kept.size(), kept.extract(resized.into(), size[1])))
    }

    /// The pixels of the source that can affect the result.
    fn needed(&self) -> Area {
        let Some(resized) = self.resized.as_ref().filter(|_| self.view.is_upright()) else {
            return self.view.area.clone();
        };
        [0, 1].map(|axis| {
            let (all, kept) = (&self.view.area[axis], &resized.view.area[axis]);
            let scale = all.len() as f64 / resized.size[axis] as f64;
            let radius = resized.filter.radius() * scale.max(1.0) + 1.0;
            let start = (kept.start as f64 * scale - radius) as usize;
            let end = ((kept.end as f64 * scale + radius).ceil() as usize).min(all.len());
            all.start + start..all.start + end
        })
    }
}

/// Says why there can be no image of this size, if it is empty or too large.
pub(super) fn check_size([height, width]: [usize; 2], limit: usize) -> Result<(), String> {
    let fault = match height.saturating_mul(width) {
        0 => "no pixels".into(),
        area if area > limit => format!("more than {limit} pixels; `max_pixels` raises that limit"),
        _ if height.max(width) > LONGEST_SIDE => format!("a side longer than {LONGEST_SIDE}"),
        _ => return Ok(()),
    };
    Err(format!("an image of {width} x {height} has {fault}"))
}
