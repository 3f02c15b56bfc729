//! Parts of an epoch, and equal steps for the devices that share one.

use std::any::Any;
use std::ops::Range;

use crate::pipeline::Pipeline;
use crate::pipeline::ranks::items::Items;

/// A pipeline, with counts that its stages may no longer show.
pub(super) struct Batches<T> {
    pub pipeline: Pipeline<T>,
    pub items: Items,
}

impl<T: Send + 'static> Batches<T> {
    pub fn new(pipeline: Pipeline<T>) -> Self {
        let mut items = pipeline.items();
        items.can_regroup &= (&pipeline as &dyn Any).is::<Pipeline<Vec<usize>>>();
        Self { pipeline, items }
    }

    /// The items of `slices[at]`. If the slices are those that burn cuts for its devices, they are
    /// adjusted so that all have the same number of batches.
    pub fn slice(&self, slices: &[Range<usize>], at: usize) -> Result<Self, &'static str> {
        let Items { size, count, can_regroup } = self.items;
        let count =
            count.ok_or("the loader cannot be cut into slices, since its length is not known")?;
        let (devices, Range { start, end }) = (slices.len(), slices[at].clone());
        let is_split = (0..devices).all(|device| {
            let [start, end] = [device, device + 1].map(|edge| edge * (count / devices));
            slices[device] == (start..if device + 1 == devices { count } else { end })
        });
        if !is_split {
            return Ok(self.part(start.min(count)..end.clamp(start.min(count), count), false));
        }
        let unit = if can_regroup { 1 } else { size };
        let units = count.div_ceil(unit);
        // The last devices take one unit more than the others.
        let (least, shorter) = (units / devices, devices - units % devices);
        let start = at * least + at.saturating_sub(shorter);
        let is_behind = at < shorter && shorter < devices && (least * unit).is_multiple_of(size);
        let can_halve = is_behind && can_regroup && size > 1 && least > 0;
        // Where no batch can be halved, the next device's first unit is used twice.
        let len = least + usize::from(at >= shorter || (is_behind && !can_halve));
        Ok(self.part(start * unit..count.min((start + len) * unit), can_halve))
    }

    /// These items, or else the whole batches that start among them. With `halve_last`, the last
    /// batch comes as two.
    fn part(&self, items: Range<usize>, halve_last: bool) -> Self {
        let (Items { size, count, can_regroup }, all) = (self.items, self.pipeline.fresh());
        let is_edge = |at: usize| at.is_multiple_of(size) || Some(at) == count;
        // Batches that are kept whole keep their draws.
        let is_whole = is_edge(items.start) && is_edge(items.end) && all.len().is_some();
        if !can_regroup || (is_whole && !halve_last) {
            let [first, end] = [items.start, items.end].map(|at| at.div_ceil(size));
            let [start, stop] =
                [first, end].map(|batch| count.map(|count| count.min(batch * size)));
            let count = stop.zip(start).map(|(stop, start)| stop - start);
            let pipeline = all.skip(first as u64).take((end - first) as u64);
            return Self { pipeline, items: Items { count, ..self.items } };
        }
        let (indices, len) = (cast::<_, Pipeline<Vec<usize>>>(all).flatten(), items.len());
        let mut batches = in_step(indices).skip(items.start as u64).take(len as u64).batch(size);
        if halve_last {
            batches = batches.enumerate().flat_map(move |(number, mut batch)| {
                let is_last = number as usize + 1 == len / size;
                let half = is_last.then(|| batch.split_off(batch.len() / 2));
                std::iter::once(batch).chain(half)
            });
            batches = in_step(batches);
        }
        Self { pipeline: cast(batches), items: Items { count: Some(len), ..self.items } }
    }
}

/// Notes that the last stage gives all ranks equally many items, since their batches have one known size.
fn in_step<T: Send + 'static>(pipeline: Pipeline<T>) -> Pipeline<T> {
    pipeline.with_last(|stage| stage.ranks.changes_count = false)
}

/// `loader` takes outputs of any type, and only batches of indices are regrouped.
fn cast<A: 'static, B: 'static>(value: A) -> B {
    *(Box::new(value) as Box<dyn Any>).downcast().expect("`Batches::new` has checked the type")
}
