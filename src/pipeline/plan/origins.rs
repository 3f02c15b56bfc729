//! Finding the origins that `with_origin` has put inside items, so that a later split can mark its fillers.

use std::any::{Any, TypeId};

use crate::error::Origin;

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
    /// Those in items of type `T`, among all that were made upstream.
    pub fn find<T: 'static>(mut all: impl Iterator<Item = OriginAccess> + Clone) -> Self {
        let fits = |access: &OriginAccess| access.types.contains(&TypeId::of::<T>());
        Self { access: all.clone().find(fits), are_hidden: !all.all(|access| fits(&access)) }
    }

    pub fn mark_filler(&self, item: &mut dyn Any) {
        if let Some(access) = self.access {
            (access.mark_filler)(item);
        }
    }
}
