//! Decoding one rectangle of a baseline JPEG.
//!
//! The blocks above and beside a crop are skipped, which makes it quicker than the Rust libraries.
//! The arithmetic is libjpeg's, so the pixels are Pillow's. Other kinds of JPEG go to `zune-jpeg`.

mod colour;
mod header;
mod huffman;
mod idct;
mod scan;

pub(super) use self::header::Header;
use self::huffman::{BitReader, HuffmanTable, Lookahead};
use self::idct::Plane;
use self::scan::Scan;
use super::pixels::{Area, Rgbx};
use crate::error::BoxError;
use crate::system::processor::vectorised;

pub(super) const CUT: &str = "the JPEG is cut short";
const DAMAGED: &str = "the JPEG's data is damaged";

/// Buffers and tables that serve one image after another.
#[derive(Default)]
pub(crate) struct Workspace {
    scan: Scan,
    planes: [Plane; 3],
    dc: [HuffmanTable; 4],
    ac: [Lookahead; 4],
}

impl Workspace {
    pub fn bytes(&self) -> usize {
        self.scan.bytes() + self.planes.iter().map(|plane| plane.pixels.len()).sum::<usize>()
    }
}

impl Header<'_> {
    /// Writes the pixels of `area` into `out`, whose rows lie `stride` apart.
    pub fn decode(
        &self,
        area: &Area,
        out: &mut [Rgbx],
        stride: usize,
        workspace: &mut Workspace,
    ) -> Result<(), BoxError> {
        // A minimum coded unit holds one block of each chroma component, and one to four of luma.
        let units: Area = [0, 1].map(|axis| {
            // Chroma at half the resolution is interpolated, and needs its neighbours.
            let (side, margin) = (8 * self.sampling[axis], self.sampling[axis] - 1);
            let end = (area[axis].end + margin).min(self.size[axis]);
            area[axis].start.saturating_sub(margin) / side..end.div_ceil(side)
        });
        workspace.scan.load(self.scan);
        let [down, across] = self.units();
        // A block takes at least two bits, so a small file cannot make us allocate much.
        if workspace.scan.data.len() < down * across * self.components.len() / 4 {
            return Err(CUT.into());
        }
        for (at, component) in self.components.iter().enumerate() {
            workspace.dc[component.dc.0].load(component.dc.1).ok_or(DAMAGED)?;
            workspace.ac[component.ac.0].load(component.ac.1).ok_or(DAMAGED)?;
            let blocks = [0, 1].map(|axis| units[axis].len() * self.blocks(at)[axis]);
            workspace.planes[at].prepare(blocks, component.steps)?;
        }
        let cause = if workspace.scan.has_end { DAMAGED } else { CUT };
        vectorised(
            #[inline(always)]
            || self.read_blocks(&units, workspace),
        )
        .ok_or(cause)?;
        let corner = [0, 1].map(|axis| 8 * self.sampling[axis] * units[axis].start);
        colour::convert(self, &workspace.planes, corner, area, out, stride);
        Ok(())
    }

    fn units(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(8 * self.sampling[axis]))
    }

    /// The rows and columns of blocks that a component has in each unit.
    #[inline(always)]
    fn blocks(&self, component: usize) -> [usize; 2] {
        if component == 0 { self.sampling } else { [1, 1] }
    }

    /// Fills the planes with the `wanted` units, and passes over those before and between them.
    #[inline(always)]
    fn read_blocks(&self, wanted: &Area, workspace: &mut Workspace) -> Option<()> {
        let (Workspace { scan, planes, dc, ac }, [down, across]) = (workspace, self.units());
        // Without its end mark the file may be cut, which must not depend on the crop to be seen.
        let rows = if scan.has_end { wanted[0].end } else { down };
        let (mut intervals, mut bits, mut left, mut predictions) =
            (scan.intervals(), BitReader::default(), 0, [0; 3]);
        for (row, column) in (0..rows).flat_map(|row| (0..across).map(move |column| (row, column)))
        {
            if left == 0 {
                (bits, left, predictions) = (intervals.next()?, self.restart_interval, [0; 3]);
            }
            left -= 1;
            let is_wanted = wanted[0].contains(&row) && wanted[1].contains(&column);
            for ((at, component), prediction) in
                self.components.iter().enumerate().zip(&mut predictions)
            {
                let (dc, ac, [high, wide]) =
                    (&dc[component.dc.0], &ac[component.ac.0], self.blocks(at));
                for block in 0..high * wide {
                    *prediction = bits.difference(dc)?.wrapping_add(*prediction);
                    if !is_wanted {
                        bits.skip_block(ac)?;
                        continue;
                    }
                    let (coefficients, lane) = planes[at].next_block();
                    coefficients[0][lane] = *prediction;
                    bits.read_block(ac, coefficients, lane)?;
                    planes[at].place_block([
                        (row - wanted[0].start) * high + (block >> (wide - 1)),
                        (column - wanted[1].start) * wide + (block & (wide - 1)),
                    ]);
                }
            }
            if bits.has_overrun() {
                return None;
            }
        }
        planes.iter_mut().take(self.components.len()).for_each(Plane::flush);
        Some(())
    }
}
