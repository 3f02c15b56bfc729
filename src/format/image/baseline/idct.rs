//! From coefficients to one component's samples, by the inverse discrete cosine transform.
//!
//! Sixteen blocks are done at once, each in a lane of its own. Plain loops over the lanes then
//! become vector instructions on any processor, with nothing to transpose.

use std::num::Wrapping;

use crate::data::buffer::zeros;
use crate::error::Result;
use crate::system::processor::vectorised;

const LANES: usize = 16;

/// In zigzag order.
pub(super) type Coefficients = [[i16; LANES]; 64];

/// Where each row and column of a block comes in the zigzag order.
const ZIGZAG: [[usize; 8]; 8] = [
    [0, 1, 5, 6, 14, 15, 27, 28],
    [2, 4, 7, 13, 16, 26, 29, 42],
    [3, 8, 12, 17, 25, 30, 41, 43],
    [9, 11, 18, 24, 31, 40, 44, 53],
    [10, 19, 23, 32, 39, 45, 52, 54],
    [20, 22, 33, 38, 46, 51, 55, 60],
    [21, 34, 37, 47, 50, 56, 59, 61],
    [35, 36, 48, 49, 57, 58, 62, 63],
];

#[repr(align(64))]
struct Aligned<T>(T);

/// One component's samples, and the blocks that wait to become some.
pub(super) struct Plane {
    pub pixels: Vec<u8>,
    pub stride: usize,
    steps: [u16; 64],
    waiting: Box<Aligned<Coefficients>>,
    offsets: [usize; LANES],
    count: usize,
}

impl Default for Plane {
    fn default() -> Self {
        let waiting = Box::new(Aligned([[0; LANES]; 64]));
        Self {
            pixels: Vec::new(),
            stride: 0,
            steps: [0; 64],
            waiting,
            offsets: [0; LANES],
            count: 0,
        }
    }
}

impl Plane {
    /// Makes room for these rows and columns of blocks.
    pub fn prepare(&mut self, [rows, columns]: [usize; 2], steps: [u16; 64]) -> Result<()> {
        if self.pixels.len() < 64 * rows * columns {
            self.pixels = zeros(64 * rows * columns)?;
        }
        (self.stride, self.steps, self.count) = (8 * columns, steps, 0);
        self.waiting.0.fill([0; LANES]);
        Ok(())
    }

    /// The lane for the next block.
    #[inline(always)]
    pub fn next_block(&mut self) -> (&mut Coefficients, usize) {
        (&mut self.waiting.0, self.count % LANES)
    }

    /// Says in which row and column of blocks that one belongs.
    #[inline(always)]
    pub fn place_block(&mut self, [row, column]: [usize; 2]) {
        self.offsets[self.count % LANES] = 8 * (row * self.stride + column);
        self.count += 1;
        if self.count == LANES {
            self.flush();
        }
    }

    #[inline(never)]
    pub fn flush(&mut self) {
        vectorised(
            #[inline(always)]
            || {
                let rows = inverse(&self.waiting.0, &self.steps);
                for (lane, &offset) in self.offsets.iter().enumerate().take(self.count) {
                    for (y, row) in rows.iter().enumerate() {
                        let out = &mut self.pixels[offset + y * self.stride..][..8];
                        out.copy_from_slice(row[lane].map(u32::to_le_bytes).as_flattened());
                    }
                }
                self.waiting.0.fill([0; LANES]);
            },
        );
        self.count = 0;
    }
}

/// A damaged file can hold coefficients of any size.
type Sum = Wrapping<i32>;

/// Each row of each lane's block, as eight bytes in two words.
#[inline(always)]
fn inverse(coefficients: &Coefficients, steps: &[u16; 64]) -> [[[u32; 2]; LANES]; 8] {
    // Columns first, with two bits of fraction left for the rows.
    let mut half_done = Aligned([[[Wrapping(0); LANES]; 8]; 8]);
    for (x, column) in half_done.0.iter_mut().enumerate() {
        let (mut inputs, mut factors) = ([&coefficients[0]; 8], [0; 8]);
        for y in 0..8 {
            (inputs[y], factors[y]) = (&coefficients[ZIGZAG[y][x]], i32::from(steps[ZIGZAG[y][x]]));
        }
        for lane in 0..LANES {
            let input = |y: usize| Wrapping(i32::from(inputs[y][lane]) * factors[y]);
            let outputs = inverse_1d(
                [input(0), input(1), input(2), input(3), input(4), input(5), input(6), input(7)],
                1 << 10,
            );
            for y in 0..8 {
                column[y][lane] = outputs[y] >> 11;
            }
        }
    }
    let mut rows = [[[0; 2]; LANES]; 8];
    for (y, row) in rows.iter_mut().enumerate() {
        for (lane, words) in row.iter_mut().enumerate() {
            let input = |x: usize| half_done.0[x][y][lane];
            let outputs = inverse_1d(
                [input(0), input(1), input(2), input(3), input(4), input(5), input(6), input(7)],
                (128 << 18) + (1 << 17),
            );
            let byte = |x: usize| ((outputs[x].0 >> 18).clamp(0, 255) as u32) << (8 * (x % 4));
            *words = [byte(0) | byte(1) | byte(2) | byte(3), byte(4) | byte(5) | byte(6) | byte(7)];
        }
    }
    rows
}

/// Loeffler, Ligtenberg and Moschytz's transform of eight values, with 13 bits of fraction and
/// `bias` added to each result.
#[inline(always)]
fn inverse_1d(v: [Sum; 8], bias: i32) -> [Sum; 8] {
    let times = |value: Sum, factor: i32| value * Wrapping(factor);
    let (sum, difference) =
        (((v[0] + v[4]) << 13) + Wrapping(bias), ((v[0] - v[4]) << 13) + Wrapping(bias));
    let turn = times(v[2] + v[6], 4433);
    let (outer, inner) = (turn + times(v[2], 6270), turn - times(v[6], 15137));
    let even = [sum + outer, difference + inner, difference - inner, sum - outer];

    let shared = times(v[1] + v[3] + v[5] + v[7], 9633);
    let (ends, middle) = (times(v[1] + v[7], -7373), times(v[3] + v[5], -20995));
    let (late, early) = (shared - times(v[3] + v[7], 16069), shared - times(v[1] + v[5], 3196));
    let odd = [
        times(v[1], 12299) + ends + early,
        times(v[3], 25172) + middle + late,
        times(v[5], 16819) + middle + early,
        times(v[7], 2446) + ends + late,
    ];
    [
        even[0] + odd[0],
        even[1] + odd[1],
        even[2] + odd[2],
        even[3] + odd[3],
        even[3] - odd[3],
        even[2] - odd[2],
        even[1] - odd[1],
        even[0] - odd[0],
    ]
}
