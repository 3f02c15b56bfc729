//! The statistics say who waits for whom, and name the bottleneck.

use std::time::Duration;

use batchline::prelude::*;
use batchline::{BottleneckKind, Stats};
use futures::StreamExt;
use tokio::time::sleep;

use crate::common::assert_says;
use crate::ms;

async fn consumed<T: Send + 'static>(mut pipeline: Pipeline<T>, step: Duration) -> Stats {
    while pipeline.try_next().await.unwrap().is_some() {
        if !step.is_zero() {
            sleep(step).await;
        }
    }
    pipeline.stats()
}

/// Four reads of 20 ms at once, so a batch of 10 for each 50 ms.
fn reading() -> Pipeline<Vec<usize>> {
    let samples = dataset::from_fn(2000, async |index| {
        sleep(ms(20)).await;
        Ok::<_, BoxError>(index)
    });
    sampler::random(2000)
        .fetch(samples, 4)
        .named("read")
        .par_map(2, |id| id)
        .named("decode")
        .batch(10)
        .prefetch(4)
}

fn verdict(stats: &Stats) -> (BottleneckKind, Option<&str>) {
    (stats.bottleneck().kind(), stats.bottleneck().stage())
}

/// A stage's starved and blocked times, as whole tenths of the run.
fn tenths(stats: &Stats, stage: &str) -> [u8; 2] {
    let stage = stats.stage(stage).unwrap();
    [stage.starved(), stage.blocked()]
        .map(|time| (10.0 * time.div_duration_f64(stats.elapsed())).round() as u8)
}

#[tokio::test(start_paused = true)]
async fn slow_reads_are_named_and_starve_what_follows() {
    let stats = consumed(reading(), ms(10)).await;
    assert_eq!(verdict(&stats), (BottleneckKind::Reading, Some("read")), "{stats}");
    assert_says(stats.bottleneck(), &["\"read\"", "all of 4", "raise its concurrency"]);
    let stages = ["random", "read", "decode", "batch", "prefetch"];
    assert_eq!(
        stages.map(|name| tenths(&stats, name)),
        [[0, 10], [0, 0], [10, 0], [10, 0], [10, 0]],
        "{stats}"
    );
    assert!(stats.stage("prefetch").unwrap().queue_fill().unwrap() < 0.05, "{stats}");
    assert_eq!(stats.stage("batch").unwrap().rate().round(), 20.0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_is_named_and_blocks_what_comes_before() {
    let stats = consumed(reading(), ms(500)).await;
    assert_eq!(verdict(&stats), (BottleneckKind::Consumer, None), "{stats}");
    // The reads are needed for a tenth of the time.
    assert_eq!(tenths(&stats, "read"), [0, 9], "{stats}");
    assert_eq!(tenths(&stats, "prefetch")[1], 10, "{stats}");
    assert!(stats.stage("prefetch").unwrap().queue_fill().unwrap() > 0.9, "{stats}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_source_is_named() {
    let slow = futures::stream::iter(0..100).then(async |id| (sleep(ms(10)).await, id).1);
    let stats =
        consumed(Pipeline::from_stream(slow).named("socket").par_map(2, |id| id), ms(1)).await;
    assert_eq!(verdict(&stats), (BottleneckKind::Reading, Some("socket")), "{stats}");
}

#[tokio::test(start_paused = true)]
async fn one_slow_item_in_many_is_a_burst_and_no_want_of_workers() {
    let uneven = async |id| sleep(ms(if id % 100 == 0 { 1000 } else { 1 })).await;
    let stats = consumed(sampler::sequential(1000).map_async(8, uneven).named("read"), ms(0)).await;
    assert_eq!(verdict(&stats), (BottleneckKind::Bursts, Some("read")), "{stats}");
}

/// It sleeps, so that other tests on the same cores change nothing.
fn decode(id: usize) -> usize {
    std::thread::sleep(ms(10));
    id
}

fn nearly_as_slow(id: usize) -> usize {
    std::thread::sleep(ms(6));
    id
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_decoding_is_named_on_workers_and_inline() {
    let ids = || sampler::random(60).map_async(4, async |id| id).named("read");
    let cases = [
        (ids().par_map(1, decode).cpu_budget(8), "cheaper"),
        (ids().par_map(Auto, decode).cpu_budget(1), "more cores"),
        (ids().map(decode), "`par_map`"),
        (ids().map(nearly_as_slow).map(nearly_as_slow).map(decode), "`par_map`"),
    ];
    for (pipeline, advice) in cases {
        let stats =
            consumed(pipeline.named("decode").batch(4).par_map(1, |batch| batch), ms(0)).await;
        assert_eq!(verdict(&stats), (BottleneckKind::Computing, Some("decode")), "{stats}");
        assert_says(stats.bottleneck(), &[advice]);
    }
}

#[tokio::test(start_paused = true)]
async fn live_statistics_count_a_wait_that_is_not_over() {
    let mut stuck = sampler::sequential(9)
        .map_async(1, |_| std::future::pending::<()>())
        .named("read")
        .batch(2);
    assert_eq!(verdict(&stuck.stats()), (BottleneckKind::Unknown, None));
    assert!(tokio::time::timeout(ms(3000), stuck.next()).await.is_err());
    let stats = stuck.stats();
    assert_eq!((stats.waited(), stats.stage("batch").unwrap().starved()), (ms(3000), ms(3000)));
    assert_eq!(verdict(&stats), (BottleneckKind::Reading, Some("read")));
}

#[tokio::test(start_paused = true)]
async fn statistics_serialise_with_times_in_seconds() {
    let stats = consumed(sampler::sequential(4).map_async(1, |_| sleep(ms(500))), ms(0)).await;
    let json = serde_json::to_value(stats).unwrap();
    assert_eq!((&json["elapsed"], &json["waited"]), (&2.0.into(), &2.0.into()));
    assert_eq!(
        (&json["bottleneck"]["kind"], &json["bottleneck"]["stage"]),
        (&"reading".into(), &"map_async".into())
    );
    let expected = serde_json::json!({
        "name": "map_async", "items": 4, "rate": 2.0, "workers": 1, "busy": 2.0, "starved": 0.0, "blocked": 0.0,
        "errors": 0, "skipped": 0, "dropped": 0,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&json["stages"][1][field], value, "{field}");
    }
}

#[test]
fn inline_work_in_more_lanes_than_threads_is_named() {
    let lanes = 16 * std::thread::available_parallelism().unwrap().get();
    let decoded = sampler::random(10_000).repeat().map(decode).named("decode");
    let mut items = decoded.lanes(lanes).blocking();
    items.by_ref().take(4 * lanes).for_each(drop);
    assert_eq!(
        verdict(&items.stats()),
        (BottleneckKind::Computing, Some("decode")),
        "{}",
        items.stats()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn work_inside_a_source_or_a_lazy_iterator_is_named() {
    let source = Pipeline::from_stream(futures::stream::iter(0..40).map(decode));
    for pipeline in [source, sampler::sequential(4).flat_map(|_| (0..10).map(decode))] {
        let stats = consumed(pipeline.named("decode").batch(4), ms(0)).await;
        assert_eq!(verdict(&stats), (BottleneckKind::Computing, Some("decode")), "{stats}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_inline_stage_starves_what_follows_it() {
    let stages = sampler::sequential(60).map(decode).par_map(1, |id| id).batch(2);
    let stats = consumed(stages, ms(0)).await;
    let [[_, before], [_, own], [next, _], [last, _]] =
        ["sequential", "map", "par_map", "batch"].map(|name| tenths(&stats, name));
    assert!(before >= 6 && own <= 4 && next >= 6 && last >= 6, "{stats}");
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_was_given_up_is_no_wait_once_its_item_has_come() {
    let mut items = sampler::sequential(9).map_async(1, |_| sleep(ms(10)));
    assert!(tokio::time::timeout(ms(1), items.next()).await.is_err());
    sleep(ms(5000)).await;
    assert_eq!(items.stats().waited(), ms(10));
    items.try_next().await.unwrap();
    assert_eq!(items.stats().waited(), ms(10));
}
