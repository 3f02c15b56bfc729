//! Reading ahead.

use std::convert::identity;
use std::sync::Arc;

use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Runs, SizeOf, StageInfo};
use crate::pipeline::run::Marked;
use crate::stats::counters::Role;
use crate::stream::buffer::Controller;
use crate::stream::bytes::Weight;
use crate::stream::concurrency::PrefetchDepth;
use crate::stream::prefetch::{Queue, check, weight};

/// With `size_of`, the limit is in bytes.
pub(super) fn prefetch<T: Send + 'static>(
    input: Pipeline<T>,
    limit: PrefetchDepth,
    size_of: Option<SizeOf>,
) -> Pipeline<T> {
    let weighs = size_of.is_some();
    let runs = limit.0.filter(|_| weighs).map_or(Runs::Prefetch(limit), Runs::PrefetchBytes);
    let mut stage = StageInfo::new("prefetch").runs(runs).keeping_items();
    stage.execution.size_of = size_of;
    input.wrap(stage.checked(check(limit)), identity, move |mut start, input| {
        let (input, handle) = (input.open(start.input(0))?, &start.handle);
        let (lanes, counters) = (handle.run.copies(handle.node), handle.counters());
        let buffer = match limit.0.filter(|_| weighs) {
            Some(bytes) => Controller::fixed_bytes(bytes),
            None => Controller::prefetch::<T>(limit, lanes, handle.byte_limit()),
        };
        counters.declare(Role::Queue);
        Ok(Queue::spawn(input, buffer, Some(counters), move |item: &Marked<T>| match weighs {
            true => weight::<Marked<T>>(item.weight().map_or(0, Weight::bytes)),
            false => item.bytes(),
        }))
    })
}

pub(super) fn size_of<T: 'static>(bytes: impl Fn(&T) -> usize + Send + Sync + 'static) -> SizeOf {
    Arc::new(move |item| item.downcast_ref().map(&bytes))
}
