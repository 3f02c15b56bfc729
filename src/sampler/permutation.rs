//! A random permutation of `0..n` that needs no table.

use crate::random::digest::{SPREAD, fold};
use crate::random::rng::SeededRng;

/// Pairs of Feistel rounds. `tests/sampler.rs` checks that small orders come out uniform.
const PAIRS: usize = 4;

/// A keyed bijection on `0..len`.
///
/// An index is split into its low bits and the rest, and each half is shifted in turn by a hash of
/// the other. The high half is taken modulo its own range and not a power of two, so the domain is
/// barely larger than `len`. The few results past the end are mapped again until they are inside.
#[derive(Clone, Debug)]
pub(super) struct Permutation {
    len: u64,
    low_bits: u32,
    high_range: u64,
    keys: [[u64; 2]; PAIRS],
}

impl Permutation {
    pub fn new(len: u64, rng: &mut SeededRng) -> Self {
        // Halves of under four bits mix poorly, so short ranges walk through a domain of 256.
        let domain = len.max(256);
        let low_bits = domain.ilog2() / 2;
        let keys = std::array::from_fn(|_| [rng.next_u64(), rng.next_u64()]);
        Self { len, low_bits, high_range: domain.div_ceil(1 << low_bits), keys }
    }

    /// Where `index`, which is below `len`, goes.
    #[inline]
    pub fn get(&self, index: u64) -> u64 {
        self.walk(self.step([index])[0])
    }

    /// [`get`](Self::get) for each, several at once so that their multiplications overlap.
    #[inline]
    pub fn get_all(&self, indices: &mut [usize]) {
        let (groups, rest) = indices.as_chunks_mut::<4>();
        for group in groups {
            *group =
                self.step(group.map(|index| index as u64)).map(|index| self.walk(index) as usize);
        }
        rest.iter_mut().for_each(|index| *index = self.get(*index as u64) as usize);
    }

    #[inline]
    fn walk(&self, mut index: u64) -> u64 {
        while index >= self.len {
            [index] = self.step([index]);
        }
        index
    }

    #[inline]
    fn step<const N: usize>(&self, indices: [u64; N]) -> [u64; N] {
        let mask = (1 << self.low_bits) - 1;
        let mut halves = indices.map(|index| (index & mask, index >> self.low_bits));
        for [first, second] in self.keys {
            for (low, high) in &mut halves {
                *low ^= hash(*high, first) & mask;
            }
            for (low, high) in &mut halves {
                *high +=
                    ((u128::from(hash(*low, second)) * u128::from(self.high_range)) >> 64) as u64;
                *high = (*high).min(high.wrapping_sub(self.high_range));
            }
        }
        halves.map(|(low, high)| high << self.low_bits | low)
    }
}

#[inline]
fn hash(half: u64, key: u64) -> u64 {
    let spread = half.wrapping_mul(SPREAD).wrapping_add(key);
    fold(spread, spread ^ 0xe703_7ed1_a0b4_28db)
}
