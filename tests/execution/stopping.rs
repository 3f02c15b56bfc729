//! Dropping a stream stops its work, and dropping a call to `next` loses nothing.

use std::future::pending;

use batchline::prelude::*;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::form::FORMS;
use crate::probe::{Count, Gauge, finishes, ms, settle, two_threads};

/// Gives one item and then never wakes. It adds to `dropped` when it is dropped.
fn one_then_silence(dropped: &'static Count) -> impl Stream<Item = usize> + Send {
    let witness = dropped.on_drop();
    stream::iter([1]).chain(stream::pending()).inspect(move |_| {
        let _held = &witness;
    })
}

#[tokio::test(start_paused = true)]
async fn a_silent_source_is_dropped_behind_nested_prefetches() {
    let dropped = Count::leak();
    let mut plain = one_then_silence(dropped).prefetch(2).prefetch(2);
    let mut pipeline = Pipeline::from_stream(one_then_silence(dropped)).prefetch(2).prefetch(2);
    assert_eq!(plain.next().await, Some(1));
    assert_eq!(pipeline.try_next().await.unwrap(), Some(1));
    settle().await;
    assert_eq!(dropped.get(), 0);

    drop((plain, pipeline));
    settle().await;
    assert_eq!(dropped.get(), 2);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[test]
fn a_silent_source_is_dropped_behind_the_blocking_iterator() {
    let dropped = Count::leak();
    let mut items =
        Pipeline::from_stream(one_then_silence(dropped)).prefetch(2).prefetch(2).blocking();
    assert_eq!(items.next().unwrap().unwrap(), 1);
    finishes(move || drop(items));
    dropped.wait_for(1);
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_dropped_while_it_opens_leaves_nothing_behind() {
    let dropped = Count::leak();
    for turns in 0..4 {
        let mut pipeline = Pipeline::from_stream(one_then_silence(dropped)).prefetch(2).batch(2);
        assert!(pipeline.next().now_or_never().is_none());
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
    }
    settle().await;
    assert_eq!(dropped.get(), 4);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn take_stops_the_work_upstream_while_the_pipeline_lives_on() {
    let dropped = Count::leak();
    let mut first = Pipeline::from_stream(one_then_silence(dropped)).prefetch(2).take(1);
    assert_eq!(first.try_next().await.unwrap(), Some(1));
    settle().await;
    assert_eq!(dropped.get(), 1);
}

#[tokio::test(start_paused = true)]
async fn dropping_aborts_the_futures() {
    for form in FORMS {
        let running = Gauge::leak();
        let mut items = form.map_async(stream::iter(0..), 4, move |_| async move {
            let _running = running.enter();
            pending::<()>().await;
        });
        assert!(timeout(ms(10), items.next()).await.is_err());
        assert_eq!(running.now(), 4);
        drop(items);
        settle().await;
        assert_eq!((running.now(), running.peak()), (0, 4), "{form:?}");
    }
}

/// Drops the stream while its closure is stuck on an item that lies deep inside a long chunk or
/// burst, and checks that this was the last item.
fn assert_stops_within_one_item<S: Stream>(
    build: impl FnOnce(Box<dyn Fn(usize) + Send + Sync>) -> S,
) {
    const STUCK: usize = 20_000;
    let (calls, released, gone) = (Count::leak(), Count::leak(), Count::leak());
    let (stuck, witness): (&Notify, _) = (Box::leak(Box::default()), gone.on_drop());
    let items = build(Box::new(move |n| {
        let _held = &witness;
        calls.add();
        if n == STUCK {
            stuck.notify_one();
            released.wait_for(1);
        }
    }));
    let runtime = two_threads();
    runtime.block_on(async {
        tokio::select! {
            _ = items.count() => panic!("the stream ended"),
            () = stuck.notified() => {}
        }
    });
    released.add();
    gone.wait_for(1);
    assert_eq!(calls.get(), STUCK + 1);
}

#[test]
fn dropping_returns_at_once_and_stops_a_worker_within_one_item() {
    let one = Concurrency::from(1).in_flight(8192);
    for form in FORMS {
        assert_stops_within_one_item(|f| form.par_map(stream::iter(0..), one, f));
    }
    assert_stops_within_one_item(|f| {
        sampler::sequential(1 << 30).par_map(one, f).dedicated_runtime()
    });
}

#[test]
fn dropping_stops_a_task_within_one_item() {
    assert_stops_within_one_item(|f| sampler::sequential(1 << 30).map(f).prefetch(8192));
    assert_stops_within_one_item(|f| stream::iter(0..).map(f).prefetch(8192));
}

#[test]
fn dropping_stops_futures_that_never_wait_within_one_item() {
    let one = Concurrency::from(1).in_flight(8192);
    for form in FORMS {
        assert_stops_within_one_item(|f| {
            form.map_async(stream::iter(0..), one, move |n| {
                f(n);
                std::future::ready(())
            })
        });
    }
}

fn slow_numbers() -> impl Stream<Item = usize> + Send {
    stream::iter(0..60).then(async |n| {
        sleep(ms(3)).await;
        n
    })
}

async fn slow_double(n: usize) -> usize {
    sleep(ms(5)).await;
    n * 2
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_next_loses_nothing() {
    async fn check(batches: impl Stream<Item = Vec<usize>>) {
        let mut batches = std::pin::pin!(batches);
        let (mut seen, mut cancelled) = (Vec::new(), 0);
        loop {
            match timeout(ms(2), batches.next()).await {
                Ok(Some(batch)) => seen.push(batch),
                Ok(None) => break,
                Err(_) => cancelled += 1,
            }
        }
        assert_eq!(seen, Vec::from_iter(Vec::from_iter((0..60).map(|n| n * 2 + 1)).chunks(7)));
        assert!(cancelled > 50);
    }
    let plain = slow_numbers().map_async(2, slow_double).par_map(2, |n| n + 1);
    check(plain.sort_pool(5, |&n| n).prefetch(2).batch(7)).await;
    let pipeline = Pipeline::from_stream(slow_numbers()).map_async(2, slow_double);
    let pipeline = pipeline.par_map(2, |n| n + 1).sort_pool(5, |&n| n).batch(7);
    check(StreamExt::map(pipeline, Result::unwrap)).await;
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_next_does_not_move_the_checkpoint() {
    let build = || sampler::sequential(10).map_async(1, slow_double);
    let mut pipeline = build();
    assert_eq!(pipeline.try_next().await.unwrap(), Some(0));
    assert!(timeout(ms(2), pipeline.next()).await.is_err());
    settle().await;
    assert_eq!(build().resume(pipeline.checkpoint().unwrap()).try_next().await.unwrap(), Some(2));
    assert_eq!(pipeline.try_next().await.unwrap(), Some(2));
}
