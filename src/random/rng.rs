//! Seeded randomness whose output never changes.

use std::convert::Infallible;

use rand::{Rng as _, SeedableRng as _, TryRng};
use rand_chacha::ChaCha8Rng;

use crate::random::digest::Digest;

/// The generator that seeded stages hand to your code.
///
/// Its own methods give the same values in every release and on every platform. It also
/// implements `rand::Rng`, so `rand`'s distributions accept it; what they make of its bits may
/// change with `rand`'s version.
///
/// ```
/// use batchline::SeededRng;
///
/// let (mut a, mut b) = (SeededRng::new(7), SeededRng::new(7));
/// let roll = a.below(6);
/// assert!(roll < 6);
/// assert_eq!(roll, b.below(6));
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("SeededRng {{ .. }}")]
pub struct SeededRng(ChaCha8Rng);

/// Names one use of randomness. The parts stay separate, so no two seeds and epochs collide.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    seed: u64,
    epoch: u64,
    label: u64,
}

impl Key {
    /// The key of the `nth` stage of a pipeline that draws for `purpose`.
    pub fn new(seed: u64, epoch: u64, purpose: &str, nth: u64) -> Self {
        let label = Digest::default().bytes(purpose.as_bytes()).word(nth).finish();
        Self { seed, epoch, label }
    }

    /// A key of its own for one of several lanes.
    pub fn in_lane(self, lane: u64) -> Self {
        Self { label: Digest::default().word(self.label).word(lane).finish(), ..self }
    }

    /// The generator for one window, record or other `subject`.
    pub fn rng(self, subject: u64) -> SeededRng {
        let mut key = [0; 32];
        let words = [self.seed, self.epoch, self.label, subject];
        for (bytes, word) in key.chunks_exact_mut(8).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        SeededRng(ChaCha8Rng::from_seed(key))
    }
}

/// The number in `[0, 1)` that a random word stands for.
#[inline]
pub(crate) fn unit(word: u64) -> f64 {
    (word >> 11) as f64 / (1u64 << 53) as f64
}

impl SeededRng {
    /// A generator of your own, for instance to test a seeded closure.
    pub fn new(seed: u64) -> Self {
        Key::new(seed, 0, "user", 0).rng(0)
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A uniform draw from `0..n`, or 0 if `n` is 0.
    #[inline]
    pub fn below(&mut self, n: usize) -> usize {
        let n = n as u64;
        loop {
            let wide = u128::from(self.next_u64()) * u128::from(n);
            // The few products that would favour some results are drawn again.
            let low = wide as u64;
            if low >= n || low >= n.wrapping_neg() % n {
                return (wide >> 64) as usize;
            }
        }
    }

    /// A uniform draw from `[0, 1)`.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        unit(self.next_u64())
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// Goes to where `words` calls of `next_u64` would have led a new generator.
    pub(crate) fn seek(&mut self, words: u128) {
        self.0.set_word_pos(words * 2);
    }
}

impl TryRng for SeededRng {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    #[inline]
    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}
