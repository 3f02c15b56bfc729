//! How many samples a pipeline's batches hold, for a trainer that shares them among devices.

use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Share, Sizes};

/// What is known of one pass without reading it.
#[derive(Clone, Copy)]
pub(crate) struct Items {
    /// The samples in a full output. It is 1 unless the outputs are batches of a fixed size.
    pub size: usize,
    /// All the samples. If stages follow the batching, a short last batch counts as full.
    pub count: Option<usize>,
    /// Whether the last stage is a plain `batch`, so that the samples may be batched anew.
    pub can_regroup: bool,
}

impl<T: Send + 'static> Pipeline<T> {
    pub(crate) fn items(&self) -> Items {
        let replica = self.settings.replica().ok();
        let (mut at, mut ranks) = (self.plan.stages.len() - 1, 1);
        let size = loop {
            let stage = &self.plan.stages[at];
            if stage.is("shard") {
                ranks = replica.map_or(1, |replica| replica.world_size());
            }
            match (stage.ranks.sizes, stage.inputs.first()) {
                (Sizes::AsInput, Some(back)) => at -= back,
                (Sizes::Fixed(size), _) => break size.div_ceil(ranks).max(1),
                _ => break 1,
            }
        };
        let last = self.plan.last_batch.as_ref().zip(replica);
        let last = last.and_then(|(last, replica)| last(Share { replica, ..Share::WHOLE }).known());
        let missing = last.map_or(0, |last| size.saturating_sub(last as usize));
        let count = |len: u64| (len as usize).saturating_mul(size).saturating_sub(missing);
        let can_regroup = self.stages().last().is_some_and(|last| last.is("batch"));
        Items { size, count: self.len().map(count), can_regroup }
    }
}
