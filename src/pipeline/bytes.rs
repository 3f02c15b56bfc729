//! A limit in bytes on all the buffers of a pipeline.

use std::convert::identity;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Pipeline;
use super::mark::Marked;
use super::plan::Stage;
use super::run::Run;
use super::stage::each::Each;
use crate::stats::counters::Counters;

/// The budget is shared out again after this many items, since buffers open and batches vary.
const REVIEW: u64 = 256;

/// # Memory
impl<T: Send + 'static> Pipeline<T> {
    /// Says how many bytes each item of the last stage holds, for [`byte_budget`](Self::byte_budget).
    /// With or without that, a `par_map` then holds fewer large ones.
    ///
    /// Later stages count as much, and a batch as much as its items, until another `weigh` says otherwise.
    pub fn weigh<F>(self, bytes: F) -> Self
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        let bytes = Arc::new(bytes);
        self.then(Stage { tells_size: true, ..Stage::new("weigh") }, identity, move |start| {
            let (bytes, site, mut seen, mut usual) =
                (bytes.clone(), start.site.clone(), 0u64, 0usize);
            Ok(Each::new(start, move |item: Marked<T>| {
                if let Ok(value) = &item.value {
                    // A rise counts at once, and a fall slowly.
                    let (size, input) =
                        (site.guard(&item.trace, || bytes(value))?.max(1), site.input(0));
                    usual = size.max(usual - usual.saturating_sub(size) / 64);
                    let told = input.counters().item_bytes.load(Relaxed);
                    if usual > told.saturating_add(told / 8)
                        || seen.is_power_of_two()
                        || seen % REVIEW == 0
                    {
                        input.counters().item_bytes.store(usual, Relaxed);
                        site.run
                            .byte_budget
                            .into_iter()
                            .for_each(|budget| site.run.share_bytes(budget));
                    }
                    seen += 1;
                }
                Ok(Some(item))
            }))
        })
    }
}

impl Run {
    /// Gives each buffer that sizes itself an equal part of what the others leave.
    fn share_bytes(&self, mut budget: usize) {
        let (mut sizes, mut flexible) = (Vec::<usize>::new(), Vec::<(&Counters, usize)>::new());
        for (at, node) in self.nodes.iter().enumerate() {
            let (own, inputs) = (&*node.counters, node.stage.inputs.iter().map(|back| at - back));
            let (taken, input) = inputs.map(|input| (sizes[input], input)).max().unwrap_or((0, at));
            let grouped = if node.stage.groups { self.ratio(input, at) } else { 1 };
            let given = Some(own.item_bytes.load(Relaxed)).filter(|&told| told > 0);
            sizes.push(given.unwrap_or(taken.saturating_mul(grouped)));
            // A stage that works on the samples of batches holds samples.
            let held = if node.stage.groups {
                taken
            } else {
                taken.max(sizes[at]) / own.samples.load(Relaxed).max(1)
            };
            for (buffer, size) in [(own, held), (&*node.queue, sizes[at])] {
                let size = size.saturating_mul(self.copies(at));
                match buffer.fixed_depth.load(Relaxed) {
                    _ if size == 0 => buffer.allowance.set(usize::MAX),
                    0 if buffer.role.get().is_some() => flexible.push((buffer, size)),
                    depth => budget = budget.saturating_sub(depth.saturating_mul(size)),
                }
            }
        }
        for (buffer, size) in &flexible {
            buffer.allowance.set((budget / flexible.len() / size).max(1));
        }
    }

    /// The items that a stage has taken for each that it gave.
    fn ratio(&self, input: usize, at: usize) -> usize {
        let [taken, given] = [input, at].map(|node| self.nodes[node].counters.items.get());
        taken.div_ceil(given.max(1)).max(1) as usize
    }
}
