//! The two ways in which a worker maps a chunk: with a call for each item, or with one for all.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::bytes::counted;
use crate::error::{Result, require};

/// When a worker stops before the end of its chunk.
pub(crate) struct Limits<'a, S, C> {
    /// The items between two looks at the clock.
    pub stride: usize,
    pub time: Duration,
    /// The most that the outputs may hold.
    pub bytes: u64,
    pub size_of: &'a S,
    pub is_cancelled: C,
}

pub(crate) trait MapsChunks<T, U>: Send + Sync + 'static {
    /// Appends an output for each of the first `items`, and notes the time and the bytes that it has used.
    fn map(
        &self,
        items: &mut VecDeque<T>,
        outputs: &mut Vec<U>,
        limits: Limits<'_, impl Fn(&U) -> usize, impl Fn() -> bool>,
        used: (&mut Duration, &mut u64),
    ) -> Result<()>;
}

pub(crate) struct Each<F>(pub F);

impl<T, U, F: Fn(T) -> Result<U> + Send + Sync + 'static> MapsChunks<T, U> for Each<F> {
    #[inline]
    fn map(
        &self,
        items: &mut VecDeque<T>,
        outputs: &mut Vec<U>,
        limits: Limits<'_, impl Fn(&U) -> usize, impl Fn() -> bool>,
        (took, bytes): (&mut Duration, &mut u64),
    ) -> Result<()> {
        let began = Instant::now();
        while !items.is_empty() && *took < limits.time && *bytes < limits.bytes {
            for _ in 0..limits.stride {
                let Some(item) = items.pop_front() else { break };
                if (limits.is_cancelled)() {
                    items.clear();
                    break;
                }
                let output = (self.0)(item)?;
                *bytes += counted((limits.size_of)(&output));
                outputs.push(output);
                if *bytes >= limits.bytes {
                    break;
                }
            }
            *took = began.elapsed();
        }
        Ok(())
    }
}

/// The closure takes items from an iterator, and appends an output for each.
pub(crate) struct Many<F>(pub F);

impl<T, U, F> MapsChunks<T, U> for Many<F>
where
    F: Fn(&mut dyn Iterator<Item = T>, &mut Vec<U>) -> Result<()> + Send + Sync + 'static,
{
    fn map(
        &self,
        items: &mut VecDeque<T>,
        outputs: &mut Vec<U>,
        limits: Limits<'_, impl Fn(&U) -> usize, impl Fn() -> bool>,
        (took, bytes): (&mut Duration, &mut u64),
    ) -> Result<()> {
        // The clock starts with the first item. A wait for a lock before that is no reason for shorter chunks.
        let (mut began, mut taken) = (None::<Instant>, 0);
        let mut chunk = std::iter::from_fn(|| {
            let began = began.get_or_insert_with(Instant::now);
            let is_late = taken > 0 && taken % limits.stride == 0 && began.elapsed() > limits.time;
            let item = items.pop_front_if(|_| !is_late && !(limits.is_cancelled)())?;
            taken += 1;
            Some(item)
        });
        let mapped = (self.0)(&mut chunk, outputs);
        *took = began.map_or(Duration::ZERO, |began| began.elapsed());
        *bytes = outputs.iter().map(|output| counted((limits.size_of)(output))).sum();
        mapped.and(require!(taken > 0, "the closure has taken none of its items"))
    }
}
