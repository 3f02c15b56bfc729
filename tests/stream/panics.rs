//! A plain stream reports a bad argument, or a worker's panic, by panicking.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use batchline::prelude::*;
use futures::{FutureExt, Stream, StreamExt, stream};

use crate::common::assert_says;

fn message(panic: Box<dyn Any + Send>) -> String {
    *panic.downcast().expect("the panic has no formatted message")
}

#[track_caller]
fn assert_refuses<S>(argument: &str, build: impl FnOnce() -> S) {
    let panic = catch_unwind(AssertUnwindSafe(build)).err().expect("a zero was accepted");
    assert_says(message(panic), &[argument, "is 0", "at least 1"]);
}

fn items() -> impl Stream<Item = usize> + Send {
    stream::iter(0..100)
}

fn results() -> impl Stream<Item = Result<usize, ()>> + Send {
    items().map(Ok)
}

#[test]
fn a_zero_size_is_refused_by_name() {
    assert_refuses("shuffle window", || items().shuffle(0, 1));
    assert_refuses("shuffle window", || results().try_shuffle(0, 1));
    assert_refuses("pool size", || items().sort_pool(0, |&n| n));
    assert_refuses("pool size", || results().try_sort_pool(0, |&n| n));
    assert_refuses("batch size", || items().batch(0));
    assert_refuses("batch size", || items().batch_drop_last(0));
    assert_refuses("batch size", || results().try_batch(0));
    assert_refuses("batch size", || results().try_batch_drop_last(0));
    assert_refuses("prefetch limit", || items().prefetch(0));
    assert_refuses("prefetch limit", || results().try_prefetch(0));
    assert_refuses("prefetch limit", || items().prefetch_bytes(0, |&n| n));
    assert_refuses("prefetch limit", || results().try_prefetch_bytes(0, |&n| n));
}

#[test]
fn a_zero_in_a_budget_is_refused_by_name() {
    for (argument, budget) in [
        ("token budget", Budget::tokens(0)),
        ("batch size", Budget::tokens(8).max_items(0)),
        ("multiple", Budget::tokens(8).multiple_of(0)),
    ] {
        assert_refuses(argument, || items().batch_by_tokens(budget, |&n| n));
        assert_refuses(argument, || results().try_batch_by_tokens(budget, |&n| n));
    }
}

#[test]
fn a_zero_in_a_concurrency_is_refused_by_name() {
    for (argument, n) in
        [("concurrency", Concurrency::from(0)), ("in flight", Concurrency::from(2).in_flight(0))]
    {
        assert_refuses(argument, || items().par_map(n, |n| n));
        assert_refuses(argument, || items().par_map_unordered(n, |n| n));
        assert_refuses(argument, || results().try_par_map(n, Ok));
        assert_refuses(argument, || results().try_par_map_unordered(n, Ok));
        assert_refuses(argument, || items().map_async(n, async |n| n));
        assert_refuses(argument, || items().map_async_unordered(n, async |n| n));
        assert_refuses(argument, || results().try_map_async(n, async |n| Ok(n)));
        assert_refuses(argument, || results().try_map_async_unordered(n, async |n| Ok(n)));
    }
}

fn fail_on_seven(n: usize) -> usize {
    assert!(n != 7, "item {n} is cursed");
    n
}

/// The items that came before the panic, which must be that of `fail_on_seven`.
async fn before_the_panic(stream: impl Stream<Item = usize>) -> Vec<usize> {
    let mut seen = Vec::new();
    let consume = stream.map(|n| seen.push(n)).count();
    let panic = AssertUnwindSafe(consume).catch_unwind().await.expect_err("the panic was lost");
    assert_says(message(panic), &["item 7 is cursed"]);
    seen
}

#[tokio::test]
async fn a_panic_elsewhere_is_raised_again_after_the_items_before_it() {
    let before = Vec::from_iter(0..7);
    for n in [1.into(), 4.into(), Concurrency::from(2).in_flight(100)] {
        assert_eq!(before_the_panic(items().par_map(n, fail_on_seven)).await, before);
        let in_the_future = items().map_async(n, async |n| fail_on_seven(n));
        assert_eq!(before_the_panic(in_the_future).await, before);
        let in_the_closure = items().map_async(n, |n| std::future::ready(fail_on_seven(n)));
        assert_eq!(before_the_panic(in_the_closure).await, before);
    }
    assert_eq!(before_the_panic(items().map(fail_on_seven).prefetch(50)).await, before);
    let in_the_size = items().prefetch_bytes(1000, |&n| fail_on_seven(n));
    assert_eq!(before_the_panic(in_the_size).await, before);
}

#[tokio::test]
async fn an_unordered_map_raises_a_panic_too() {
    let on_workers = before_the_panic(items().par_map_unordered(4, fail_on_seven)).await;
    let on_tasks = items().map_async_unordered(4, async |n| fail_on_seven(n));
    for mut seen in [on_workers, before_the_panic(on_tasks).await] {
        seen.sort();
        assert!(seen.is_sorted_by(|a, b| a < b) && !seen.contains(&7), "{seen:?}");
    }
}

#[tokio::test]
async fn a_panic_passes_through_nested_tasks() {
    let nested = items().par_map(2, fail_on_seven).prefetch(3).prefetch(3);
    assert_eq!(before_the_panic(nested).await, Vec::from_iter(0..7));
}
