//! Reading ahead.

use std::convert::identity;
use std::sync::Arc;

use crate::pipeline::Pipeline;
use crate::pipeline::mark::Marked;
use crate::pipeline::plan::Stage;
use crate::stats::counters::Role;
use crate::stream::concurrency::PrefetchDepth;
use crate::stream::prefetch::{Queue, check, depth, weight};

/// # Reading ahead
///
/// A pipeline that does not end in one of these reads ahead by itself: 2 items, or as many as the
/// consumer takes in about a millisecond, up to 1,024 (4,096 if they own no heap memory). With a
/// `prefetch_bytes` anywhere in it, it keeps to 2.
impl<T: Send + 'static> Pipeline<T> {
    /// Runs the stages so far on a task of their own, up to `items` ahead of what follows.
    ///
    /// [`Auto`](crate::Auto) starts at 2. Each time that it runs dry after having been full, it
    /// grows by what would have bridged the wait, up to the same bounds or the [`byte_budget`](Self::byte_budget).
    pub fn prefetch(self, items: impl Into<PrefetchDepth>) -> Self {
        self.read_ahead(items.into(), |_| 1, 1)
    }

    /// Reads ahead for as long as the items held, measured by `size`, come to less than `bytes`.
    ///
    /// An item's size is only known once it has been read, so the last one can pass the limit.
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
        self.read_ahead(
            bytes.into(),
            move |item| weight::<Marked<T>>(size(item)),
            weight::<Marked<T>>(0),
        )
    }

    fn read_ahead(
        self,
        limit: PrefetchDepth,
        weigh: impl Fn(&T) -> usize + Send + Sync + 'static,
        bad_record: usize,
    ) -> Self {
        let stage = Stage { prefetches: true, weighs: bad_record > 1, ..Stage::new("prefetch") }
            .checked(check(limit));
        let weigh = Arc::new(weigh);
        self.wrap(stage, identity, move |mut start, input| {
            let (input, weigh) = (input.open(start.input(0))?, weigh.clone());
            let counters = start.site.counters().clone();
            // One with a limit in bytes of its own counts as one item towards the byte budget.
            counters
                .declare(Role::Queue, limit.0.map(|items| if bad_record > 1 { 1 } else { items }));
            let depth = depth::<T>(limit, start.site.run.copies(start.site.node));
            let depth = if limit.0.is_none() { depth.within_budget(&counters) } else { depth };
            Ok(Queue::spawn(input, depth, Some(&counters), move |item: &Marked<T>| {
                match &item.value {
                    Ok(value) => start.site.guard(&item.trace, || weigh(value)),
                    Err(_) => Ok(bad_record),
                }
            }))
        })
    }
}
