//! No buffer grows past its limit.

use batchline::prelude::*;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::common::{all, assert_says, failure};
use crate::form::FORMS;
use crate::probe::{Count, Gauge, ms, settle};

#[tokio::test(start_paused = true)]
async fn prefetch_holds_its_number_of_items() {
    for limit in [1, 3, 100] {
        let live = Gauge::leak();
        let mut items = sampler::sequential(1000).map(|_| live.enter()).prefetch(limit);
        while items.try_next().await.unwrap().is_some() {
            settle().await;
        }
        assert_eq!(live.peak(), limit);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_last_item_read_passes_the_limit_in_bytes() {
    let size = |n: usize| if n % 29 == 28 { 25_000 } else { 500 + n * 37 % 1000 };
    let read = Count::leak();
    let items = sampler::sequential(1000).map(move |n| {
        read.add();
        size(n)
    });
    let mut items = items.prefetch_bytes(10_000, |&size| size);
    for given in 1..200 {
        items.try_next().await.unwrap();
        settle().await;
        let before_last: usize = (given..read.get() - 1).map(size).sum();
        assert!(before_last < 10_000, "it read on with {before_last} bytes held");
        assert!(before_last + size(read.get() - 1) >= 8750, "it stopped at {before_last} bytes");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_records_count_towards_a_limit_in_bytes() {
    let read = Count::leak();
    let bad = sampler::sequential(100_000).try_map(|_| {
        read.add();
        Err::<Vec<u8>, _>("bad")
    });
    let mut items = bad.prefetch_bytes(1000, Vec::len);
    assert!(items.try_next().await.is_err());
    settle().await;
    assert!((2..=1000).contains(&read.get()), "{} were read", read.get());
}

#[tokio::test(start_paused = true)]
async fn reading_ahead_unasked_is_bounded_however_quick_the_consumer() {
    let live = Gauge::leak();
    let items = sampler::sequential(20_000).map(|_| live.enter());
    assert_eq!(items.count().await, 20_000);
    assert!((3..=1024).contains(&live.peak()), "{} were held", live.peak());
}

#[tokio::test(start_paused = true)]
async fn reading_ahead_unasked_shrinks_when_the_consumer_slows() {
    let live = Gauge::leak();
    let mut items = sampler::sequential(20_000).map(|_| live.enter());
    assert_eq!(items.by_ref().take(2000).count().await, 2000);
    assert_eq!(items.by_ref().take(1200).then(|_| sleep(ms(100))).count().await, 1200);
    settle().await;
    assert!(live.now() <= 3, "{} are held", live.now());
}

#[tokio::test(start_paused = true)]
async fn a_cheap_map_holds_no_more_than_its_limit_whatever_the_chunk_size() {
    let two = Concurrency::from(2);
    for form in FORMS {
        for (concurrency, limit) in
            [(two, 2 * 1024), (two.in_flight(50), 50), (two.in_flight(1), 1)]
        {
            let (live, count) = (Gauge::leak(), limit * 40);
            let mut items = form.par_map(stream::iter(0..count), concurrency, |_| live.enter());
            for given in 0..count {
                assert!(items.next().await.is_some());
                if given % limit == 0 {
                    // Gives the workers every chance to run too far.
                    sleep(ms(1)).await;
                }
            }
            // The one more is the item on its way out.
            let most = limit + form.ahead() + 1;
            assert!((limit / 2..=most).contains(&live.peak()), "{form:?} held {}", live.peak());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_slow_consumer_a_map_holds_two_items_a_worker() {
    for form in FORMS {
        let live = Gauge::leak();
        let mut items = form.par_map(stream::iter(0..), 3, |_| live.enter());
        for _ in 0..30 {
            items.next().await;
            settle().await;
            assert_eq!(live.now(), 6 + form.ahead(), "{form:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_async_map_runs_and_holds_as_many_as_it_may() {
    let three = Concurrency::from(3);
    for form in FORMS {
        for (concurrency, at_once, held) in
            [(three, 3, 12), (Auto.into(), 16, 64), (three.in_flight(2), 2, 2)]
        {
            let (running, finished) = (Gauge::leak(), Gauge::leak());
            let mut items = form.map_async(stream::iter(0..), concurrency, move |n| async move {
                let _running = running.enter();
                sleep(ms(1 + n as u64 % 7)).await;
                finished.enter()
            });
            for _ in 0..100 {
                items.next().await;
                settle().await;
            }
            assert_eq!(running.peak(), at_once, "{form:?}");
            assert_eq!(finished.peak(), held + form.ahead(), "{form:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn fetch_has_as_many_reads_under_way_as_it_may() {
    let reading = Gauge::leak();
    let remote = dataset::from_fn(100, move |index| async move {
        let _reading = reading.enter();
        sleep(ms(1 + index as u64 % 7)).await;
        Ok::<_, BoxError>(index)
    });
    assert_eq!(all(sampler::sequential(100).fetch(remote, 5)).await, Vec::from_iter(0..100));
    assert_eq!(reading.peak(), 5);
}

#[tokio::test]
async fn a_limit_of_zero_is_an_error_and_not_a_hang() {
    let numbers = || sampler::sequential(10);
    let none_in_flight = Concurrency::from(2).in_flight(0);
    for (pipeline, argument) in [
        (numbers().map_async(0, async |n| n), "concurrency"),
        (numbers().par_map(0, |n| n), "concurrency"),
        (numbers().map_async(none_in_flight, async |n| n), "in flight"),
        (numbers().par_map(none_in_flight, |n| n), "in flight"),
        (numbers().par_map(2, |n| n).cpu_budget(0), "CPU budget"),
        (numbers().prefetch(0), "prefetch"),
    ] {
        assert_says(failure(pipeline).await, &[argument, "is 0"]);
    }
}
