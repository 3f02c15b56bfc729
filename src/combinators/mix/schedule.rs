//! A mix's weights, by draw number.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Error, Result};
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
pub(crate) struct Schedule(Vec<Phase>);

impl Schedule {
    pub fn new(names: &[Arc<str>], phases: Vec<(u64, Vec<(String, f64)>)>) -> Result<Self> {
        let places: HashMap<&str, usize> = names.iter().map(|name| &**name).zip(0..).collect();
        let (mut all, mut digest) = (Vec::<Phase>::new(), Digest::default());
        for (start, named) in phases {
            let refuse = |why: String| {
                Err(Error::setup(why).context(format_args!("the weights from draw {start} on")))
            };
            if let Some(last) = all.last().filter(|last| last.start >= start) {
                return refuse(format!(
                    "each phase must start after the one before, which starts at {}",
                    last.start
                ));
            }
            let mut weights = vec![None; names.len()];
            for (name, weight) in named {
                let Some(&at) = places.get(&*name) else {
                    return refuse(format!(
                        "there is no source \"{name}\", only {}",
                        names.join(", ")
                    ));
                };
                // Within these bounds, no sum or quotient of ours can overflow.
                if weight != 0.0 && !(1e-100..=1e100).contains(&weight) {
                    return refuse(format!(
                        "\"{name}\" has weight {weight:e}, but it must be 0, or between 1e-100 and 1e100"
                    ));
                }
                if weights[at].replace(weight).is_some() {
                    return refuse(format!("\"{name}\" is named twice"));
                }
            }
            let weights: Vec<f64> = weights.into_iter().map(Option::unwrap_or_default).collect();
            if weights.iter().all(|&weight| weight == 0.0) {
                return refuse("no weight is above 0".into());
            }
            let drawn = names.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0);
            digest = drawn.fold(digest.word(start), |digest, (name, weight)| {
                digest.bytes(name.as_bytes()).word(weight.to_bits())
            });
            all.push(Phase { start, weights, digest: digest.finish() });
        }
        Ok(Self(all))
    }

    /// The phase of a draw, and the first draw of the next.
    pub fn at(&self, draw: u64) -> (&Phase, Option<u64>) {
        let next = self.0.partition_point(|phase| phase.start <= draw);
        (&self.0[next - 1], self.0.get(next).map(|phase| phase.start))
    }

    /// Whether every source is still drawn from in the last phase.
    pub fn draws_all(&self) -> bool {
        self.0.last().is_some_and(|last| last.weights.iter().all(|&weight| weight > 0.0))
    }
}
