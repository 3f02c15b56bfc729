//! A test of distributions, and a generator for the rarest draws.
#![allow(dead_code, reason = "each test program uses some of them")]

use std::convert::Infallible;

/// A chi-squared test of `draws` against the probability of each number. The bound is about five
/// standard deviations up, and the seeds are fixed, so it cannot fail by chance.
pub fn fits(draws: impl IntoIterator<Item = usize>, probabilities: &[f64]) -> bool {
    let mut counts = vec![0.0; probabilities.len()];
    for draw in draws {
        if probabilities.get(draw).is_none_or(|&p| p == 0.0) {
            return false;
        }
        counts[draw] += 1.0;
    }
    let total: f64 = counts.iter().sum();
    let cells = counts.iter().zip(probabilities).filter(|(_, p)| **p > 0.0);
    let freedom = cells.clone().count() as f64 - 1.0;
    let statistic: f64 = cells.map(|(count, p)| (count - p * total).powi(2) / (p * total)).sum();
    statistic < freedom + 5.0 * (2.0 * freedom).sqrt() + 5.0
}

pub fn is_uniform(draws: impl IntoIterator<Item = usize>, n: usize) -> bool {
    fits(draws, &vec![1.0 / n as f64; n])
}

/// A generator that always gives this word.
pub struct Rigged(pub u64);

impl rand::TryRng for Rigged {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.0 as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes
            .iter_mut()
            .zip(self.0.to_le_bytes().iter().cycle())
            .for_each(|(to, from)| *to = *from);
        Ok(())
    }
}
