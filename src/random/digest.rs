//! A small hash that never changes, because orders and checkpoints depend on it.
//!
//! It detects accidents and is no defence against forgery.

/// Multiplies to 128 bits and folds the halves together.
#[inline]
pub(crate) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// 2^64 divided by the golden ratio: odd, with well-spread bits.
pub(crate) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// The running hash of a sequence of words and byte strings.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Digest(u64);

impl Digest {
    #[inline]
    #[must_use]
    pub fn word(self, word: u64) -> Self {
        Self(fold(self.0.wrapping_add(SPREAD) ^ word, 0xd6e8_feb8_6659_fd93))
    }

    #[must_use]
    pub fn bytes(self, bytes: &[u8]) -> Self {
        bytes.chunks(8).fold(self.word(bytes.len() as u64), |digest, chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            digest.word(u64::from_le_bytes(word))
        })
    }

    #[inline]
    pub fn finish(self) -> u64 {
        self.0
    }
}
