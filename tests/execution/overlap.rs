//! Work goes on while the consumer computes, in exact times on the paused clock.

use std::time::Duration;

use batchline::prelude::*;
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::form::FORMS;
use crate::probe::{Count, ms, settle};

fn reads(count: usize, each: u64) -> impl Stream<Item = usize> + Send {
    stream::iter(0..count).then(move |n| after(each, n))
}

async fn after<T>(millis: u64, item: T) -> T {
    sleep(ms(millis)).await;
    item
}

/// How long it takes to train on `steps` items, each for `step` milliseconds.
async fn training_time(items: impl Stream, steps: usize, step: u64) -> Duration {
    let began = Instant::now();
    assert_eq!(items.then(|_| sleep(ms(step))).count().await, steps);
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn reading_overlaps_with_the_consumer() {
    assert_eq!(training_time(reads(10, 10).prefetch(1), 10, 10).await, ms(110));
    let pipeline = Pipeline::from_stream(reads(10, 10)).prefetch(1);
    assert_eq!(training_time(pipeline, 10, 10).await, ms(110));
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_overlaps_without_being_asked() {
    let pipeline = Pipeline::from_stream(reads(40, 5)).map(|n| n + 1).batch(4);
    assert_eq!(training_time(pipeline, 10, 20).await, ms(20 + 10 * 20));
}

#[tokio::test(start_paused = true)]
async fn every_stage_works_at_once() {
    let pipeline = Pipeline::from_stream(reads(20, 10))
        .map_async(3, |n| after(30, n))
        .par_map(2, |n| n + 1)
        .map_async(2, |n| after(20, n))
        .batch(2);
    // The first batch needs two reads and both maps. After it, only the steps count.
    assert_eq!(training_time(pipeline, 10, 20).await, ms(20 + 30 + 20 + 10 * 20));
}

#[tokio::test(start_paused = true)]
async fn concurrent_fetches_hide_their_latency() {
    let remote = dataset::from_fn(40, |index| after(40, Ok::<_, BoxError>(index)));
    let pipeline = sampler::random(40).fetch(remote, 4);
    assert_eq!(training_time(pipeline, 40, 10).await, ms(40 + 40 * 10));
}

#[tokio::test(start_paused = true)]
async fn async_maps_overlap_with_the_consumer() {
    for form in FORMS {
        let mapped = form.map_async(stream::iter(0..30), 3, |n| after(30, n));
        assert_eq!(training_time(mapped, 30, 10).await, ms(30 + 30 * 10), "{form:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deep_prefetch_absorbs_a_slow_read() {
    let time = async |depth| {
        let uneven = stream::iter(0..20).then(|n| after(if n == 15 { 50 } else { 1 }, n));
        training_time(Pipeline::from_stream(uneven).prefetch(depth), 20, 10).await
    };
    assert_eq!(time(1).await, ms(1 + 20 * 10 + 40));
    assert_eq!(time(5).await, ms(1 + 20 * 10));
}

#[tokio::test(start_paused = true)]
async fn workers_map_while_the_consumer_is_busy() {
    for form in FORMS {
        let mapped = Count::leak();
        let in_flight = Concurrency::from(2).in_flight(5);
        let mut items = form.par_map(stream::iter(0..), in_flight, |_| mapped.add());
        for given in 1..20 {
            items.next().await;
            settle().await;
            assert_eq!(mapped.get(), given + 5 + form.ahead(), "{form:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_starts_at_its_first_poll_and_stays_two_items_ahead_of_a_slow_consumer() {
    let read = Count::leak();
    let mut pipeline = sampler::sequential(1000).map(|_| read.add());
    settle().await;
    assert_eq!(read.get(), 0);
    for given in 1..20 {
        pipeline.try_next().await.unwrap();
        settle().await;
        assert_eq!(read.get(), given + 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_sends_a_short_batch_after_the_longest_wait() {
    let budget = Budget::tokens(100).max_wait(ms(25));
    let began = Instant::now();
    let batches = Pipeline::from_stream(reads(7, 10)).batch_by_tokens(budget, |_| 1);
    let times = StreamExt::map(batches, |batch| (began.elapsed(), batch.unwrap()));
    let expected = [(ms(35), vec![0, 1, 2]), (ms(65), vec![3, 4, 5]), (ms(70), vec![6])];
    assert_eq!(times.collect::<Vec<_>>().await, expected);
}
