//! A window refills as it drains.

use batchline::prelude::*;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::probe::{Count, Entered, Gauge, ms, settle};

/// Numbers that take a millisecond each to read.
fn slow_numbers(read: &'static Count) -> Pipeline<usize> {
    sampler::sequential(100_000).map_async(Concurrency::from(1).in_flight(1), move |n| async move {
        sleep(ms(1)).await;
        read.add();
        n
    })
}

/// The waits of a consumer that spends `step` milliseconds on each item, as (item, milliseconds).
async fn stalls<T: Send + 'static>(items: Pipeline<T>, count: u64, step: u64) -> Vec<(u64, u128)> {
    let (mut items, mut stalls) = (items.prefetch(1), Vec::new());
    for n in 0..count {
        let asked = Instant::now();
        items.try_next().await.unwrap().unwrap();
        stalls.extend(Some((n, asked.elapsed().as_millis())).filter(|&(_, waited)| waited > 0));
        sleep(ms(step)).await;
    }
    stalls
}

#[tokio::test(start_paused = true)]
async fn a_window_that_packs_sixteen_into_one_stalls_only_at_the_start() {
    let packed = slow_numbers(Count::leak())
        .window(256, |items, _| Vec::from_iter(items.chunks(16).map(<[usize]>::to_vec)));
    assert_eq!(stalls(packed, 80, 16).await, [(0, 256)]);
}

#[tokio::test(start_paused = true)]
async fn shuffles_and_pools_stall_only_at_the_start() {
    let numbers = || slow_numbers(Count::leak());
    assert_eq!(stalls(numbers().shuffle(200).batch(10), 80, 11).await, [(0, 200)]);
    assert_eq!(stalls(numbers().sort_pool(2000, |n| n % 7).batch(100), 80, 110).await, [(0, 2000)]);
    assert_eq!(stalls(numbers().batch_sorted(200, 10, |_| 1), 80, 11).await, [(0, 200)]);
}

#[tokio::test(start_paused = true)]
async fn a_window_refills_while_nobody_polls_whatever_stage_follows() {
    type Stage = fn(Pipeline<usize>) -> Pipeline<usize>;
    let stages: [(&str, Stage); 15] = [
        ("nothing", |p| p),
        ("map", |p| p.map(|n| n)),
        ("filter", |p| p.filter(|_| true)),
        ("flat_map", |p| p.flat_map(|n| [n])),
        ("batch", |p| p.batch(1).map(|batch| batch[0])),
        ("take", |p| p.take(5000)),
        ("skip", |p| p.skip(0)),
        ("enumerate", |p| p.enumerate().map(|(_, n)| n)),
        ("skip_errors", |p| p.skip_errors(1)),
        ("repeat", Pipeline::repeat),
        ("chain", |p| sampler::sequential(0).chain(p)),
        ("zip", |p| sampler::sequential(5000).zip(p).map(|(_, n)| n)),
        ("shuffle", |p| p.shuffle(2)),
        ("par_map", |p| p.par_map(Concurrency::from(1).in_flight(2), |n| n)),
        ("prefetch", |p| p.prefetch(2)),
    ];
    for (name, stage) in stages {
        let read = Count::leak();
        let mut items = stage(slow_numbers(read).shuffle(100)).prefetch(1);
        assert_eq!(items.by_ref().take(50).count().await, 50);
        settle().await;
        // The few more are those in the other stages.
        assert!((150..=155).contains(&read.get()), "{} were read before {name}", read.get());
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_refills_by_the_share_of_its_outputs_that_have_left() {
    for outputs in [10, 160, 2560] {
        let read = Count::leak();
        let mut items = slow_numbers(read).window(160, move |_, _| 0..outputs).prefetch(1);
        // With the one in the prefetch, that is half of them.
        assert_eq!(items.by_ref().take(outputs / 2 - 1).count().await, outputs / 2 - 1);
        settle().await;
        // The one more waits in the reading stage.
        assert_eq!(read.get(), 160 + 80 + 1, "with {outputs} outputs");
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_holds_no_more_than_its_size() {
    type Window = fn(Pipeline<Entered>, usize) -> Pipeline<Entered>;
    let windows: [Window; 3] = [
        Pipeline::shuffle,
        |p, size| p.sort_pool(size, |_| 0),
        |p, size| p.window(size, |items, _| items),
    ];
    for (window, size) in windows.into_iter().flat_map(|window| [(window, 50), (window, 1500)]) {
        let live = Gauge::leak();
        let items = Pipeline::from_stream(stream::repeat_with(|| live.enter()).take(4 * size));
        let slowly = window(items, size).prefetch(1).then(|_| sleep(ms(1)));
        assert_eq!(slowly.count().await, 4 * size);
        assert_eq!(live.peak(), size + 1);
    }
}
