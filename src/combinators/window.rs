//! Stages that rearrange a window of items.

use std::convert::identity;

use crate::error::{Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::build::members::Members;
use crate::pipeline::build::windows::{LARGE, sorted_by};
use crate::pipeline::plan::info::{Fillers, Order, StageInfo};
use crate::pipeline::plan::length::Length;
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::mark::Marked;
use crate::random::rng::SeededRng;
use crate::stream::{shuffle, sort_pool};

pub(super) fn shuffle<T: Send + 'static>(input: Pipeline<T>, size: usize) -> Pipeline<T> {
    let stage = StageInfo::tagged("shuffle", size)
        .keeping_items()
        .with(|it| it.draws.order = Order::Shuffles);
    let stage = stage.drawing(shuffle::PURPOSE).checked(shuffle::check(size));
    let shuffle = |mut items: Vec<_>, _: &StageHandle, rng: &mut SeededRng| {
        rng.shuffle(&mut items);
        Ok(items)
    };
    input.before_parsing(
        |records| records.shuffle(size),
        |items| items.windows(stage, size, LARGE, identity, shuffle),
    )
}

pub(super) fn sort_pool<T: Send + 'static, K, F>(
    input: Pipeline<T>,
    size: usize,
    key: F,
) -> Pipeline<T>
where
    K: Ord,
    F: Fn(&T) -> K + Send + Sync + 'static,
{
    let stage = StageInfo::ordered("sort_pool", size).keeping_items();
    let stage = stage.checked(sort_pool::check(size));
    input.windows(stage, size, LARGE, identity, move |items, handle, _| {
        let key =
            |item: &Marked<T>| handle.guard(&item.trace, || item.value.as_ref().ok().map(&key));
        let keys = items.iter().map(key).collect::<Result<_>>()?;
        Ok(sorted_by(keys, items).map(|(_, item)| item).collect())
    })
}

pub(super) fn window<T: Send + 'static, I, F>(
    input: Pipeline<T>,
    size: usize,
    f: F,
) -> Pipeline<I::Item>
where
    I: IntoIterator<Item: Send + 'static>,
    F: Fn(Vec<T>, &mut SeededRng) -> I + Send + Sync + 'static,
{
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
            outputs.extend(
                made.into_iter()
                    .zip(0..)
                    .map(|(item, n)| Marked::unmarked(Ok(item), trace.child(n))),
            );
        }
        Ok(outputs)
    })
}

pub(super) fn try_shuffle<T: Send + 'static>(
    input: Pipeline<T>,
    size: usize,
    seed: u64,
) -> Pipeline<T> {
    let stage = StageInfo::ordered("try_shuffle", format_args!("{size}, seed={seed}"));
    let stage = stage.keeping_items().with(|it| it.draws.seed = Some((seed, shuffle::PURPOSE)));
    input.windows(
        stage.checked(shuffle::check(size)),
        size,
        LARGE,
        identity,
        |mut items, _, rng| {
            rng.shuffle(&mut items);
            Ok(items)
        },
    )
}
