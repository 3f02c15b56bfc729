//! Stages that rearrange a window of items.

use std::convert::identity;

use crate::error::{Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{LARGE, Members, sorted_by};
use crate::pipeline::plan::{Fillers, Length, StageInfo};
use crate::pipeline::run::Marked;
use crate::random::rng::SeededRng;
use crate::stream::{shuffle, sort_pool};

pub(super) fn shuffle<T: Send + 'static>(
    input: Pipeline<T>,
    stage: StageInfo,
    size: usize,
) -> Pipeline<T> {
    let stage = stage.keeping_items().checked(shuffle::check(size));
    input.windows(stage, size, LARGE, identity, |mut items, _, rng| {
        rng.shuffle(&mut items);
        Ok(items)
    })
}

pub(super) fn sort_pool<T: Send + 'static, K: Ord>(
    input: Pipeline<T>,
    size: usize,
    key: impl Fn(&T) -> K + Send + Sync + 'static,
) -> Pipeline<T> {
    let stage = StageInfo::ordered("sort_pool", size).keeping_items();
    let stage = stage.checked(sort_pool::check(size));
    input.windows(stage, size, LARGE, identity, move |items, handle, _| {
        let key =
            |item: &Marked<T>| handle.guard(&item.trace, || item.value.as_ref().ok().map(&key));
        let keys = items.iter().map(key).collect::<Result<_>>()?;
        Ok(sorted_by(keys, items).map(|(_, item)| item).collect())
    })
}

pub(super) fn window<T: Send + 'static, I: IntoIterator<Item: Send + 'static>>(
    input: Pipeline<T>,
    size: usize,
    f: impl Fn(Vec<T>, &mut SeededRng) -> I + Send + Sync + 'static,
) -> Pipeline<I::Item> {
    let stage = StageInfo::ordered("window", size)
        .remaking()
        .with_fillers(Fillers::Loses)
        .drawing("window")
        .checked(positive("the window size", size));
    input.windows(stage, size, 0, Length::unknown, move |mut items, handle, rng| {
        let (mut members, mut outputs) = (Members::new(handle), Vec::new());
        members.add_all(&mut items, &mut outputs);
        if let Some(Marked { value: Ok(items), trace, .. }) = members.take() {
            let made: Vec<_> = handle.guard(&trace, || f(items, rng).into_iter().collect())?;
            let output = |(item, n)| Marked::unmarked(Ok(item), trace.child(n));
            outputs.extend(made.into_iter().zip(0..).map(output));
        }
        Ok(outputs)
    })
}
