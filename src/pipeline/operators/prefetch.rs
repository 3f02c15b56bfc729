//! Reading ahead.

use std::convert::identity;

use crate::pipeline::Pipeline;
use crate::pipeline::plan::Description;
use crate::pipeline::run::mark::Marked;
use crate::pipeline::run::weights::{Scale, scale};
use crate::stats::counters::Role;
use crate::stream::bytes::{ByteLimit, Weight};
use crate::stream::concurrency::PrefetchDepth;
use crate::stream::prefetch::{AUTO_BYTES, Bounds, Queue, USUAL_BYTES, check, depth, weight};

/// # Reading ahead
///
/// A pipeline that does not end in one of these reads ahead by itself: 2 items, or as many as the
/// consumer takes in about a millisecond, up to 1,024 (4,096 if they own no heap memory) and to 16 MiB
/// where sizes are known. With a `prefetch_bytes` anywhere in it, it keeps to 2.
impl<T: Send + 'static> Pipeline<T> {
    /// Runs the stages so far on a task of their own, up to `items` ahead of what follows.
    ///
    /// [`Auto`](crate::Auto) starts at 2. Each time that it runs dry after having been full, it
    /// grows by what would have bridged the wait, up to the same number of items, and to the
    /// [`byte_budget`](Self::byte_budget) or else 1 GiB where sizes are known.
    pub fn prefetch(self, items: impl Into<PrefetchDepth>) -> Self {
        self.read_ahead(items.into(), None)
    }

    /// Reads ahead for as long as the items held, measured by `size`, come to less than `bytes`.
    ///
    /// An item's size is only known once it has been read, so the last one can pass the limit.
    /// `size` also serves as a [`weigh`](Self::weigh) for the stage before.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let clips = sampler::sequential(100).map(|i| vec![0u8; i * 1000]).prefetch_bytes(1 << 20, Vec::len);
    /// assert_eq!(clips.blocking().count(), 100);
    /// ```
    pub fn prefetch_bytes<F>(self, bytes: usize, size: F) -> Self
    where
        F: Fn(&T) -> usize + Send + Sync + 'static,
    {
        self.read_ahead(bytes.into(), Some(scale(size)))
    }

    /// With a `scale`, the limit is in bytes.
    fn read_ahead(self, limit: PrefetchDepth, scale: Option<Scale>) -> Self {
        let weighs = scale.is_some();
        let stage = Description {
            prefetches: true,
            weighs,
            scale,
            keeps_items: true,
            ..Description::new("prefetch")
        };
        self.wrap(stage.checked(check(limit)), identity, move |mut start, input| {
            let (input, handle) = (input.open(start.input(0))?, &start.handle);
            let (depth, counters) =
                (depth::<T>(limit, handle.run.copies(handle.node)), handle.counters());
            counters.declare(Role::Queue);
            if limit.0.is_none() {
                let most = handle.byte_limit().unwrap_or(ByteLimit::of(AUTO_BYTES));
                let bounds = Bounds { usual: USUAL_BYTES, most, defers_to_batcher: false };
                return Ok(Queue::bounded(input, depth, bounds, Some(counters), Marked::bytes));
            }
            Ok(Queue::spawn(input, depth, Some(counters), move |item: &Marked<T>| match weighs {
                true => Ok(weight::<Marked<T>>(item.weight().map_or(0, Weight::bytes))),
                false => Ok(1),
            }))
        })
    }
}
