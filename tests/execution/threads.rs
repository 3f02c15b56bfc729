//! Threads that last, and the stage that moves batches to a device on one.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{ThreadId, current, sleep};

use batchline::prelude::*;
use batchline::testing::{Mock, check_pipeline};
use batchline::{ErrorKind, Threads, Workers};
use futures::StreamExt;
use futures::executor::block_on;
use futures::stream::iter;

use crate::common::{all, assert_says, failure, outcomes};
use crate::probe::{Count, Gauge, finishes, ms, one_thread, two_threads};

/// Our own threads, and those of a user's pool.
fn both_kinds(count: usize) -> [Threads; 2] {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap();
    [Threads::new(count), Threads::from_pool(count, move |task| pool.spawn(task))]
}

/// The threads that a pipeline names in 20 epochs, each of which has a new runtime.
fn over_epochs(ids: Pipeline<ThreadId>) -> HashSet<ThreadId> {
    let epoch = |epoch| {
        sleep(ms(3));
        ids.epoch(epoch).blocking().map(Result::unwrap)
    };
    let ids = Vec::from_iter((0..20).flat_map(epoch));
    assert_eq!(ids.len(), 20 * 10);
    assert!(!ids.contains(&current().id()));
    HashSet::from_iter(ids)
}

/// Makes the calling thread add to `ended` when it ends.
fn count_the_end(ended: &'static Count) {
    thread_local!(static WITNESS: Cell<Option<Arc<dyn Send>>> = const { Cell::new(None) });
    WITNESS.set(WITNESS.take().or_else(|| Some(ended.on_drop())));
}

#[test]
fn collating_for_twenty_epochs_meets_no_more_threads_than_the_pool_has() {
    for threads in both_kinds(3) {
        let ids = sampler::random(40).batch(4).par_map(threads, |_| {
            sleep(ms(1));
            current().id()
        });
        assert!(finishes(|| over_epochs(ids)).len() <= 3);
    }
}

#[test]
fn plain_streams_run_on_all_the_threads_at_once_and_need_no_runtime() {
    for threads in both_kinds(3) {
        let started = Count::leak();
        let doubled = iter(0..500).par_map(&threads, |i| {
            started.add();
            started.wait_for(3);
            2 * i
        });
        let sum = doubled.par_map_unordered(&threads, |i| i + 1).fold(0, async |sum, i| sum + i);
        assert_eq!(block_on(sum), 500 * 500);
        let kept = block_on(iter(0..500).par_map(threads, |i| i).collect::<Vec<_>>());
        assert_eq!(kept, Vec::from_iter(0..500));
    }
}

#[test]
fn one_thread_serves_stages_lanes_epochs_and_pipelines_together() {
    for threads in both_kinds(1) {
        let busy = Gauge::leak();
        let build = move |workers: Workers| {
            let step = move |i: usize| (busy.enter(), i + 1).1;
            let lanes = sampler::random(60).par_map(workers.clone(), step).lanes(3);
            lanes.par_map(workers.clone().in_flight(1), step).epochs(3).par_map(workers, step)
        };
        let shared = move || build((&threads).into());
        let (one, other) = finishes(move || {
            two_threads().block_on(async { tokio::join!(all(shared()), all(shared())) })
        });
        assert_eq!((busy.peak(), one.len()), (1, 180));
        assert_eq!(one, other);
        assert_eq!(one, one_thread().block_on(all(build(2.into()))));
    }
}

#[tokio::test]
async fn threads_are_outside_the_cpu_budget() {
    let started = Count::leak();
    let together = sampler::sequential(3).par_map(Threads::new(3), |i| {
        started.add();
        started.wait_for(3);
        i
    });
    assert_eq!(all(together.cpu_budget(1)).await, [0, 1, 2]);
}

#[test]
fn threads_that_do_no_work_are_an_error_and_no_hang() {
    let cases: [(Workers, _); _] = [
        (Threads::new(0).into(), "is 0, but must be at least 1"),
        (Threads::from_pool(0, |_| ()).into(), "is 0, but must be at least 1"),
        (Workers::from(Threads::new(1)).in_flight(0), "is 0, but must be at least 1"),
        (Threads::from_pool(2, drop).into(), "`Threads` have gone"),
        (Threads::from_pool(2, |task| drop(std::thread::spawn(|| drop(task)))).into(), "have gone"),
        (Threads::from_pool(2, |_| panic!("the pool is closed")).into(), "the pool is closed"),
    ];
    for (workers, message) in cases {
        let items = sampler::sequential(9).par_map(workers, |i| i);
        assert_says(finishes(|| one_thread().block_on(failure(items))), &[message]);
    }
}

#[tokio::test]
async fn a_panic_ends_its_stream_in_order_and_spares_the_thread() {
    for threads in both_kinds(1) {
        let items = sampler::sequential(9).par_map(&threads, |i| assert!(i != 2, "no two"));
        let items = outcomes(items).await;
        assert_eq!(Vec::from_iter(items.iter().map(Result::is_ok)), [true, true, false]);
        assert_says(items[2].clone().unwrap_err(), &["panicked", "no two"]);
        assert_eq!(all(sampler::sequential(2).par_map(threads, |i| i)).await, [0, 1]);
    }
}

#[tokio::test]
async fn a_panic_in_the_destructor_of_an_unwanted_output_spares_the_thread() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("a destructor");
        }
    }
    for threads in both_kinds(1) {
        let (started, dropped) = (Count::leak(), Count::leak());
        let mut bombs = iter([()]).par_map(&threads, |()| {
            started.add();
            dropped.wait_for(1);
            Bomb
        });
        assert!(futures::poll!(bombs.next()).is_pending());
        started.wait_for(1);
        drop(bombs);
        dropped.add();
        assert_eq!(all(sampler::sequential(2).par_map(threads, |i| i)).await, [0, 1]);
    }
}

#[test]
fn a_drop_waits_for_no_thread_and_starts_no_more_items() {
    for threads in both_kinds(1) {
        let (started, dropped, freed) = (Count::leak(), Count::leak(), Count::leak());
        let witness = freed.on_drop();
        let items =
            sampler::sequential(100).par_map(Workers::from(&threads).in_flight(8), move |i| {
                let _held = &witness;
                started.add();
                dropped.wait_for(i.min(1));
            });
        let mut items = items.blocking();
        items.next().unwrap().unwrap();
        started.wait_for(2);
        finishes(|| drop(items));
        dropped.add();
        freed.wait_for(1);
        assert_eq!(started.get(), 2);
    }
}

#[tokio::test]
async fn our_threads_end_with_the_last_clone() {
    let (threads, started, ended) = (Threads::new(2), Count::leak(), Count::leak());
    let items = sampler::sequential(2).par_map(&threads, |_| {
        count_the_end(ended);
        started.add();
        started.wait_for(2);
    });
    all(items).await;
    sleep(ms(50));
    assert_eq!(ended.get(), 0);
    drop(threads);
    ended.wait_for(2);
}

#[test]
fn uploads_of_all_epochs_run_on_one_thread_that_ends_with_the_pipeline() {
    let ended = Count::leak();
    let ids = sampler::random(40).batch(4).to_device(ended, |_, ended| {
        count_the_end(ended);
        Ok(current().id())
    });
    assert_eq!(finishes(|| over_epochs(ids)).len(), 1);
    ended.wait_for(1);
}

#[test]
fn uploads_run_ahead_of_the_step_by_four_batches_at_most() {
    let (uploaded, on_device) = (Count::leak(), Gauge::leak());
    let batches = sampler::sequential(3000).to_device((), |_, ()| {
        uploaded.add();
        Ok(on_device.enter())
    });
    for (step, batch) in batches.blocking().enumerate() {
        let _in_use = batch.unwrap();
        // Quick steps come first, since they would make any other queue grow.
        if step % 1000 == 900 {
            uploaded.wait_for(step + 3);
            sleep(ms(30));
        }
    }
    assert!(on_device.peak() <= 1 + 4, "{} batches at once", on_device.peak());
}

#[tokio::test]
async fn a_failed_upload_cannot_be_skipped_but_a_bad_record_passes_by() {
    let numbers = || sampler::sequential(5).fetch(Mock::new(5).bad_at(1), 1);
    let uploaded = || {
        numbers().to_device("gpu", |i, device| match i {
            3 => Err(std::io::Error::other(format!("{device} is full")).into()),
            _ => Ok(i),
        })
    };
    let items = outcomes(uploaded()).await;
    assert_eq!(Vec::from_iter(items.into_iter().map(Result::ok)), [Some(0), None, Some(2), None]);
    let error = failure(uploaded().skip_errors(9)).await;
    assert_eq!((error.kind(), error.stage()), (ErrorKind::Environment, Some("to_device")));
    assert_eq!(error.downcast_ref::<std::io::Error>().unwrap().to_string(), "gpu is full");
}

#[tokio::test]
async fn pipelines_on_threads_and_devices_resume_exactly() {
    let drawn = sampler::random(20).par_map_seeded(Threads::new(2), |i, rng| (i, rng.next_u64()));
    let batches = drawn.batch(3).to_device(7, |batch, &device| Ok((device, batch)));
    assert_eq!(batches.len(), Some(7));
    check_pipeline(batches.epochs(2)).await.unwrap();
}
