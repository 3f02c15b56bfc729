//! Samplers that favour no index.

use super::draws::{Draws, independent, numbers, stage};
use super::indices::Indices;
use super::permutation::Permutation;
use crate::error::positive;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::Length;
use crate::pipeline::run::Start;

/// The indices in order: `0..n` for a length `n`, or those of a [subset](Indices).
///
/// ```
/// use batchline::prelude::*;
///
/// let all: Vec<_> = sampler::sequential(3).blocking().collect::<Result<_, _>>()?;
/// let subset: Vec<_> = sampler::sequential(vec![7, 2]).blocking().collect::<Result<_, _>>()?;
/// assert_eq!((all, subset), (vec![0, 1, 2], vec![7, 2]));
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn sequential(indices: impl Into<Indices>) -> Pipeline<usize> {
    visit("sequential", indices.into(), |_, _| |_: &mut [usize]| {})
}

/// Each index once, in a new random order every epoch.
///
/// The order is computed and not stored, so ten billion indices take no more memory or start-up
/// time than ten.
///
/// ```
/// use batchline::prelude::*;
///
/// let mut order: Vec<_> = sampler::random(5).seed(42).blocking().collect::<Result<_, _>>()?;
/// assert!(!order.is_sorted());
/// order.sort();
/// assert_eq!(order, [0, 1, 2, 3, 4]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn random(indices: impl Into<Indices>) -> Pipeline<usize> {
    visit("random", indices.into(), |start, len| {
        let order = Permutation::new(len as u64, &mut start.shared_key().rng(0));
        move |numbers: &mut [usize]| order.get_all(numbers)
    })
}

/// `draws` independent draws an epoch, each of any index with the same chance.
///
/// ```
/// use batchline::prelude::*;
///
/// let draws: Vec<_> = sampler::with_replacement(5..7, 100).blocking().collect::<Result<_, _>>()?;
/// assert!((30..70).contains(&draws.iter().filter(|&&index| index == 5).count()));
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn with_replacement(indices: impl Into<Indices>, draws: usize) -> Pipeline<usize> {
    let indices: Indices = indices.into();
    let stage = stage("with_replacement", format_args!("{}, {draws}", indices.describe()))
        .checked(positive("the number of indices", indices.len()));
    // One word for each draw lets any be sought, and favours none by more than 2^-64.
    independent(stage, Length::Exactly(draws as u64), 1, move |rng| {
        indices.get(((u128::from(rng.next_u64()) * indices.len() as u128) >> 64) as usize)
    })
}

/// A sampler whose `order` turns the numbers of draws into slots of `indices`.
fn visit<F: Fn(&mut [usize]) + Send + 'static>(
    name: &'static str,
    indices: Indices,
    order: fn(&Start, usize) -> F,
) -> Pipeline<usize> {
    let (len, may_repeat) = (indices.len(), indices.may_repeat());
    let stage = stage(name, indices.describe());
    Pipeline::source(stage, Length::Exactly(len as u64), move |mut start| {
        let (indices, to_slots) = (indices.clone(), order(&start, len));
        Ok(Draws::new(start.epoch, numbers(&mut start, len)?, move |draws, occurrences| {
            to_slots(draws);
            for (draw, occurrence) in draws.iter_mut().zip(occurrences) {
                (*draw, *occurrence) = (indices.get(*draw), if may_repeat { *draw } else { 0 });
            }
        }))
    })
}
