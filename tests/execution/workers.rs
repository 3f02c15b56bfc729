//! CPU work: on which threads it runs, and how they share it.

use std::collections::HashSet;
use std::thread::{self, ThreadId};

use batchline::prelude::*;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use crate::common::all;
use crate::form::FORMS;
use crate::probe::{Count, Gauge, ms};

/// Enough cheap items for the chunks to have grown to their full size.
const WARM_UP: usize = 20_000;

fn roomy(workers: usize) -> Concurrency {
    Concurrency::from(workers).in_flight(8192)
}

#[tokio::test]
async fn as_many_workers_run_as_were_asked_for_and_no_more() {
    for form in FORMS {
        let (running, started) = (Gauge::leak(), Count::leak());
        let items = form.par_map(stream::iter(0..60), 5, |_| {
            let _running = running.enter();
            started.add();
            started.wait_for(5);
            thread::sleep(ms(1));
        });
        assert_eq!(items.count().await, 60);
        assert_eq!(running.peak(), 5, "{form:?}");
    }
}

#[tokio::test]
async fn one_slow_item_holds_up_no_other_worker() {
    let two = Concurrency::from(2);
    for form in FORMS {
        for (concurrency, others) in [(two, 3), (two.in_flight(64), 63)] {
            let finished = Count::leak();
            let items = form.par_map(stream::iter(0..100), concurrency, move |n| {
                match n {
                    0 => finished.wait_for(others),
                    _ => finished.add(),
                }
                n
            });
            assert_eq!(items.collect::<Vec<_>>().await, Vec::from_iter(0..100));
        }
    }
}

#[tokio::test]
async fn an_unordered_map_lets_every_item_pass_a_slow_one() {
    let held_until = |seen: &'static Count| {
        move |n| {
            seen.wait_for(if n == 0 { 99 } else { 0 });
            n
        }
    };
    let (plain, piped) = (Count::leak(), Count::leak());
    let items = stream::iter(0..100).par_map_unordered(2, held_until(plain));
    assert_eq!(items.inspect(|_| plain.add()).collect::<Vec<_>>().await[99], 0);
    let items = sampler::sequential(100).par_map_unordered(2, held_until(piped));
    let items = StreamExt::map(items, Result::unwrap).inspect(|_| piped.add());
    assert_eq!(items.collect::<Vec<_>>().await[99], 0);
}

#[tokio::test]
async fn after_a_jump_in_cost_finished_items_do_not_wait_for_their_chunk() {
    for form in FORMS {
        let seen = Count::leak();
        let items = form.par_map(stream::iter(0..WARM_UP + 50), roomy(1), |n| {
            if n >= WARM_UP {
                thread::sleep(ms(3));
            }
            if n == WARM_UP + 40 {
                seen.wait_for(WARM_UP + 1);
            }
        });
        assert_eq!(items.inspect(|()| seen.add()).count().await, WARM_UP + 50);
    }
}

#[tokio::test]
async fn after_a_jump_in_cost_the_workers_share_the_rest_of_the_chunk() {
    for form in FORMS {
        let slow = Gauge::leak();
        // The slow items are too few to fill more than two chunks.
        let items = form.par_map(stream::iter(0..WARM_UP + 150), roomy(4), |n| {
            if n >= WARM_UP {
                let _slow = slow.enter();
                thread::sleep(ms(5));
            }
            n
        });
        assert_eq!(items.collect::<Vec<_>>().await, Vec::from_iter(0..WARM_UP + 150));
        assert!(slow.peak() >= 3, "{form:?} ran only {} at once", slow.peak());
    }
}

/// Five CPU stages that together ask for far more threads than any budget here.
fn hungry(running: &'static Gauge) -> Pipeline<(usize, usize)> {
    let work = move |n| {
        let _running = running.enter();
        thread::sleep(ms(1));
        n
    };
    let branch = || sampler::sequential(60).par_map(4, work);
    let left = branch().window(1, move |items, _| [work(items[0])]).par_map(4, work);
    left.zip(branch().par_map(4, work))
}

#[tokio::test]
async fn all_stages_draw_on_one_cpu_budget() {
    for budget in [1, 3] {
        let running = Gauge::leak();
        let pairs = all(hungry(running).cpu_budget(budget)).await;
        assert_eq!(pairs, Vec::from_iter((0..60).zip(0..60)));
        assert!(running.peak() <= budget, "{} ran on a budget of {budget}", running.peak());
    }
}

#[tokio::test]
async fn the_default_budget_is_the_cores_or_the_widest_stage() {
    let running = Gauge::leak();
    assert_eq!(all(hungry(running)).await.len(), 60);
    let budget = thread::available_parallelism().unwrap().get().max(4);
    assert!(running.peak() <= budget, "{} ran on a budget of {budget}", running.peak());
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_stands_still_while_workers_run() {
    let began = Instant::now();
    for form in FORMS {
        let items = form.par_map(stream::iter(0..10), 2, |_| thread::sleep(ms(5)));
        assert_eq!(timeout(ms(1), items.count()).await, Ok(10));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "1\n".repeat(3000)).unwrap();
    let read = jsonl::<u8>(file.path()).shuffle(2000);
    assert_eq!(timeout(ms(1), all(read)).await, Ok(vec![1; 3000]));
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test]
async fn timers_tick_on_a_one_thread_runtime_while_a_worker_is_busy() {
    for form in FORMS {
        let ticks = Count::leak();
        let items = form.par_map(stream::iter(0..2), 1, |n| ticks.wait_for(5 * (n + 1)));
        let ticker = async {
            for _ in 0..10 {
                sleep(ms(1)).await;
                ticks.add();
            }
        };
        assert_eq!(tokio::join!(items.count(), ticker).0, 2);
    }
}

/// On a `current_thread` runtime, the test's own thread is the only runtime thread.
#[track_caller]
fn assert_all_elsewhere(threads: Vec<ThreadId>, count: usize) {
    assert_eq!(threads.len(), count);
    assert!(!HashSet::<_>::from_iter(threads).contains(&thread::current().id()));
}

#[tokio::test]
async fn maps_never_run_on_the_runtime_however_cheap() {
    for form in FORMS {
        let threads = form.par_map(stream::iter(0..WARM_UP), 1, |_| thread::current().id());
        assert_all_elsewhere(threads.collect().await, WARM_UP);
    }
    let windows = sampler::sequential(5).window(2, |_, _| [thread::current().id()]);
    assert_all_elsewhere(all(windows).await, 3);
}

#[tokio::test]
async fn large_pools_are_sorted_off_the_runtime() {
    let (sender, threads) = std::sync::mpsc::channel();
    let key = move |&n: &usize| {
        sender.send(thread::current().id()).unwrap();
        n % 7
    };
    assert_eq!(all(sampler::sequential(8192).sort_pool(4096, key.clone())).await.len(), 8192);
    assert_all_elsewhere(threads.try_iter().collect(), 8192);
    assert_eq!(
        all(sampler::sequential(8192).batch_sorted(4096, 64, key)).await.concat().len(),
        8192
    );
    assert_all_elsewhere(threads.try_iter().collect(), 8192);
}

#[tokio::test]
async fn records_are_parsed_off_the_runtime() {
    #[derive(serde::Deserialize)]
    struct Record {
        #[serde(skip, default = "thread::current")]
        parsed_on: thread::Thread,
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}\n".repeat(5000)).unwrap();
    let threads = jsonl::<Record>(file.path()).map(|record| record.parsed_on.id());
    assert_all_elsewhere(all(threads).await, 5000);
}
