//! `shard`: each rank's share of each global batch.

use crate::error::Error;
use crate::pipeline::Pipeline;
use crate::pipeline::build::each::each;
use crate::pipeline::build::endless::{Drops, FEW};
use crate::pipeline::plan::info::{End, Fillers, Sizes, Split, StageInfo};
use crate::pipeline::plan::length::Length;
use crate::pipeline::plan::origins::EarlyOrigins;
use crate::pipeline::plan::passes::sharing::check_first_split;
use crate::pipeline::ranks::Tail;
use crate::pipeline::ranks::lane::gcd;
use crate::pipeline::run::mark::Marked;

pub(super) fn shard<T: Send + 'static>(input: Pipeline<Vec<T>>, tail: Tail) -> Pipeline<Vec<T>> {
    let (batch, varies) = batch_sizes(&input.plan.stages);
    let batch = batch.filter(|_| tail != Tail::Uneven);
    let loses_little = match varies && tail == Tail::Drop {
        true => Err(Error::setup(
            "these batches vary in size, so `Tail::Drop` would cut samples off each, and lose those that have \
                 fewer than there are ranks: use `Tail::Pad` or `Tail::Uneven`, or `deal` whole batches",
        )),
        false => Ok(()),
    };
    let split = Some(Split { lanes: None, batch, end: End::Together });
    let origins =
        EarlyOrigins::find::<T>(input.stages().iter().filter_map(|stage| stage.ranks.origins));
    let stage = StageInfo::tagged("shard", tail.tag())
        .with_fillers(if tail == Tail::Pad { Fillers::AddsSamples } else { Fillers::Keeps })
        .with(|it| {
            (it.ranks.split, it.ranks.hides_fillers) =
                (split, tail == Tail::Pad && origins.are_hidden)
        })
        .checked(check_first_split(&input.plan.stages))
        .checked(loses_little);
    let (before, last_batch) = (input.plan.length.clone(), input.plan.last_batch.clone());
    let shares = input.then(stage, std::convert::identity, move |start| {
        let (handle, replica) = (start.handle.clone(), start.handle.run.replica);
        let (rank, world) = (replica.rank(), replica.world_size());
        let mut drops = Drops::new(start, FEW);
        Ok(each(start, move |mut batch: Marked<Vec<T>>| {
            let Ok(samples) = &mut batch.value else {
                drops.reset();
                return Ok(Some(batch));
            };
            let (len, left) = (samples.len(), samples.len() % world);
            let last = tail.pick(left, rank).map(|(at, is_filler)| (len - left + at, is_filler));
            if tail == Tail::Drop {
                handle.counters().dropped.add(left as u64);
                if len < world {
                    return drops.add(&batch.trace, &handle).map(|()| None);
                }
                drops.reset();
            }
            let is_mine = |at: usize| {
                if at < len - left {
                    replica.takes(at)
                } else {
                    last.is_some_and(|(last, _)| at == last)
                }
            };
            keep(samples, is_mine);
            let is_padded = last.is_some_and(|(_, is_filler)| is_filler);
            handle.counters().fillers.add(is_padded.into());
            if let Some(filler) = samples.last_mut().filter(|_| is_padded) {
                origins.mark_filler(filler);
            }
            let own = samples.len();
            batch.set_weight(batch.weight().map(|all| all.part(len / own.max(1))));
            if handle.keeps_members() {
                let mut members = batch.take_members(len);
                keep(&mut members, is_mine);
                members.last_mut().into_iter().for_each(|last| last.filler |= is_padded);
                batch.set_members(members);
            }
            if world > 1 {
                // Or a seeded map of whole shares would draw the same numbers on every rank.
                batch.trace.salt(rank as u32);
            }
            Ok(Some(batch))
        }))
    });
    // Whether a last batch is dropped depends on how many samples are in it.
    shares.with_length(move |share| match (before(share), tail, share.replica.world_size()) {
        (Length::Exactly(batches), Tail::Drop, world @ 2..) => {
            match last_batch.as_ref().map(|last| last(share)) {
                Some(Length::Exactly(last)) => {
                    Length::Exactly(batches - u64::from(batches > 0 && last < world as u64))
                }
                _ => Length::Unknown,
            }
        }
        (length, ..) => length,
    })
}

fn keep<T>(items: &mut Vec<T>, is_mine: impl Fn(usize) -> bool) {
    let mut places = 0..;
    items.retain(|_| places.next().is_some_and(&is_mine));
    items.shrink_to_fit();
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
