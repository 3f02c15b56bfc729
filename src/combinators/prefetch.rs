//! Reading ahead.

use std::convert::identity;
use std::sync::Arc;

use crate::pipeline::Pipeline;
use crate::pipeline::plan::info::{Runs, SizeOf, StageInfo};
use crate::pipeline::run::mark::Marked;
use crate::stats::counters::Role;
use crate::stream::buffer::Controller;
use crate::stream::bytes::Weight;
use crate::stream::concurrency::PrefetchDepth;
use crate::stream::prefetch::{Queue, check, weight};

pub(super) fn prefetch_bytes<T: Send + 'static, F>(
    input: Pipeline<T>,
    bytes: usize,
    size: F,
) -> Pipeline<T>
where
    F: Fn(&T) -> usize + Send + Sync + 'static,
{
    input.read_ahead(bytes.into(), Some(size_of(size)))
}

impl<T: Send + 'static> Pipeline<T> {
    /// With `size_of`, the limit is in bytes.
    pub(crate) fn read_ahead(self, limit: PrefetchDepth, size_of: Option<SizeOf>) -> Self {
        let weighs = size_of.is_some();
        let runs = limit.0.filter(|_| weighs).map_or(Runs::Prefetch(limit), Runs::PrefetchBytes);
        let stage = StageInfo::new("prefetch")
            .runs(runs)
            .keeping_items()
            .with(|it| it.execution.size_of = size_of);
        self.wrap(stage.checked(check(limit)), identity, move |mut start, input| {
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
}

fn size_of<T: 'static>(bytes: impl Fn(&T) -> usize + Send + Sync + 'static) -> SizeOf {
    Arc::new(move |item| item.downcast_ref().map(&bytes))
}

pub(super) fn weigh<T: Send + 'static, F>(input: Pipeline<T>, bytes: F) -> Pipeline<T>
where
    F: Fn(&T) -> usize + Send + Sync + 'static,
{
    let stage = StageInfo::new("weigh").with(|it| it.execution.size_of = Some(size_of(bytes)));
    input.wrap(stage, identity, |mut start, input| input.open(start.input(0)))
}
