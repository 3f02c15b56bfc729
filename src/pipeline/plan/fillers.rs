//! Showing fillers in origins, whether those are made before the split or after it.

use std::any::{Any, TypeId};

use crate::error::origin::{Origin, Trace};
use crate::error::{Error, Result};
use crate::pipeline::plan::{Description, Fillers};
use crate::pipeline::run::handle::StageHandle;

/// Where a stage's items say that they hold a filler. The later ones are the easier to lose.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shown {
    #[default]
    NoFillers,
    InItems,
    InSamples,
    /// Nowhere, since the stage with this number.
    Lost(usize),
}

/// For each stage, where its inputs show their fillers.
pub(crate) fn shown_in_inputs(stages: &[Description]) -> Vec<Shown> {
    let mut outputs: Vec<Shown> = Vec::new();
    let follow = |(at, stage): (usize, &Description)| {
        let input = stage.inputs.iter().map(|back| outputs[at - back]).max().unwrap_or_default();
        outputs.push(match (stage.fillers, input) {
            (Fillers::AddsItems, _) => Shown::InItems,
            (Fillers::AddsSamples, _) => Shown::InSamples,
            (Fillers::Keeps, _) | (_, Shown::NoFillers | Shown::Lost(_)) => input,
            (Fillers::Groups, Shown::InItems) => Shown::InSamples,
            (Fillers::Ungroups, _) | (Fillers::KeepsItems, Shown::InItems) => Shown::InItems,
            _ => Shown::Lost(at),
        });
        input
    };
    stages.iter().enumerate().map(follow).collect()
}

pub(crate) fn lost() -> Error {
    Error::setup(
        "this stage cannot tell which of its outputs come from the fillers of `Tail::Pad`, so the \
         `with_origin` after it would not show them: move that directly after the split, or use \
         `Tail::Uneven`",
    )
}

impl StageHandle {
    /// Refuses to take a batch of these `samples` apart into another `count` of items, if a filler
    /// among them would have to be shown. It does not wait for one, which only comes at the end.
    #[inline]
    pub(crate) fn check_samples(
        &self,
        samples: Option<&[Trace]>,
        count: Option<usize>,
    ) -> Result<()> {
        let fits = |count| count == 0 || samples.is_some_and(|all| all.len() == count);
        if self.node().needs_samples && !count.is_some_and(fits) { Err(lost()) } else { Ok(()) }
    }
}

/// Reaches the origins that one `with_origin` has put inside the items.
#[derive(Clone, Copy)]
pub(crate) struct OriginAccess {
    /// The types of its items, and of batches of them.
    types: [TypeId; 2],
    mark_filler: fn(&mut dyn Any),
}

impl OriginAccess {
    /// For items that are pairs of an origin and a `T`.
    pub fn of<T: 'static>() -> Self {
        Self {
            types: [TypeId::of::<(Origin, T)>(), TypeId::of::<Vec<(Origin, T)>>()],
            mark_filler: |item| {
                if let Some((origin, _)) = item.downcast_mut::<(Origin, T)>() {
                    origin.mark_filler();
                } else if let Some(batch) = item.downcast_mut::<Vec<(Origin, T)>>() {
                    batch.iter_mut().for_each(|(origin, _)| origin.mark_filler());
                }
            },
        }
    }
}

/// The origins inside the items that a split may repeat.
#[derive(Clone, Copy, Default)]
pub(crate) struct EarlyOrigins {
    access: Option<OriginAccess>,
    /// Whether some have been put into a type in which they cannot be found.
    pub are_hidden: bool,
}

impl EarlyOrigins {
    /// Those in items of type `T`, which come from `upstream`.
    pub fn find<T: 'static>(upstream: &[Description]) -> Self {
        let all = || upstream.iter().filter_map(|stage| stage.origins);
        let fits = |access: &OriginAccess| access.types.contains(&TypeId::of::<T>());
        Self { access: all().find(fits), are_hidden: !all().all(|access| fits(&access)) }
    }

    pub fn mark_filler(&self, item: &mut dyn Any) {
        if let Some(access) = self.access {
            (access.mark_filler)(item);
        }
    }
}
