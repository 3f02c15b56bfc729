//! Sets of indices to sample from.

use std::ops::Range;
use std::sync::Arc;

use super::permutation::Permutation;
use crate::error::{Result, require};
use crate::random::digest::Digest;
use crate::random::rng::Key;

/// The indices that a sampler visits: all of a dataset's, or a subset.
///
/// Make one from a length `n` (which means `0..n`), a range or a `Vec`, or with [`split`].
#[derive(Clone, Debug)]
pub struct Indices {
    len: usize,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    From(usize),
    List(Arc<Vec<usize>>),
    /// A stretch of a permutation of other indices.
    Part {
        of: Arc<Indices>,
        order: Permutation,
        from: usize,
        seed: u64,
    },
}

impl Indices {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The indices, in the order in which [`sequential`](super::sequential) gives them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len).map(|slot| self.get(slot))
    }

    #[inline]
    pub(super) fn get(&self, slot: usize) -> usize {
        match &self.kind {
            Kind::From(start) => start + slot,
            Kind::List(list) => list[slot],
            Kind::Part { of, order, from, .. } => of.get(order.get((from + slot) as u64) as usize),
        }
    }

    /// Whether one index can stand in several slots.
    pub(super) fn may_repeat(&self) -> bool {
        match &self.kind {
            Kind::From(_) => false,
            Kind::List(_) => true,
            Kind::Part { of, .. } => of.may_repeat(),
        }
    }

    /// The set as a checkpoint records it.
    pub(super) fn describe(&self) -> String {
        match &self.kind {
            Kind::From(start) => format!("{start}..{}", start + self.len),
            Kind::List(list) => {
                let digest =
                    list.iter().fold(Digest::default(), |digest, &index| digest.word(index as u64));
                format!("{} indices #{:016x}", self.len, digest.finish())
            }
            Kind::Part { of, from, seed, .. } => {
                format!("{from}..{} of {} split by seed {seed}", from + self.len, of.describe())
            }
        }
    }
}

impl From<usize> for Indices {
    fn from(len: usize) -> Self {
        (0..len).into()
    }
}

impl From<Range<usize>> for Indices {
    fn from(range: Range<usize>) -> Self {
        Self { len: range.len(), kind: Kind::From(range.start) }
    }
}

impl From<Vec<usize>> for Indices {
    fn from(list: Vec<usize>) -> Self {
        Self { len: list.len(), kind: Kind::List(Arc::new(list)) }
    }
}

/// Splits indices at random into `(train, validation)`, with no table.
///
/// Validation gets the `fraction`, rounded to the nearest count. The split has a seed of its own,
/// so it stays the same when a pipeline's seed or epoch changes.
///
/// ```
/// use batchline::prelude::*;
///
/// let (train, validation) = sampler::split(100, 0.2, 7)?;
/// assert_eq!((train.len(), validation.len()), (80, 20));
/// assert!(validation.iter().all(|held| train.iter().all(|index| index != held)));
/// assert_eq!(sampler::random(train).batch(16).len(), Some(5));
/// # Ok::<(), batchline::Error>(())
/// ```
///
/// # Errors
///
/// If `fraction` is not between 0 and 1.
pub fn split(indices: impl Into<Indices>, fraction: f64, seed: u64) -> Result<(Indices, Indices)> {
    let fits = (0.0..=1.0).contains(&fraction);
    require!(fits, "the validation fraction is {fraction}, but must be between 0 and 1")?;
    let all: Arc<Indices> = Arc::new(indices.into());
    let held = ((all.len as f64 * fraction).round() as usize).min(all.len);
    let order = Permutation::new(all.len as u64, &mut Key::new(seed, 0, "split", 0).rng(0));
    let part = |from, len| Indices {
        len,
        kind: Kind::Part { of: all.clone(), order: order.clone(), from, seed },
    };
    Ok((part(held, all.len - held), part(0, held)))
}
