//! `distribute`: steps of one global batch, whatever the number of ranks.

mod batch;
mod fillers;
pub(crate) mod samples;
mod schedule;
mod steps;

use std::any::TypeId;
use std::convert::identity;
use std::sync::Arc;

pub use self::batch::GlobalBatch;
use self::steps::Steps;
use crate::error::{positive, require};
use crate::pipeline::checkpoint::What;
use crate::pipeline::plan::{
    Distribution, End, Fillers, Length, Order, Pace, Runs, Share, Sizes, Split, StageInfo,
};
use crate::pipeline::ranks::check_lanes;
use crate::pipeline::{Pipeline, Step};

/// Fillers make a step as large as its slots, however little data there is.
const LARGEST: usize = 1 << 24;

pub(crate) fn distribute<T: Clone + Send + 'static>(
    input: Pipeline<T>,
    batch: GlobalBatch,
) -> Pipeline<Step<T>> {
    let GlobalBatch { size, lanes, is_uneven, .. } = batch;
    let computes = |stage: &StageInfo| {
        let runs = &stage.execution.runs;
        matches!(
            runs,
            Runs::Reader { .. } | Runs::OwnSource | Runs::OnWorkers(_) | Runs::OnTasks(_)
        )
    };
    let is_of_indices =
        TypeId::of::<T>() == TypeId::of::<usize>() && !input.stages().iter().any(computes);
    let longest = Box::new(longest_lane(&input));
    let distribution =
        Arc::new(Distribution { batch: size, lanes, is_uneven, is_of_indices, longest });
    let split = Split { lanes: Some(1), batch: None, end: End::Together };
    let stage = StageInfo::tagged("distribute", "")
        .splitting(split, input.stages())
        .changing([What::Batch(size), What::Skip(batch.skipped.clone())])
        .with(|it| {
            (it.ranks.distribution, it.ranks.sizes) = (Some(distribution.clone()), Sizes::Unknown)
        })
        .checked(positive("the global batch", size))
        .checked(require!(size <= LARGEST, "the global batch is {size}, but the most is {LARGEST}"))
        .checked(check_lanes(lanes.unwrap_or(1)));

    let steps = input.wrap(stage, identity, move |start, input| Steps::open(start, input, size));
    steps.with_length(move |Share { replica, distributed: lanes, epoch, .. }| {
        let is_alike = !is_uneven || replica.world_size() == 1;
        let each = Some((size / lanes) as u64).filter(|&each| each > 0 && is_alike);
        (distribution.longest)(lanes, epoch)
            .map(|longest| Some(batch.kept_of(longest.div_ceil(each?))))
    })
}

/// A length that none of some number of lanes exceeds in an epoch.
fn longest_lane<T: Send + 'static>(input: &Pipeline<T>) -> impl Fn(usize, u64) -> Length + use<T> {
    let stages = input.stages();
    // A sampler's lanes differ by at most one draw, also over many passes from the first on.
    let keeps_lanes_even = |stage: &StageInfo| {
        let is_own_source = matches!(stage.execution.runs, Runs::OwnSource);
        stage.inputs.len() <= 1 && stage.draws.order != Order::Needs && !is_own_source
    };
    let (length, is_even) = (input.plan.length.clone(), stages.iter().all(keeps_lanes_even));
    let passes = || stages.iter().filter(|stage| stage.is("epochs"));
    let has_passes = passes().next().is_some();
    let starts_later = passes().flat_map(|it| &it.draws.pins).any(|pin| pin.epoch > Some(0));
    let may_grow = may_outgrow_length(stages);
    move |lanes, epoch| match length(Share { lanes, ..Share::WHOLE }) {
        Length::Unknown if is_even => {
            let one_more = u64::from(has_passes && (epoch > 0 || starts_later));
            length(Share::WHOLE).map(|all| all.div_ceil(lanes as u64).checked_add(one_more))
        }
        each if may_grow => each.unknown(),
        each => each,
    }
}

/// Whether bad records can lead to more good items than the length says. They come beside the batch
/// that they were in, and a later stage then counts both.
fn may_outgrow_length(stages: &[StageInfo]) -> bool {
    let groups = |stage: &StageInfo| stage.ranks.fillers == Fillers::Groups;
    let mut rest = stages.iter();
    rest.any(|stage| groups(stage) || stage.ranks.pace == Pace::AddsErrors)
        && rest.any(|stage| groups(stage) || stage.is("skip"))
}
