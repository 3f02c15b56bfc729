//! `shard`: each rank's share of each global batch.

use super::slots::Turns;
use crate::error::require;
use crate::pipeline::Pipeline;
use crate::pipeline::build::{Drops, FEW, each};
use crate::pipeline::plan::{End, Fillers, Sizes, Split, StageInfo};
use crate::pipeline::ranks::{Tail, gcd};
use crate::pipeline::run::{Marked, Start};

pub(crate) fn shard<T: Send + 'static>(input: Pipeline<Vec<T>>, tail: Tail) -> Pipeline<Vec<T>> {
    let (batch, varies) = batch_sizes(&input.plan.stages);
    let batch = batch.filter(|_| tail != Tail::Uneven);
    let loses_little = require!(
        !varies || tail != Tail::Drop,
        "these batches vary in size, so `Tail::Drop` would cut samples off each, and lose those that have \
         fewer than there are ranks: use `Tail::Pad` or `Tail::Uneven`, or `deal` whole batches"
    );
    let split = Split { lanes: None, batch, end: End::Together };
    let stage = StageInfo::tagged("shard", tail.tag())
        .splitting(split, input.stages())
        .with(|it| it.ranks.allows_uneven = tail == Tail::Uneven);
    let (stage, origins) = stage.padding::<T>(tail, Fillers::AddsSamples, input.stages());
    let (before, last_batch) = (input.plan.length.clone(), input.plan.last_batch.clone());
    let shares = input.then(stage.checked(loses_little), std::convert::identity, move |start| {
        let replica = start.handle.run.replica;
        let world = replica.world_size();
        let mut drops = Drops::new(start, FEW);
        Ok(each(start, move |mut batch: Marked<Vec<T>>, Start { handle, .. }| {
            let Ok(samples) = &mut batch.value else {
                drops.reset();
                return Ok(Some(batch));
            };
            let len = samples.len();
            let turns = Turns::new(replica, len, tail);
            if tail == Tail::Drop {
                handle.counters().dropped.add(turns.dropped as u64);
                if len < world {
                    return drops.add(&batch.trace, handle).map(|()| None);
                }
                drops.reset();
            }
            turns.keep(samples);
            let is_padded = turns.is_padded;
            handle.counters().fillers.add(is_padded.into());
            if let Some(filler) = samples.last_mut().filter(|_| is_padded) {
                origins.mark_filler(filler);
            }
            let own = samples.len();
            batch.set_weight(batch.weight().map(|all| all.part(len / own.max(1))));
            if handle.keeps_members() {
                let mut members = batch.take_members(len);
                turns.keep(&mut members);
                members.last_mut().into_iter().for_each(|last| last.filler |= is_padded);
                batch.set_members(members);
            }
            if world > 1 {
                // Or a seeded map of whole shares would draw the same numbers on every rank.
                batch.trace.salt(replica.rank() as u32);
            }
            Ok(Some(batch))
        }))
    });
    // Whether a last batch is dropped depends on how many samples are in it.
    shares.with_length(move |share| {
        let world = share.replica.world_size() as u64;
        if tail != Tail::Drop || world == 1 {
            return before(share);
        }
        before(share).map(|batches| {
            let last = last_batch.as_ref()?(share).known()?;
            Some(batches.saturating_sub((last < world).into()))
        })
    })
}

/// What divides all the fixed sizes among the batches that the stages give, and whether others vary.
fn batch_sizes(stages: &[StageInfo]) -> (Option<usize>, bool) {
    let (mut common, mut varies, mut open) = (None, false, vec![stages.len() - 1]);
    while let Some(at) = open.pop() {
        match stages[at].ranks.sizes {
            Sizes::AsInput => open.extend(stages[at].inputs.iter().map(|back| at - back)),
            Sizes::Fixed(size) => {
                common = Some(gcd(common.unwrap_or(0) as u128, size as u128) as usize)
            }
            Sizes::Varying => varies = true,
            Sizes::Unknown => {}
        }
    }
    (common, varies)
}
