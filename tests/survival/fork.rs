//! A child that is forked after its parent has used the loader gets an error or a working loader.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use batchline::prelude::*;
use batchline::testing::Mock;
use batchline::{ErrorKind, Recording, Threads};

use crate::common::assert_says;
use crate::{as_victim, survives};

/// Runs `test` alone in a process, since a fork would copy the locks of other tests' threads.
fn alone(test: impl FnOnce()) {
    match as_victim() {
        Some(_) => test(),
        None => survives("", tempfile::tempdir().unwrap().path()),
    }
}

/// Fails if `test` panics in a forked child, or is still running there after a minute.
#[expect(unsafe_code, reason = "std cannot fork")]
fn in_a_child(test: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: the child runs only `test`, and leaves without dropping what it has inherited.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(60);
                libc::_exit(catch_unwind(AssertUnwindSafe(test)).is_err().into())
            }
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    assert_eq!(status, 0, "the child failed or hung");
}

#[test]
fn a_stall_is_reported_in_a_child_and_in_its_child() {
    let stall = || {
        let stalled = sampler::sequential(1).fetch(Mock::new(1).stall_at(0), 1);
        let mut stalled = stalled.stall_limit(Duration::from_millis(50)).blocking();
        assert_eq!(stalled.next().unwrap().unwrap_err().kind(), ErrorKind::Stalled);
    };
    alone(|| {
        stall();
        in_a_child(|| {
            stall();
            in_a_child(stall);
        });
        stall();
    });
}

#[test]
fn a_running_pipeline_stays_with_the_parent() {
    alone(|| {
        let numbers = sampler::sequential(1 << 20).par_map(2, |n| n).lanes(2);
        let mut running = numbers.fresh().blocking();
        assert_eq!(running.next().unwrap().unwrap(), 0);
        let saved = running.checkpoint().unwrap();
        in_a_child(|| {
            assert!(running.checkpoint().unwrap_err().to_string().contains("before a fork"));
            assert!(running.next().unwrap().unwrap_err().to_string().contains("before a fork"));
            assert!(running.next().is_none());
            assert_eq!(numbers.fresh().resume(saved).blocking().next().unwrap().unwrap(), 1);
        });
        assert_eq!(running.next().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_child_starts_threads_of_its_own_but_cannot_use_the_pool_of_its_parent() {
    let doubled = |threads: &Threads| -> batchline::Result<Vec<usize>> {
        sampler::sequential(3).par_map(threads, |index| 2 * index).blocking().collect()
    };
    alone(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let (own, users) = (Threads::new(1), Threads::from_pool(1, move |task| pool.spawn(task)));
        let both_work = || {
            assert_eq!(doubled(&own).unwrap(), [0, 2, 4]);
            assert_eq!(doubled(&users).unwrap(), [0, 2, 4]);
        };
        both_work();
        in_a_child(|| {
            assert_eq!(doubled(&own).unwrap(), [0, 2, 4]);
            assert_says(doubled(&users).unwrap_err(), &["par_map", "make the pool after the fork"]);
        });
        both_work();
    });
}

#[test]
fn a_child_records_apart_from_its_parent_whose_workers_may_hold_the_lock() {
    alone(|| {
        let recording = Recording::new();
        let stages_after = |name: &str| {
            let numbers = sampler::sequential(3).par_map(1, |n| n).named(name);
            assert_eq!(numbers.record_into(&recording).blocking().count(), 3);
            let mut file = Vec::new();
            recording.write(&mut file).unwrap();
            ["parent", "child"].map(|name| str::from_utf8(&file).unwrap().contains(name))
        };
        assert_eq!(stages_after("parent"), [true, false]);
        in_a_child(|| assert_eq!(stages_after("child"), [false, true]));
    });
}

#[cfg(feature = "http")]
mod on_the_web {
    use std::sync::mpsc;

    use batchline::storage::Remote;

    use super::*;
    use crate::server::{Reply, Server};

    fn read(files: &Files) -> batchline::Result<Vec<String>> {
        lines(files.clone()).blocking().collect()
    }

    #[test]
    fn a_child_reads_urls_but_not_through_the_connections_of_its_parent() {
        alone(|| {
            let server = Server::new(|request| Reply::file(request, "a\nb\n"));
            let files = Files::from(server.url("/a.txt"));
            let listed = files.clone().listed().unwrap();
            assert_eq!(read(&listed).unwrap(), ["a", "b"]);
            in_a_child(|| {
                assert_eq!(read(&files).unwrap(), ["a", "b"]);
                assert_says(read(&listed).unwrap_err(), &["a.txt", "after the fork"]);
            });
            assert_eq!(read(&listed).unwrap(), ["a", "b"]);
        });
    }

    #[test]
    fn the_requests_of_a_parent_do_not_count_against_the_limit_of_its_child() {
        alone(|| {
            let (arrived, arrival) = mpsc::channel();
            let server = Server::new(move |request| {
                if request.target == "/silent" {
                    arrived.send(()).unwrap();
                    loop {
                        std::thread::park();
                    }
                }
                Reply::file(request, "a\n")
            });
            let remote = Remote::new().max_requests(1).idle_timeout(Duration::MAX);
            let [silent, good] =
                ["/silent", "/a"].map(|name| Files::from(server.url(name)).remote(remote.clone()));
            std::thread::spawn(move || read(&silent));
            arrival.recv().unwrap();
            in_a_child(|| assert_eq!(read(&good).unwrap(), ["a"]));
        });
    }
}
