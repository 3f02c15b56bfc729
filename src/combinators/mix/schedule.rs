//! A mix's weights, by draw number.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Error, Result, require};
use crate::pipeline::checkpoint::What;
use crate::random::digest::Digest;

pub(crate) struct Phase {
    /// Its first draw, counted over all lanes.
    pub start: u64,
    /// For each source.
    pub weights: Vec<f64>,
    /// Of this phase and all before it. Sources with no weight are not in it, so one can be added.
    pub digest: u64,
}

#[derive(Default)]
pub(crate) struct Schedule {
    phases: Vec<Phase>,
    /// The weights of each change at a resume, which has no draw number of its own.
    pub changes: Vec<Vec<f64>>,
}

impl Schedule {
    pub fn new(
        names: &[Arc<str>],
        phases: Vec<(u64, Vec<(String, f64)>)>,
        changes: Vec<Vec<(String, f64)>>,
    ) -> Result<Self> {
        require!(!names.is_empty(), "there are no sources")?;
        let mut places = HashMap::new();
        for (at, name) in names.iter().enumerate() {
            require!(!name.is_empty(), "a source has an empty name")?;
            require!(places.insert(&**name, at).is_none(), "two sources are named \"{name}\"")?;
        }
        let (mut all, mut digest) = (Vec::<Phase>::new(), Digest::default());
        for (start, named) in phases {
            let order = all.last().map_or(Ok(()), |&Phase { start: last, .. }| {
                require!(
                    start > last,
                    "each phase must start after the one before, which starts at {last}"
                )
            });
            let place =
                |error: Error| error.context(format_args!("the weights from draw {start} on"));
            let weights = order.and_then(|()| by_source(named, names, &places)).map_err(place)?;
            let drawn = names.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0);
            digest = drawn.fold(digest.word(start), |digest, (name, weight)| {
                digest.bytes(name.as_bytes()).word(weight.to_bits())
            });
            all.push(Phase { start, weights, digest: digest.finish() });
        }
        let changes = changes.into_iter().map(|named| by_source(named, names, &places));
        let changes =
            changes.collect::<Result<_>>().map_err(|error| error.context("`change_weights`"))?;
        Ok(Self { phases: all, changes })
    }

    /// The changes as checkpoints record them. Sources with no weight are not in them, so one can be added.
    pub fn asked(&self, names: &[Arc<str>]) -> impl Iterator<Item = What> {
        self.changes.iter().map(move |weights| {
            let drawn = names.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
            What::Weights(
                Vec::from_iter(drawn.map(|(name, weight)| format!("{name} {weight}"))).join(", "),
            )
        })
    }

    /// For each number of changes, a source that is no longer drawn from after so many, and is after all.
    pub fn added(&self, names: &[Arc<str>]) -> Vec<Option<Arc<str>>> {
        let (Some(last), Some(wanted)) = (self.phases.last(), self.changes.last()) else {
            return Vec::new();
        };
        let added = |made: usize| {
            let change = made.checked_sub(1).map_or(&last.weights, |at| &self.changes[at]);
            // A later phase may have taken the place of that change.
            let is_drawn =
                |at: usize| change[at] > 0.0 && (last.start == 0 || last.weights[at] > 0.0);
            (0..names.len()).find(|&at| wanted[at] > 0.0 && !is_drawn(at))
        };
        (0..self.changes.len()).map(|made| Some(names[added(made)?].clone())).collect()
    }

    /// The phase of a draw, and the first draw of the next.
    pub fn at(&self, draw: u64) -> (&Phase, Option<u64>) {
        let next = self.phases.partition_point(|phase| phase.start <= draw);
        (&self.phases[next - 1], self.phases.get(next).map(|phase| phase.start))
    }

    /// Whether every source is still drawn from in the last phase, and after each change.
    pub fn draws_all(&self) -> bool {
        let last = self.phases.last().map(|last| &last.weights);
        last.into_iter().chain(&self.changes).flatten().all(|&weight| weight > 0.0)
    }
}

/// One phase's weight for each of the sources, which have these `names` and `places`.
fn by_source(
    named: Vec<(String, f64)>,
    names: &[Arc<str>],
    places: &HashMap<&str, usize>,
) -> Result<Vec<f64>> {
    let mut weights = vec![None; names.len()];
    for (name, weight) in named {
        let unknown = || format!("there is no source \"{name}\", only {}", names.join(", "));
        let at = *places.get(&*name).ok_or_else(|| Error::setup(unknown()))?;
        // Within these bounds, no sum or quotient of ours can overflow.
        require!(
            weight == 0.0 || (1e-100..=1e100).contains(&weight),
            "\"{name}\" has weight {weight:e}, but it must be 0, or between 1e-100 and 1e100"
        )?;
        require!(weights[at].replace(weight).is_none(), "\"{name}\" is named twice")?;
    }
    let weights = Vec::from_iter(weights.into_iter().map(Option::unwrap_or_default));
    require!(weights.iter().any(|&weight| weight > 0.0), "no weight is above 0").and(Ok(weights))
}
