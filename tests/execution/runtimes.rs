//! Pipelines on a runtime of their own, on none, and on one that goes away.

use std::panic::{AssertUnwindSafe, catch_unwind};

use batchline::ErrorKind;
use batchline::prelude::*;
use futures::{FutureExt, Stream, StreamExt, executor::block_on, stream};
use tokio::time::sleep;

use crate::common::{all, assert_says, failure, outcomes};
use crate::probe::{Count, finishes, ms, one_thread, two_threads};

/// A pipeline that needs timers, tasks and workers.
fn doubles(count: usize) -> Pipeline<usize> {
    let after_a_wait = async |n| {
        sleep(ms(1)).await;
        n
    };
    sampler::sequential(count).map_async(64, after_a_wait).par_map(2, |n| n * 2).prefetch(8)
}

fn pull_and_drop() {
    let whole: Result<Vec<_>, _> = doubles(1000).blocking().collect();
    assert_eq!(whole.unwrap(), Vec::from_iter((0..1000).map(|n| n * 2)));
    let mut part = doubles(1 << 30).blocking();
    assert_eq!(part.nth(999).unwrap().unwrap(), 1998);
}

#[test]
fn the_blocking_iterator_needs_no_runtime() {
    finishes(pull_and_drop);
}

#[test]
fn the_blocking_iterator_works_inside_any_executor() {
    finishes(|| {
        block_on(async { pull_and_drop() });
        for runtime in [one_thread(), two_threads()] {
            runtime.block_on(async { pull_and_drop() });
            runtime.block_on(runtime.spawn(async { pull_and_drop() })).unwrap();
            runtime.block_on(runtime.spawn_blocking(pull_and_drop)).unwrap();
        }
    });
}

#[test]
fn the_blocking_iterator_outlasts_the_cooperative_budget_of_its_task() {
    let count = || sampler::sequential(20_000).blocking().count();
    assert_eq!(finishes(move || one_thread().block_on(async { count() })), 20_000);
}

#[test]
fn the_blocking_iterator_can_change_threads() {
    let mut items = doubles(100).blocking();
    assert_eq!(items.next().unwrap().unwrap(), 0);
    assert_eq!(finishes(move || items.count()), 99);
}

fn counted_doubles(loaded: &'static Count) -> Pipeline<()> {
    doubles(100).map(|_| loaded.add()).prefetch(4)
}

#[tokio::test]
async fn a_dedicated_runtime_loads_while_a_step_blocks_the_only_thread() {
    let loaded = Count::leak();
    let mut items = counted_doubles(loaded).dedicated_runtime();
    for given in 1..50 {
        items.try_next().await.unwrap();
        loaded.wait_for(given + 4);
        assert_eq!(loaded.get(), given + 4);
    }
}

#[tokio::test]
async fn the_blocking_iterator_loads_while_a_step_blocks_the_only_thread() {
    let loaded = Count::leak();
    let mut items = counted_doubles(loaded).blocking();
    for given in 1..50 {
        items.next().unwrap().unwrap();
        loaded.wait_for(given + 4);
        assert_eq!(loaded.get(), given + 4);
    }
}

#[test]
fn a_dedicated_runtime_serves_any_executor() {
    assert_eq!(block_on(all(doubles(4).dedicated_runtime())), [0, 2, 4, 6]);
}

#[tokio::test]
async fn tasks_run_on_the_callers_runtime_by_default() {
    let threads = sampler::sequential(3).prefetch(1).map(|_| std::thread::current().id());
    assert_eq!(all(threads).await, [std::thread::current().id(); 3]);
}

#[test]
fn polling_outside_a_runtime_says_what_to_do() {
    let error = block_on(failure(doubles(4)));
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_says(error, &["outside a tokio runtime", "blocking()", "dedicated_runtime()"]);
}

#[test]
fn a_runtime_that_shuts_down_is_an_error_after_the_finished_items() {
    for runtime in [one_thread(), two_threads()] {
        let mut pipeline = doubles(10_000);
        assert_eq!(runtime.block_on(pipeline.try_next()).unwrap(), Some(0));
        drop(runtime);
        let (mut rest, saved) = finishes(move || {
            let rest: Vec<_> = block_on(pipeline.by_ref().collect());
            (rest, pipeline.checkpoint().unwrap())
        });
        let error = rest.pop().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Environment);
        assert_says(error, &["runtime", "shut down"]);

        let resumed = doubles(10_000).resume(saved).blocking().take(20);
        let items: Vec<_> = rest.into_iter().chain(resumed).map(Result::unwrap).collect();
        assert_eq!(items, Vec::from_iter((1..=items.len()).map(|n| n * 2)));
    }
}

#[test]
fn a_runtime_that_shuts_down_before_the_pipeline_opens_is_an_error() {
    let (runtime, mut pipeline) = (one_thread(), doubles(10));
    assert!(runtime.block_on(async { pipeline.next().now_or_never() }).is_none());
    drop(runtime);
    let outcomes = finishes(|| block_on(outcomes(pipeline)));
    assert_eq!(outcomes.len(), 1);
    assert_says(outcomes[0].as_ref().unwrap_err(), &["runtime", "shut down"]);
}

#[test]
fn a_plain_stream_panics_when_its_runtime_has_shut_down() {
    #[track_caller]
    fn check(mut items: impl Stream + Send + Unpin + 'static) {
        let panic = finishes(move || {
            let runtime = one_thread();
            assert!(runtime.block_on(items.next()).is_some());
            let handle = runtime.handle().clone();
            drop(runtime);
            catch_unwind(AssertUnwindSafe(|| handle.block_on(items.count())))
        });
        let message = panic.expect_err("it looked like the end").downcast::<String>().unwrap();
        assert_says(message, &["runtime", "shut down"]);
    }
    check(stream::iter(0..1000).prefetch(4));
    check(stream::iter(0..1000).par_map(2, |n| n));
    check(stream::iter(0..1000).par_map_unordered(2, |n| n));
    check(stream::iter(0..1000).map_async(2, |_| sleep(ms(1))));
    check(stream::iter(0..1000).map_async_unordered(2, |_| sleep(ms(1))));
}

#[test]
fn work_that_a_runtime_never_started_is_freed() {
    let (runtime, dropped) = (one_thread(), Count::leak());
    let handle = runtime.handle().clone();
    drop(runtime);
    let mut items = stream::iter([dropped.on_drop()]).par_map(1, drop);
    let _inside = handle.enter();
    let _panic = catch_unwind(AssertUnwindSafe(|| items.next().now_or_never()));
    drop(items);
    assert_eq!(dropped.get(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn its_threads_keep_the_scheduling_policy_of_the_program() {
    // The 41st field is the scheduling policy.
    let policy = |_| {
        let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        stat.rsplit(')').next().unwrap().split_whitespace().nth(38).unwrap().to_owned()
    };
    let before = policy(0);
    for stages in [sampler::sequential(1).map(policy), sampler::sequential(1).par_map(1, policy)] {
        let theirs = stages.blocking().next().unwrap().unwrap();
        assert_eq!(theirs, before);
    }
    assert_eq!(policy(0), before);
}
