//! From planes of luma and chroma to RGB.

use super::header::Header;
use super::idct::Plane;
use crate::format::image::pixels::{Area, Rgbx};
use crate::system::processor::vectorised;

/// Writes `area` of an image whose planes start at the pixel `corner`.
pub(super) fn convert(
    header: &Header<'_>,
    planes: &[Plane; 3],
    corner: [usize; 2],
    [rows, columns]: &Area,
    out: &mut [Rgbx],
    stride: usize,
) {
    let (left, width) = (columns.start - corner[1], columns.len());
    let mut halves = [(); 2].map(|()| Upsampler::default());
    vectorised(
        #[inline(always)]
        || {
            for (y, out) in rows.clone().zip(out.chunks_mut(stride)) {
                let row = |at: usize| {
                    &planes[at].pixels[(y - corner[0]) * planes[at].stride + left..][..width]
                };
                let [blue, red] = &mut halves;
                match (header.components.len(), header.sampling) {
                    (1, _) => out.iter_mut().zip(row(0)).for_each(|(out, &grey)| *out = [grey; 4]),
                    (_, [1, 1]) => to_rgb(row(0), row(1), row(2), out),
                    _ => {
                        let part = [y..y + 1, columns.clone()];
                        let blue = blue.row(header, &planes[1], corner, &part);
                        to_rgb(row(0), blue, red.row(header, &planes[2], corner, &part), out);
                    }
                }
            }
        },
    );
}

/// JFIF's conversion, with 16 bits of fraction. Whole parts are split off, so the factors are short.
#[inline(always)]
fn to_rgb(luma: &[u8], blue: &[u8], red: &[u8], out: &mut [Rgbx]) {
    for (((out, &y), &blue), &red) in out.iter_mut().zip(luma).zip(blue).zip(red) {
        let (y, blue, red) = (i32::from(y), i32::from(blue) - 128, i32::from(red) - 128);
        let byte = |whole: i32, fraction: i32| {
            (whole + ((fraction + (1 << 15)) >> 16)).clamp(0, 255) as u32
        };
        let word = byte(y + red, 26345 * red)
            | byte(y - red, 18734 * red - 22554 * blue) << 8
            | byte(y + 2 * blue, -14942 * blue) << 16;
        *out = word.to_le_bytes();
    }
}

/// Doubles the resolution of chroma: each pixel is 3/4 of the nearest sample and 1/4 of the next.
#[derive(Default)]
struct Upsampler {
    sums: Vec<u16>,
    pairs: Vec<[u8; 2]>,
}

impl Upsampler {
    /// The chroma of each pixel in a part of one row.
    #[inline(always)]
    fn row(
        &mut self,
        header: &Header<'_>,
        plane: &Plane,
        corner: [usize; 2],
        [rows, columns]: &Area,
    ) -> &[u8] {
        let (y, down) = (rows.start, header.sampling[0]);
        let other = match (down, y % 2) {
            (1, _) => y,
            (_, 0) => y.saturating_sub(1),
            _ => (y + 1).min(header.size[0] - 1),
        };
        // In the plane: the samples under these pixels, and those beside them that it has.
        let (first, end) = ((columns.start - corner[1]) / 2, (columns.end - corner[1]).div_ceil(2));
        let had = first.saturating_sub(1)
            ..(end + 1).min((header.size[1] - corner[1]).div_ceil(2)).min(plane.stride);
        let samples =
            |y: usize| &plane.pixels[(y - corner[0]) / down * plane.stride..][had.clone()];
        let start = usize::from(first == 0);
        self.sums.resize(end - first + 2, 0);
        for ((sum, &near), &far) in
            self.sums[start..].iter_mut().zip(samples(y)).zip(samples(other))
        {
            *sum = 3 * u16::from(near) + u16::from(far);
        }
        // At the edge of the image, a sample is its own neighbour.
        self.sums[0] = self.sums[start];
        self.sums[end - first + 1] = self.sums[start + had.len() - 1];
        let biases = if down == 2 { [8, 7] } else { [4, 8] };
        self.pairs.resize(end - first, [0; 2]);
        let sums = self.sums.iter().zip(&self.sums[1..]).zip(&self.sums[2..]);
        for (pair, ((before, own), after)) in self.pairs.iter_mut().zip(sums) {
            *pair = ((3 * own + before + biases[0]) >> 4 | (3 * own + after + biases[1]) >> 4 << 8)
                .to_le_bytes();
        }
        &self.pairs.as_flattened()[columns.start % 2..][..columns.len()]
    }
}
