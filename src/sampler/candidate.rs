//! Distributions over classes, for sampled losses.

use std::sync::Arc;

use rand::Rng;
use rand::distr::Distribution;

use super::alias::AliasTable;
use super::draws::{independent, stage};
use super::weights::{self, LEAST_WEIGHT};
use crate::error::{Error, Result, positive, require};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::Length;
use crate::random::math::{exp, ln, ln_1p};
use crate::random::rng::{SeededRng, unit};

/// How far ready tables may be from their probabilities, in total. Tables of `f32` are well within it.
const TOLERANCE: f64 = 1e-3;

/// A distribution over the classes `0..n`, from which to draw negatives. Clones share its table.
///
/// It draws from any `rand` generator. With a [`SeededRng`](crate::SeededRng), its draws are the
/// same in every release and on every platform.
///
/// ```
/// use batchline::SeededRng;
/// use batchline::sampler::CandidateSampler;
///
/// let sampler = CandidateSampler::from_weights([1, 0, 3])?;
/// assert_eq!(sampler.probability(2), 0.75);
///
/// let mut rng = SeededRng::new(7);
/// assert_ne!(sampler.sample(&mut rng), 1);
/// assert!(sampler.sample_distinct(3, &mut rng).is_err());
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("CandidateSampler({:?})", self.describe())]
pub struct CandidateSampler {
    classes: usize,
    /// How many have a probability above 0.
    pub(super) drawable: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Uniform,
    /// With `ln(n + 1)`.
    LogUniform(f64),
    Alias(Arc<Weighted>),
}

struct Weighted {
    table: AliasTable,
    probabilities: Vec<f64>,
    description: String,
}

impl CandidateSampler {
    /// Each of `classes` with the same probability, or an error if there are none.
    pub fn uniform(classes: usize) -> Result<Self> {
        positive("the number of classes", classes)?;
        Ok(Self { classes, drawable: classes, kind: Kind::Uniform })
    }

    /// Class `v` with probability `ln((v + 2) / (v + 1)) / ln(classes + 1)`, which suits words
    /// numbered from the commonest. It is an error if there are no classes.
    pub fn log_uniform(classes: usize) -> Result<Self> {
        Ok(Self { kind: Kind::LogUniform(ln_1p(classes as f64)), ..Self::uniform(classes)? })
    }

    /// Each class in proportion to its weight, by the alias method. It takes linear time to build,
    /// and keeps 16 bytes a class.
    ///
    /// # Errors
    ///
    /// If a weight is negative or not finite, or none is above 0.
    pub fn from_weights(weights: impl IntoIterator<Item: Into<f64>>) -> Result<Self> {
        Self::from_weights_with_power(weights, 1.0)
    }

    /// [`from_weights`](Self::from_weights) with each weight raised to a power that is not negative,
    /// such as word2vec's 0.75. A weight of 0 stays 0.
    pub fn from_weights_with_power(
        weights: impl IntoIterator<Item: Into<f64>>,
        power: f64,
    ) -> Result<Self> {
        require!(
            power.is_finite() && power >= 0.0,
            "the power is {power}, but must be finite and not negative"
        )?;
        let mut weights = weights::scaled(weights.into_iter().map(Into::into).collect())?;
        for weight in weights.iter_mut().filter(|weight| power != 1.0 && **weight > 0.0) {
            *weight = exp(power * ln(*weight)).max(LEAST_WEIGHT);
        }
        let (table, description) = (AliasTable::new(&weights), weights::describe(&weights));
        Ok(Self::of_table(table, normalized(weights), description))
    }

    /// From ready alias tables. A draw picks column `i`, keeps it with probability `thresholds[i]`,
    /// and otherwise gives `aliases[i]`. An alias of -1 keeps `i`.
    ///
    /// # Errors
    ///
    /// If the lengths differ, a number is out of range, or the tables do not give these
    /// probabilities. They are scaled if they do not sum to 1.
    pub fn from_tables(probabilities: &[f64], thresholds: &[f64], aliases: &[i64]) -> Result<Self> {
        let classes = probabilities.len();
        require!(
            thresholds.len() == classes && aliases.len() == classes,
            "there are {classes} probabilities, {} thresholds and {} aliases, but each class needs one of each",
            thresholds.len(),
            aliases.len()
        )?;
        weights::check("probability", probabilities)?;
        weights::check("threshold", thresholds)?;
        let probabilities = match (probabilities.iter().sum::<f64>() - 1.0).abs() < 1e-9 {
            true => probabilities.to_vec(),
            false => normalized(weights::scaled(probabilities.to_vec())?),
        };
        let column = |(at, (&threshold, &alias)): (usize, (&f64, &i64))| match alias.try_into() {
            Ok(alias) if alias < classes => Ok((threshold.min(1.0), alias)),
            _ if alias == -1 => Ok((1.0, at)),
            _ => Err(Error::setup(format!(
                "alias {at} is {alias}, but must be -1 or a class below {classes}"
            ))),
        };
        let columns = thresholds.iter().zip(aliases).enumerate().map(column);
        let columns = columns.collect::<Result<Vec<_>>>()?;
        check_tables(&probabilities, &columns)?;
        let numbers = columns.iter().flat_map(|&(threshold, alias)| [threshold, alias as f64]);
        let description = format!("tables of {}", weights::describe(&numbers.collect::<Vec<_>>()));
        Ok(Self::of_table(AliasTable::of_columns(columns.into_iter()), probabilities, description))
    }

    fn of_table(table: AliasTable, probabilities: Vec<f64>, description: String) -> Self {
        Self {
            classes: probabilities.len(),
            drawable: probabilities.iter().filter(|&&probability| probability > 0.0).count(),
            kind: Kind::Alias(Arc::new(Weighted { table, probabilities, description })),
        }
    }

    /// The distribution as a checkpoint records it.
    pub(super) fn describe(&self) -> String {
        match &self.kind {
            Kind::Uniform => format!("uniform over {}", self.classes),
            Kind::LogUniform(_) => format!("log-uniform over {}", self.classes),
            Kind::Alias(weighted) => weighted.description.clone(),
        }
    }

    /// The number of classes.
    pub fn class_count(&self) -> usize {
        self.classes
    }

    /// The chance that one draw gives `class`. It is 0 past the last class.
    pub fn probability(&self, class: usize) -> f64 {
        match &self.kind {
            _ if class >= self.classes => 0.0,
            Kind::Uniform => 1.0 / self.classes as f64,
            Kind::LogUniform(whole) => ln_1p(1.0 / (class as f64 + 1.0)) / whole,
            Kind::Alias(weighted) => weighted.probabilities[class],
        }
    }

    /// One draw, with replacement. `rand`'s `Distribution` makes the same from any generator.
    #[inline]
    pub fn sample(&self, rng: &mut SeededRng) -> usize {
        Distribution::sample(self, rng)
    }

    /// The random words in a draw. It is fixed, so that a stream can seek. Two keep very many
    /// classes equally likely.
    #[inline]
    fn words(&self) -> u128 {
        1 + u128::from(matches!(self.kind, Kind::Uniform) && self.classes > u32::MAX as usize)
    }

    /// Fills `classes` with what that many calls of [`sample`](Self::sample) would give.
    pub fn fill(&self, classes: &mut [usize], rng: &mut SeededRng) {
        let Kind::Alias(weighted) = &self.kind else {
            return classes.fill_with(|| self.sample(rng));
        };
        // Words first, so that the reads of a large table overlap.
        for classes in classes.chunks_mut(64) {
            let mut words = [0; 64];
            words[..classes.len()].fill_with(|| rng.next_u64());
            for (class, word) in classes.iter_mut().zip(words) {
                *class = weighted.table.pick(word);
            }
        }
    }

    /// Draws without end, from the pipeline's seed. A resume costs the same anywhere in them.
    ///
    /// ```
    /// use batchline::sampler::CandidateSampler;
    ///
    /// let mut batches = CandidateSampler::log_uniform(50_000)?.pipeline().batch(64).seed(1).blocking();
    /// assert!(batches.next().unwrap()?.iter().all(|&class| class < 50_000));
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn pipeline(&self) -> Pipeline<usize> {
        let (stage, sampler) = (stage("candidates", self.describe()), self.clone());
        independent(stage, Length::Endless, self.words(), move |rng| sampler.sample(rng))
    }
}

fn normalized(mut weights: Vec<f64>) -> Vec<f64> {
    let sum: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= sum);
    weights
}

/// Tables that draw otherwise than their probabilities say would bias a loss without a sign.
fn check_tables(probabilities: &[f64], columns: &[(f64, usize)]) -> Result<()> {
    let (mut drawn, each) = (vec![0.0; columns.len()], 1.0 / columns.len() as f64);
    for (at, &(threshold, alias)) in columns.iter().enumerate() {
        drawn[at] += threshold * each;
        drawn[alias] += (1.0 - threshold) * each;
    }
    let gap = |class: usize| match probabilities[class] {
        0.0 if drawn[class] > 0.0 => f64::INFINITY,
        stated => (stated - drawn[class]).abs(),
    };
    let class = (0..columns.len()).max_by(|&a, &b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
    require!(
        (0..columns.len()).map(gap).sum::<f64>() <= TOLERANCE,
        "the tables draw class {class} with probability {}, and not {}: build them with `from_weights`",
        drawn[class],
        probabilities[class]
    )
}

impl Distribution<usize> for CandidateSampler {
    #[inline]
    fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> usize {
        match &self.kind {
            Kind::Alias(weighted) => weighted.table.pick(rng.next_u64()),
            Kind::LogUniform(whole) => {
                (exp(unit(rng.next_u64()) * whole) as usize).clamp(1, self.classes) - 1
            }
            Kind::Uniform => {
                let mut scaled = || u128::from(rng.next_u64()) * self.classes as u128;
                let (high, low) = (scaled(), if self.words() == 2 { scaled() >> 64 } else { 0 });
                ((high + low) >> 64) as usize
            }
        }
    }
}
