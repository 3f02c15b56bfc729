//! Wrong arguments and wrong orders of calls give errors that name the cause.

use std::time::Duration;

use batchline::prelude::*;
use batchline::{Error, ErrorKind};
use futures::FutureExt;

use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::support::{next_n, with_bad};

fn ids() -> Pipeline<usize> {
    sampler::sequential(9)
}

/// The error, which must come before any item and end the stream.
async fn refusal<T: Send + 'static>(mut pipeline: Pipeline<T>) -> Error {
    let error = pipeline.try_next().await.err().expect("the pipeline was accepted");
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    assert!(pipeline.next().await.is_none());
    error
}

#[tokio::test]
async fn every_size_of_zero_is_refused_with_its_stage() {
    let flat = |batches: Pipeline<Vec<usize>>| batches.map(|batch| batch[0]);
    let by_tokens = |budget: Budget| flat(ids().batch_by_tokens(budget, |_| 1));
    let by_pool = |pool, budget: Budget| flat(ids().batch_sorted(pool, budget, |_| 1));
    let data = || dataset::from_vec(vec![0; 9]);
    let no_room = Concurrency::from(2).in_flight(0);
    for (pipeline, stage, what) in [
        (flat(ids().batch(0)), "batch", "batch size"),
        (flat(ids().batch_drop_last(0)), "batch_drop_last", "batch size"),
        (by_tokens(Budget::tokens(0)), "batch_by_tokens", "token budget"),
        (by_tokens(Budget::tokens(9).max_items(0)), "batch_by_tokens", "batch size"),
        (by_tokens(Budget::tokens(9).multiple_of(0)), "batch_by_tokens", "multiple"),
        (by_pool(0, Budget::items(2)), "batch_sorted", "pool size"),
        (by_pool(4, Budget::items(0)), "batch_sorted", "batch size"),
        (by_pool(4, Budget::tokens(0)), "batch_sorted", "token budget"),
        (ids().shuffle(0), "shuffle", "window"),
        (ids().sort_pool(0, |&id| id), "sort_pool", "pool size"),
        (ids().window(0, |ids, _| ids), "window", "window size"),
        (ids().prefetch(0), "prefetch", "prefetch"),
        (ids().prefetch_bytes(0, |_| 1), "prefetch", "prefetch"),
        (ids().par_map(0, |id| id), "par_map", "concurrency"),
        (ids().par_map(no_room, |id| id), "par_map", "in flight"),
        (ids().par_map_seeded(0, |id, _| id), "par_map", "concurrency"),
        (ids().par_map_unordered(0, |id| id), "par_map_unordered", "concurrency"),
        (ids().map_async(0, async |id| id), "map_async", "concurrency"),
        (ids().map_async(no_room, async |id| id), "map_async", "in flight"),
        (ids().map_async_unordered(0, async |id| id), "map_async_unordered", "concurrency"),
        (ids().fetch(data(), 0), "fetch", "concurrency"),
        (ids().fetch(data(), no_room), "fetch", "in flight"),
        (ids().chain(ids().shuffle(0)), "shuffle", "window"),
    ] {
        let pipeline = pipeline.skip_errors(9);
        assert_eq!(pipeline.checkpoint().unwrap_err().kind(), ErrorKind::Setup);
        let error = refusal(pipeline).await;
        assert_eq!(error.stage(), Some(stage));
        assert_says(error, &[what, "is 0", "at least 1"]);
    }
    assert_says(refusal(ids().cpu_budget(0)).await, &["CPU budget", "is 0"]);
}

#[tokio::test]
async fn the_largest_sizes_mean_no_limit() {
    const MAX: usize = usize::MAX;
    let data = dataset::from_fn(9, async |id| Ok::<_, BoxError>(id));
    let unlimited = Concurrency::from(MAX).in_flight(MAX);
    let batches = ids()
        .fetch(data, MAX)
        .fetch(dataset::from_vec((0..9).collect()), unlimited)
        .par_map(MAX, |id: usize| id)
        .par_map(unlimited, |id| id)
        .map_async(unlimited, async |id| id)
        .shuffle(MAX)
        .batch_sorted(MAX, MAX, |_| 1)
        .flat_map(|ids| ids)
        .prefetch(MAX)
        .sort_pool(MAX, |&id| id)
        .prefetch_bytes(MAX, |_| MAX / 2)
        .take(u64::MAX)
        .batch(MAX);
    assert_eq!(all(batches).await, [[0, 1, 2, 3, 4, 5, 6, 7, 8]]);
}

#[tokio::test]
async fn a_sorted_pool_has_no_longest_wait() {
    let timed = Budget::items(2).max_wait(Duration::from_secs(1));
    assert_says(refusal(ids().batch_sorted(4, timed, |_| 1)).await, &["max_wait"]);
}

#[tokio::test]
async fn repeating_nothing_is_an_error() {
    for nothing in [
        sampler::sequential(0),
        ids().filter(|_| false),
        ids().take(0),
        ids().epochs(0),
        ids().batch_drop_last(10).map(|batch| batch[0]),
        with_bad(2, &[0, 1]).skip_errors(2),
    ] {
        assert_says(refusal(nothing.repeat().shuffle(4)).await, &["nothing to repeat"]);
    }
}

#[tokio::test]
async fn a_plain_stream_has_no_second_pass() {
    let mut items = Pipeline::from_stream(futures::stream::iter(0..3)).repeat();
    assert_eq!(next_n(&mut items, 3).await, [0, 1, 2]);
    assert_says(failure(items).await, &["only once", "Source"]);
}

#[tokio::test]
async fn a_stage_added_after_the_first_poll_is_refused() {
    let mut started = ids();
    next_n(&mut started, 2).await;
    assert_says(refusal(started.map(|id| id)).await, &["after its first poll"]);
}

#[tokio::test]
async fn a_resume_on_one_side_of_a_chain_is_refused() {
    let saved = checkpoint_after(ids(), 2).await;
    let error = refusal(ids().chain(ids().resume(saved))).await;
    assert_says(error, &["`resume`", "whole pipeline"]);
}

#[test]
fn polling_without_a_runtime_says_what_to_use() {
    let error = ids().try_next().now_or_never().unwrap().unwrap_err();
    assert_says(error, &["tokio runtime", "blocking()"]);
}
