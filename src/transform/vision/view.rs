//! A part of some pixels, turned in one of eight ways, with no copy.

use std::borrow::Cow;

use crate::format::image::{Area, Rgbx};

#[derive(Clone, Debug)]
pub(super) struct View {
    /// Among the stored pixels.
    pub area: Area,
    /// Whether the rows that are seen are stored as columns.
    pub is_transposed: bool,
    /// Whether the rows, and the columns, are seen in reverse.
    pub reversed: [bool; 2],
}

impl View {
    pub fn whole(size: [usize; 2]) -> Self {
        Self::oriented(size, 1)
    }

    /// All the pixels, as EXIF's `orientation` says to show them.
    pub fn oriented(size: [usize; 2], orientation: u8) -> Self {
        let reversed = [matches!(orientation, 3 | 4 | 7 | 8), matches!(orientation, 2 | 3 | 6 | 7)];
        Self { area: size.map(|side| 0..side), is_transposed: orientation >= 5, reversed }
    }

    /// Height and width, as seen.
    pub fn size(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.area[axis ^ usize::from(self.is_transposed)].len())
    }

    pub fn is_upright(&self) -> bool {
        !self.is_transposed && self.reversed == [false; 2]
    }

    /// Narrows it to a part of what is seen.
    pub fn crop(&mut self, part: Area) {
        for (axis, part) in part.into_iter().enumerate() {
            let stored = &mut self.area[axis ^ usize::from(self.is_transposed)];
            *stored = match self.reversed[axis] {
                true => stored.end - part.end..stored.end - part.start,
                false => stored.start + part.start..stored.start + part.end,
            };
        }
    }

    /// What is seen of `pixels`, which have `width` in a row. If that is all of a `Vec`, it is reused.
    pub fn extract(&self, pixels: Cow<'_, [Rgbx]>, width: usize) -> Vec<Rgbx> {
        let ([rows, columns], [height, seen_width]) = (self.area.clone(), self.size());
        let mut out = if !self.is_transposed && height * seen_width == pixels.len() {
            pixels.into_owned()
        } else {
            let mut out = Vec::with_capacity(height * seen_width);
            let stored = pixels[rows.start * width..rows.end * width].chunks_exact(width);
            match self.is_transposed {
                true => columns.for_each(|x| out.extend(stored.clone().map(|row| row[x]))),
                false => stored.for_each(|row| out.extend(&row[columns.clone()])),
            }
            out
        };
        // This reverses the columns too.
        if self.reversed[0] {
            out.reverse();
        }
        if self.reversed[0] != self.reversed[1] {
            out.chunks_exact_mut(seen_width).for_each(<[_]>::reverse);
        }
        out
    }
}
