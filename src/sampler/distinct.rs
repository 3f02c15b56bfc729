//! Drawing until some number of classes have come up.

use std::collections::HashSet;

use super::candidate::CandidateSampler;
use super::weights::{exponential, first_arrivals};
use crate::data::buffer::with_room;
use crate::error::{Result, require};
use crate::random::math::{exp_m1, ln, ln_1p};
use crate::random::rng::SeededRng;

/// The result of [`CandidateSampler::sample_distinct`].
#[derive(Clone, Debug)]
pub struct Distinct {
    pub(super) classes: Vec<usize>,
    pub(super) sampler: CandidateSampler,
    /// How many classes one draw has. `Negatives` keeps the draws of a whole batch in `classes`.
    pub(super) count: usize,
    /// A float, since rare classes can take more tries than an integer holds.
    pub(super) tries: f64,
}

impl Distinct {
    /// The classes, in the order in which they first came up.
    pub fn classes(&self) -> &[usize] {
        &self.classes
    }

    /// How many draws that took, repeats included.
    pub fn tries(&self) -> u64 {
        self.tries as u64
    }

    /// The expected count of any class, drawn or not. For `k` classes in `T` tries, it is `k * P`
    /// if there was no repeat, and otherwise `1 - (1 - P)^T`.
    pub fn expected_count(&self, class: usize) -> f64 {
        match self.sampler.probability(class) {
            chance if self.tries == self.count as f64 => self.tries * chance,
            chance if chance == 0.0 || chance >= 1.0 => chance.min(1.0),
            chance => -exp_m1(self.tries * ln_1p(-chance)),
        }
    }

    /// The logarithm of that, which stays finite.
    pub(super) fn log_count(&self, class: usize) -> f64 {
        ln(self.expected_count(class).max(f64::MIN_POSITIVE))
    }
}

impl CandidateSampler {
    /// Draws until `count` different classes have come up, as sampled softmax does.
    ///
    /// However rare the last classes are, the time is at most about that of sorting all classes.
    ///
    /// # Errors
    ///
    /// If fewer classes than that can be drawn.
    ///
    /// ```
    /// use batchline::SeededRng;
    /// use batchline::sampler::CandidateSampler;
    ///
    /// let draw = CandidateSampler::uniform(4)?.sample_distinct(4, &mut SeededRng::new(0))?;
    /// assert_eq!(draw.classes().iter().sum::<usize>(), 0 + 1 + 2 + 3);
    /// assert!(draw.tries() >= 4);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn sample_distinct(&self, count: usize, rng: &mut SeededRng) -> Result<Distinct> {
        self.check_distinct(count)?;
        let (mut classes, mut seen) = (with_room(count)?, HashSet::with_capacity(count));
        let (mut tries, most_tries) =
            (0, self.class_count().saturating_mul(16).saturating_add(1024));
        while classes.len() < count && tries < most_tries {
            classes.extend(Some(self.sample(rng)).filter(|&class| seen.insert(class)));
            tries += 1;
        }
        let mut tries = tries as f64;
        if classes.len() < count {
            // The rest are rare. The order in which they would come up, and the wait for each,
            // can be drawn directly.
            let chance = |class| if seen.contains(&class) { 0.0 } else { self.probability(class) };
            let order = first_arrivals((0..self.class_count()).map(chance), usize::MAX, rng);
            let (wanted, mut unseen) = (count - classes.len(), 0.0);
            for (place, &(_, class)) in order.iter().enumerate().rev() {
                unseen = (unseen + self.probability(class)).min(1.0 - f64::EPSILON);
                if place < wanted {
                    tries += (exponential(rng) / -ln_1p(-unseen)).floor() + 1.0;
                }
            }
            classes.extend(order[..wanted].iter().map(|&(_, class)| class));
        }
        Ok(Distinct { classes, sampler: self.clone(), count, tries })
    }

    pub(super) fn check_distinct(&self, count: usize) -> Result<()> {
        let most = self.drawable;
        require!(count <= most, "{count} distinct classes are wanted, but only {most} can be drawn")
    }
}
