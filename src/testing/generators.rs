//! Random test data.

use std::collections::BTreeSet;

use crate::data::{Sparse, check_offsets, offsets_of};
use crate::error::{Error, Result, positive};
use crate::random::rng::SeededRng;

/// A number from `0..n`, or 0 if `n` is 0.
pub fn uniform(n: usize, rng: &mut SeededRng) -> usize {
    rng.below(n)
}

/// `len` characters from `0-9A-Za-z`.
pub fn string(len: usize, rng: &mut SeededRng) -> String {
    const LETTERS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    (0..len).map(|_| char::from(LETTERS[rng.below(LETTERS.len())])).collect()
}

/// Random `f32` matrices with up to 9 entries a row, in distinct and ascending columns.
///
/// ```
/// use batchline::SeededRng;
/// use batchline::testing::RandomSparse;
///
/// let matrix = RandomSparse::new(4, 1).ones().equal_rows().generate(&mut SeededRng::new(0));
/// assert_eq!(matrix.to_dense()?.values::<f32>()?, [1.0; 4]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomSparse {
    height: usize,
    width: usize,
    ones: bool,
    equal_rows: bool,
}

impl RandomSparse {
    /// Each row has 0 to 9 entries, or `width` if that is fewer, with values uniform in `[0, 1]`.
    pub fn new(height: usize, width: usize) -> Self {
        Self { height, width, ones: false, equal_rows: false }
    }

    /// Makes every value 1.
    pub fn ones(self) -> Self {
        Self { ones: true, ..self }
    }

    /// Gives all rows one number of entries, from 1 to 9, or `width` if that is fewer.
    pub fn equal_rows(self) -> Self {
        Self { equal_rows: true, ..self }
    }

    /// One matrix.
    pub fn generate(&self, rng: &mut SeededRng) -> Sparse {
        let shared = self.equal_rows.then(|| 1 + rng.below(9));
        let (mut offsets, mut indices) = (vec![0], Vec::new());
        for _ in 0..self.height {
            let count = shared.unwrap_or_else(|| rng.below(10)).min(self.width);
            let mut columns = BTreeSet::new();
            while columns.len() < count {
                columns.insert(rng.below(self.width));
            }
            indices.extend(columns);
            offsets.push(indices.len());
        }
        let values =
            indices.iter().map(|_| if self.ones { 1.0 } else { rng.uniform() as f32 }).collect();
        Sparse::new([self.height, self.width], offsets, indices, values).expect("the arrays fit")
    }
}

/// The offsets of `n = samples / 10 + 1` sequences, each of 1 to `2 * samples / n` samples, that
/// together have `samples`. For no samples it is `[0]`.
pub fn sequence_offsets(samples: usize, rng: &mut SeededRng) -> Vec<usize> {
    let count = samples.min(samples / 10 + 1);
    let (longest, mut left) = (samples.saturating_mul(2) / count.max(1), samples);
    let draw = |later: usize| {
        let least = left.saturating_sub(later.saturating_mul(longest)).max(1);
        let len = least + rng.below(longest.min(left - later) - least + 1);
        left -= len;
        len
    };
    let mut lengths: Vec<_> = (0..count).rev().map(draw).collect();
    // The last ones have made up for the others, and so lean one way.
    rng.shuffle(&mut lengths);
    offsets_of(lengths)
}

/// The offsets of sequences of `length` samples, and a shorter last one: `[0, 4, 8, 10]` for 10
/// and 4. It is an error if `length` is 0.
pub fn fixed_sequence_offsets(samples: usize, length: usize) -> Result<Vec<usize>> {
    positive("the length of a sequence", length)?;
    Ok((0..samples).step_by(length).chain([samples]).collect())
}

/// `offsets` with each sequence cut in two at a uniform inner point, unless it has one sample.
/// They count samples, as [`Ragged::nest_at_samples`](crate::data::Ragged::nest_at_samples) wants.
///
/// # Errors
///
/// If the offsets do not rise from 0, or a sequence is empty.
pub fn subsequence_offsets(offsets: &[usize], rng: &mut SeededRng) -> Result<Vec<usize>> {
    let halves = lengths(offsets)?.flat_map(|len| {
        let first = 1 + rng.below(len - 1);
        [first, len - first]
    });
    Ok(offsets_of(halves.filter(|&len| len > 0)))
}

/// For each sequence in turn, two numbers whose product is its length, the first a uniformly
/// chosen divisor. It fails as [`subsequence_offsets`] does.
pub fn sequence_dims(offsets: &[usize], rng: &mut SeededRng) -> Result<Vec<usize>> {
    let dims = lengths(offsets)?.flat_map(|len| {
        let small = (1..=len.isqrt()).filter(|divisor| len % divisor == 0);
        let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, len / divisor]).collect();
        divisors.dedup();
        let divisor = divisors[rng.below(divisors.len())];
        [divisor, len / divisor]
    });
    Ok(dims.collect())
}

fn lengths(offsets: &[usize]) -> Result<impl Iterator<Item = usize>> {
    check_offsets(offsets, offsets.last().copied().unwrap_or(0), "samples")
        .map_err(Error::setup)?;
    let lengths = offsets.windows(2).map(|ends| ends[1] - ends[0]);
    match lengths.clone().position(|len| len == 0) {
        Some(empty) => Err(Error::setup(format!("sequence {empty} is empty"))),
        None => Ok(lengths),
    }
}
