//! Showing fillers in origins, whether those are made before the split or after it.

use std::any::{Any, TypeId};

use crate::error::Error;
use crate::pipeline::plan::info::{Fillers, StageInfo};
use crate::pipeline::plan::origins::OriginAccess;
use crate::pipeline::ranks::Tail;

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
pub(crate) fn shown_in_inputs(stages: &[StageInfo]) -> Vec<Shown> {
    let mut outputs: Vec<Shown> = Vec::new();
    let follow = |(at, stage): (usize, &StageInfo)| {
        let input = stage.inputs.iter().map(|back| outputs[at - back]).max().unwrap_or_default();
        outputs.push(match (stage.ranks.fillers, input) {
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

/// The origins inside the items that a split may repeat.
#[derive(Clone, Copy, Default)]
pub(crate) struct EarlyOrigins {
    access: Option<OriginAccess>,
    /// Whether some have been put into a type in which they cannot be found.
    pub are_hidden: bool,
}

impl EarlyOrigins {
    /// Those in items of type `T`, among all that the stages `upstream` have made.
    pub fn find<'a, T: 'static>(
        upstream: impl IntoIterator<Item = &'a StageInfo, IntoIter: Clone>,
    ) -> Self {
        let mut all = upstream.into_iter().filter_map(|stage| stage.ranks.origins);
        let fits = |access: &OriginAccess| access.types.contains(&TypeId::of::<T>());
        Self { access: all.clone().find(fits), are_hidden: !all.all(|access| fits(&access)) }
    }

    pub fn mark_filler(&self, item: &mut dyn Any) {
        if let Some(access) = self.access {
            (access.mark_filler)(item);
        }
    }
}

impl StageInfo {
    /// It is a split that `adds` fillers if it pads. Also gives the origins to mark in those, which are of type `T`.
    pub fn padding<T: 'static>(
        mut self,
        tail: Tail,
        adds: Fillers,
        upstream: &[Self],
    ) -> (Self, EarlyOrigins) {
        let origins = EarlyOrigins::find::<T>(upstream);
        if tail == Tail::Pad {
            (self.ranks.fillers, self.ranks.hides_fillers) = (adds, origins.are_hidden);
        }
        (self, origins)
    }
}

pub(crate) fn lost() -> Error {
    Error::setup(
        "this stage cannot tell which of its outputs come from the fillers of `Tail::Pad`, so the \
         `with_origin` after it would not show them: move that directly after the split, or use \
         `Tail::Uneven`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[test]
    fn a_second_batch_loses_the_fillers() {
        let batches = sampler::sequential(9).deal(Tail::Pad).batch(2).batch(2).with_origin();
        let shown = shown_in_inputs(batches.stages());
        assert!(shown[2..] == [Shown::InItems, Shown::InSamples, Shown::Lost(3)]);
    }
}
