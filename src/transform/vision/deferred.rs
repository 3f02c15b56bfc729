//! The transforms that need floats, which wait until an image is written into a batch.

use super::random::normals;
use crate::format::image::Area;
use crate::random::rng::SeededRng;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Deferred {
    /// For each channel, what a byte is multiplied by, and what is then added.
    pub normalize: Option<[[f32; 2]; 3]>,
    pub erased: Vec<Erased>,
}

/// A rectangle to overwrite once the image is floats.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Erased {
    pub area: Area,
    pub fill: Fill,
    /// The flips since.
    pub reversed: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fill {
    Value([f32; 3]),
    /// With this seed.
    Noise(u64),
}

impl Erased {
    pub fn flip(&mut self, axis: usize, side: usize) {
        self.area[axis] = side - self.area[axis].end..side - self.area[axis].start;
        self.reversed[axis] ^= true;
    }

    /// Writes into an image whose rows, columns and channels lie `strides` apart.
    pub fn write(&self, image: &mut [f32], strides: [usize; 3]) {
        let mut rng = SeededRng::new(if let Fill::Noise(seed) = self.fill { seed } else { 0 });
        let mut noise = std::iter::repeat_with(|| normals(&mut rng)).flatten();
        let places = |axis: usize| {
            let (range, is_reversed) = (self.area[axis].clone(), self.reversed[axis]);
            let mirror = (range.start + range.end).saturating_sub(1);
            range.map(move |at| strides[axis] * if is_reversed { mirror - at } else { at })
        };
        for pixel in places(0).flat_map(|row| places(1).map(move |column| row + column)) {
            for channel in 0..3 {
                image[pixel + channel * strides[2]] = match self.fill {
                    Fill::Value(value) => value[channel],
                    Fill::Noise(_) => noise.next().unwrap_or_default() as f32,
                };
            }
        }
    }
}
