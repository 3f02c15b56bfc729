//! Loops that are always ready still let the runtime's timers and other tasks run.

use batchline::prelude::*;
use futures::{Stream, StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::probe::{Count, finishes, ms, one_thread, settle};

/// The clock is real, since a paused one never advances while a task is ready.
#[track_caller]
fn assert_a_timer_fires(endless: impl Stream + Send + 'static) {
    let count =
        finishes(|| one_thread().block_on(async { timeout(ms(10), endless.count()).await }));
    assert!(count.is_err(), "the stream ended");
}

fn endless() -> Pipeline<usize> {
    sampler::sequential(1 << 30).repeat()
}

#[test]
fn stages_that_drop_everything_let_timers_fire() {
    assert_a_timer_fires(endless().filter(|_| false));
    assert_a_timer_fires(endless().skip(u64::MAX));
    assert_a_timer_fires(endless().flat_map(|_| None::<u8>));
    assert_a_timer_fires(endless().window(8, |_, _| None::<u8>));
    assert_a_timer_fires(endless().try_map(|_| Err::<u8, _>("bad")).skip_errors(u64::MAX));
    assert_a_timer_fires(sampler::sequential(1).flat_map(|_| 0u64..).filter(|_| false));
}

#[test]
fn sources_that_never_wait_let_timers_fire() {
    assert_a_timer_fires(Pipeline::from_stream(stream::repeat(0)).filter(|_| false));
    assert_a_timer_fires(Pipeline::from_vec(vec![0; 100]).repeat().filter(|_| false));
    assert_a_timer_fires(endless().map_async(4, async |n| n).filter(|_| false));
}

#[test]
fn a_consumer_that_never_waits_lets_timers_fire() {
    assert_a_timer_fires(endless());
    assert_a_timer_fires(endless().dedicated_runtime());
    assert_a_timer_fires(stream::repeat(0).batch(3));
    assert_a_timer_fires(stream::repeat(0).batch_by_tokens(3, |_| 1));
    assert_a_timer_fires(stream::repeat(0).shuffle(100, 0));
    assert_a_timer_fires(stream::repeat(0).sort_pool(100, |&n| n));
    assert_a_timer_fires(stream::repeat(0).par_map(2, |n| n));
    assert_a_timer_fires(stream::repeat(0).map_async(2, async |n| n));
    assert_a_timer_fires(stream::repeat(0).prefetch(100));
}

#[test]
fn a_batch_that_never_fills_lets_timers_fire() {
    assert_a_timer_fires(stream::repeat(()).batch(usize::MAX));
    assert_a_timer_fires(stream::repeat(()).shuffle(usize::MAX, 0));
}

/// A queue that another thread keeps full would never make its consumer wait either.
#[tokio::test(start_paused = true)]
async fn draining_a_full_queue_lets_other_tasks_run() {
    async fn check(mut items: impl Stream + Unpin) {
        items.next().await;
        settle().await;
        let drained = Count::leak();
        let other = tokio::spawn(async { drained.get() });
        items.for_each(async |_| drained.add()).await;
        assert!(other.await.unwrap() < 10_000);
    }
    check(stream::iter(0..20_000).prefetch(20_000)).await;
    check(sampler::sequential(20_000).prefetch(20_000)).await;
}

#[test]
fn a_task_that_reads_ahead_without_end_lets_timers_fire() {
    let read = Count::leak();
    finishes(move || {
        one_thread().block_on(async {
            let mut items = stream::repeat_with(|| read.add()).prefetch(usize::MAX);
            items.next().await;
            sleep(ms(10)).await;
        });
    });
    assert!(read.get() > 1);
}
