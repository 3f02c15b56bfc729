//! Finding the origins that `with_origin` has put inside items, so that a later split can mark its fillers.

use std::any::{Any, TypeId};

use crate::error::Origin;

/// Reaches the origins that one `with_origin` has put inside the items.
#[derive(Clone, Copy)]
pub(crate) struct OriginAccess {
    /// The types of its items, and of batches of them.
    pub(super) types: [TypeId; 2],
    pub(super) mark_filler: fn(&mut dyn Any),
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
