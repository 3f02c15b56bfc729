//! The stage that adds sampled classes to each batch.

use std::convert::identity;
use std::sync::Arc;

use super::candidate::CandidateSampler;
use super::distinct::Distinct;
use crate::data::buffer::with_room;
use crate::error::{Error, Result, Trace, positive, require};
use crate::pipeline::build::item_rng;
use crate::pipeline::plan::{Pace, Runs, StageInfo};
use crate::pipeline::run::{Marked, Start};
use crate::pipeline::{Pipeline, SampleBatch};
use crate::random::math::{exp, ln_1p};
use crate::stream::chunk::Each;
use crate::stream::concurrency::Auto;
use crate::stream::par_map::CpuPlan;

/// The true and the sampled classes of each example in a batch.
#[derive(Clone, Debug)]
pub struct Negatives {
    labels: Vec<usize>,
    /// Where each example's labels start, and then where the last one's end.
    offsets: Vec<usize>,
    drawn: Distinct,
    /// The logarithm of each drawn class's expected count, if all examples share them.
    shared: Option<Vec<f64>>,
}

impl Negatives {
    /// The classes of each example, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Candidates<'_>> {
        self.offsets.windows(2).enumerate().map(|(example, ends)| {
            let (each, labels) = (self.drawn.count, &self.labels[ends[0]..ends[1]]);
            let first = if self.shared.is_some() { 0 } else { example * each };
            Candidates { labels, sampled: &self.sampled()[first..][..each], batch: self }
        })
    }

    /// All the sampled classes: one set that the examples share, or else each one's in turn.
    pub fn sampled(&self) -> &[usize] {
        &self.drawn.classes
    }

    /// How often any class is expected among one example's sampled classes.
    pub fn expected_count(&self, class: usize) -> f64 {
        self.drawn.expected_count(class)
    }
}

/// By their classes and their number of tries.
impl PartialEq for Negatives {
    fn eq(&self, other: &Self) -> bool {
        (&self.labels, &self.offsets, self.sampled(), &self.shared, self.drawn.tries)
            == (&other.labels, &other.offsets, other.sampled(), &other.shared, other.drawn.tries)
    }
}

/// The classes that one example is scored on. Its logits are in the order of [`classes`](Self::classes).
#[derive(Clone, Copy, Debug)]
pub struct Candidates<'a> {
    labels: &'a [usize],
    sampled: &'a [usize],
    batch: &'a Negatives,
}

impl<'a> Candidates<'a> {
    /// The true classes.
    pub fn labels(&self) -> &'a [usize] {
        self.labels
    }

    /// The sampled classes, which may include a true one by chance.
    pub fn sampled(&self) -> &'a [usize] {
        self.sampled
    }

    /// The true classes, and then the sampled ones.
    pub fn classes(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.labels.iter().chain(self.sampled).copied()
    }

    /// Subtracts from each logit the logarithm of its class's expected count, for sampled softmax.
    ///
    /// # Errors
    ///
    /// If there is not one logit for each class, or a true class has an expected count of 0.
    pub fn correct_logits(&self, logits: &mut [f32]) -> Result<()> {
        self.check(logits)?;
        if let Some(label) = self.labels.iter().find(|&&it| self.batch.expected_count(it) == 0.0) {
            return Err(Error::bad(format!(
                "label {label} has probability 0, so its logit would be infinite"
            )));
        }
        for (at, (logit, class)) in logits.iter_mut().zip(self.classes()).enumerate() {
            *logit = match (at.checked_sub(self.labels.len()), &self.batch.shared) {
                (Some(at), Some(shared)) => *logit - shared[at] as f32,
                _ => *logit - self.batch.drawn.log_count(class) as f32,
            };
        }
        Ok(())
    }

    /// Gives minus infinity to each sampled class that is a true one, so that softmax leaves it out.
    ///
    /// # Errors
    ///
    /// If there is not one logit for each class.
    pub fn mask_hits(&self, logits: &mut [f32]) -> Result<()> {
        self.check(logits)?;
        let sampled = logits[self.labels.len()..].iter_mut().zip(self.sampled);
        sampled
            .filter(|(_, class)| self.labels.contains(class))
            .for_each(|(logit, _)| *logit = f32::NEG_INFINITY);
        Ok(())
    }

    /// The cost in noise-contrastive estimation. With `o` the sigmoid of a logit and `b` the
    /// expected count, a true class costs `-ln(o / (o + b))`, and a sampled one `-ln(b / (o + b))`.
    ///
    /// # Errors
    ///
    /// If there is not one logit for each class.
    pub fn nce_loss(&self, logits: &[f32]) -> Result<f64> {
        self.check(logits)?;
        let softplus = |x: f64| x.max(0.0) + ln_1p(exp(-x.abs()));
        // In logarithms, since a sigmoid can round to 0.
        let cost = |(at, (&logit, class)): (usize, (&f32, usize))| {
            let odds = -softplus(-f64::from(logit)) - self.batch.drawn.log_count(class);
            softplus(if at < self.labels.len() { -odds } else { odds })
        };
        Ok(logits.iter().zip(self.classes()).enumerate().map(cost).sum())
    }

    fn check(&self, logits: &[f32]) -> Result<()> {
        let (given, wanted) = (logits.len(), self.labels.len() + self.sampled.len());
        require!(given == wanted, "there are {given} logits for {wanted} classes")
    }
}

/// Whether each example gets independent draws, or each batch gets distinct ones.
#[derive(Clone, Copy)]
pub(crate) enum Per {
    Example,
    Batch,
}

pub(crate) fn add<T: Send + 'static, B: SampleBatch<Sample = T>, L: IntoIterator<Item = usize>>(
    input: Pipeline<B>,
    sampler: &CandidateSampler,
    count: usize,
    per: Per,
    labels: impl Fn(&T) -> L + Send + Sync + 'static,
) -> Pipeline<B::With<(Vec<T>, Negatives)>> {
    let stage = match per {
        Per::Example => StageInfo::new("negatives").wanting_members(),
        Per::Batch => StageInfo::new("negatives").checked(sampler.check_distinct(count)),
    };
    let stage = stage.drawing("negatives").paced(Pace::MayFail).runs(Runs::OnWorkers(Auto.into()));
    let sampler = sampler.clone();
    let add = Arc::new(move |start: &Start, batch: Marked<B>| {
        let mut batch = batch.map(B::take_apart);
        let len = batch.value.as_ref().map_or(0, |(all, _)| all.len());
        start.handle.check_samples(batch.members(), Some(len))?;
        let members = batch.take_members(len);
        let mut batch = start.handle.apply(batch, |(examples, stretch), trace| {
            let drawn = match per {
                Per::Example => draw_for_each(&sampler, count, start, &members)?,
                Per::Batch => sampler.sample_distinct(count, &mut item_rng(start, trace))?,
            };
            let logs = || drawn.classes.iter().map(|&class| drawn.log_count(class)).collect();
            let shared = matches!(per, Per::Batch).then(logs);
            let (labels, offsets) = gather_labels(&examples, &labels, sampler.class_count())?;
            Ok(B::put_together((examples, Negatives { labels, offsets, drawn, shared }), stretch))
        })?;
        batch.set_members(members);
        start.handle.weigh(&mut batch)?;
        Ok(batch)
    });
    input.then(stage.checked(positive("the number of negatives", count)), identity, move |start| {
        let (add, at, handle) = (add.clone(), start.without_position(), &start.handle);
        let (pool, counters) = (handle.run.cpu.clone(), handle.counters().clone());
        let plan = CpuPlan::new::<B, Negatives>(&Auto.into(), true);
        Ok(plan.start(pool, counters, handle.sizing(), Each(move |batch| add(&at, batch))))
    })
}

/// `count` independent draws for each example in turn, from the generator of its origin.
fn draw_for_each(
    sampler: &CandidateSampler,
    count: usize,
    start: &Start,
    examples: &[Trace],
) -> Result<Distinct> {
    let mut classes = with_room(count.saturating_mul(examples.len()))?;
    classes.resize(count * examples.len(), 0);
    for (own, example) in classes.chunks_mut(count).zip(examples) {
        sampler.fill(own, &mut item_rng(start, example));
    }
    Ok(Distinct { classes, sampler: sampler.clone(), count, tries: count as f64 })
}

fn gather_labels<T, L: IntoIterator<Item = usize>>(
    examples: &[T],
    labels_of: impl Fn(&T) -> L,
    classes: usize,
) -> Result<(Vec<usize>, Vec<usize>), String> {
    let (mut labels, mut offsets) = (Vec::with_capacity(examples.len()), vec![0]);
    for (at, example) in examples.iter().enumerate() {
        labels.extend(labels_of(example));
        if let Some(label) = labels[offsets[at]..].iter().find(|&&label| label >= classes) {
            return Err(format!("example {at} has label {label}, but there are {classes} classes"));
        }
        offsets.push(labels.len());
    }
    Ok((labels, offsets))
}
