//! The futures of `map_async` run whether or not the consumer polls.

use batchline::prelude::*;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::common::all;
use crate::form::FORMS;
use crate::probe::{Count, PATIENCE, ms};

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_causes_no_timeouts() {
    for form in FORMS {
        let jobs = form.map_async(stream::iter(0..50), 8, async |_| {
            let began = Instant::now();
            let two_steps = async {
                sleep(ms(10)).await;
                sleep(ms(10)).await;
            };
            timeout(ms(100), two_steps).await.map(|()| began.elapsed())
        });
        let slowly = jobs.then(async |took| {
            sleep(ms(1000)).await;
            took.ok()
        });
        assert_eq!(slowly.collect::<Vec<_>>().await, [Some(ms(20)); 50], "{form:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn jobs_and_consumer_can_share_one_permit() {
    static PERMIT: Semaphore = Semaphore::const_new(1);
    async fn with_the_permit(n: usize) -> usize {
        let _permit = PERMIT.acquire().await.unwrap();
        sleep(ms(10)).await;
        n
    }
    for form in FORMS {
        let items = form.map_async(stream::iter(0..50), 8, with_the_permit).then(with_the_permit);
        let items = timeout(PATIENCE, items.collect::<Vec<_>>()).await;
        assert_eq!(items, Ok(Vec::from_iter(0..50)), "{form:?}");
    }
}

async fn first_is_slow(n: usize) -> usize {
    sleep(ms(if n == 0 { 1000 } else { 10 })).await;
    n
}

#[tokio::test(start_paused = true)]
async fn work_runs_ahead_of_a_slow_item_as_far_as_the_window_and_no_further() {
    for form in FORMS {
        let (started, finished) = (Count::leak(), Count::leak());
        let window = Concurrency::from(4).in_flight(64);
        let items = form.map_async(stream::iter(0..200), window, move |n| async move {
            started.add();
            first_is_slow(n).await;
            finished.add();
            n
        });
        let during_the_wait = async {
            sleep(ms(999)).await;
            (started.get(), finished.get())
        };
        let (items, counts) = tokio::join!(items.collect::<Vec<_>>(), during_the_wait);
        assert_eq!(counts, (64, 63), "{form:?}");
        assert_eq!(items, Vec::from_iter(0..200));
    }
}

#[tokio::test(start_paused = true)]
async fn unordered_items_leave_as_they_finish() {
    let expected = Vec::from_iter((1..50).chain([0]));
    let plain = stream::iter(0..50).map_async_unordered(2, first_is_slow);
    assert_eq!(plain.collect::<Vec<_>>().await, expected);
    assert_eq!(all(sampler::sequential(50).map_async_unordered(2, first_is_slow)).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_lone_item_is_mapped_without_waiting_for_company() {
    for form in FORMS {
        let then_silence = || stream::iter(0..5000).chain(stream::pending());
        let on_tasks = form.map_async(then_silence(), 4, async |n| n);
        assert_eq!(timeout(ms(1), on_tasks.skip(4999).next()).await, Ok(Some(4999)));
        let on_workers = form.par_map(then_silence(), 4, |n| n);
        assert_eq!(timeout(ms(1), on_workers.skip(4999).next()).await, Ok(Some(4999)));
    }
}
